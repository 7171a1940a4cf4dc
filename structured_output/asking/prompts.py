"""From a prompt, or a list of messages, to tokens."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from structured_output.constraint import Constraint
from structured_output.constraints.python_types import dumped
from structured_output.errors import StructuredOutputError

Prompt = str | Sequence[Mapping[str, Any]]


def prompt_tokens(
    tokenizer: Any,
    prompt: Prompt,
    *,
    raw: bool = False,
    form: str = "",
    tools: list[Any] | None = None,
    template_options: Mapping[str, Any] | None = None,
) -> list[int]:
    """A text is a user's turn, unless it is `raw` or the model has no chat template.

    `form` says what the answer must look like. Plain text is there to be continued, so it gets none.
    """
    messages = _messages(prompt)
    if raw or not tokenizer.chat_template:
        if not isinstance(prompt, str):
            problem = "which raw (--raw) turns off" if raw else "and this model has none"
            raise StructuredOutputError(f"messages need a chat template, {problem}")
        if tools and not raw:
            _warn_of_hidden_tools()
        return list(tokenizer.encode(_checked(prompt)))

    options = {"add_generation_prompt": True, **(template_options or {})}
    if tools:
        options.setdefault("tools", tools)
    if form:
        messages = _with_form(tokenizer, messages, form, options)
    try:
        text = _checked(tokenizer.apply_chat_template(messages, tokenize=False, **options))
        tokens = list(tokenizer.apply_chat_template(messages, return_dict=False, **options))
    except StructuredOutputError:
        raise
    except Exception as error:  # A template is the model's own code, and may raise anything.
        raise StructuredOutputError(f"the model's chat template refuses the messages: {error}") from error
    if tools and not all(_shows(text, tool["function"]["name"]) for tool in tools):
        _warn_of_hidden_tools()
    return tokens


def _with_form(tokenizer: Any, messages: list[dict[str, Any]], form: str, options: Any) -> list[Any]:
    """In the system message. Where the template refuses or drops one, it opens the user's last turn."""
    first, *rest = messages
    if first["role"] in ("system", "developer"):
        told = [{**first, "content": f"{first['content']}\n\n{form}"}, *rest]
    else:
        told = [{"role": "system", "content": form}, *messages]
    with suppress(Exception):  # A template is the model's own code, and may raise anything.
        if form in tokenizer.apply_chat_template(told, tokenize=False, **options):
            return told
    told = list(messages)
    for index in reversed(range(len(told))):
        if told[index]["role"] == "user":
            told[index] = {**told[index], "content": f"{form}\n\n{told[index]['content']}"}
            break
    return told


def tools_of(constraint: Constraint | None) -> list[Any]:
    """The tools that the constraint lets the model call, as chat templates take them."""
    listed = json.loads(constraint._listing) if constraint else []
    return [{"type": "function", "function": entry["function"]} for entry in listed]


def _shows(text: str, name: str) -> bool:
    return name in text or json.dumps(name) in text


def _warn_of_hidden_tools() -> None:
    warnings.warn(
        "the model has no chat template that shows tools; describe them in the prompt", stacklevel=2
    )


def _checked(text: str) -> str:
    if re.search("[\ud800-\udfff]", text):
        raise StructuredOutputError("the prompt is not valid UTF-8")
    return text


def _messages(prompt: Any) -> list[dict[str, Any]]:
    if isinstance(prompt, str):
        return [{"role": "user", "content": prompt}]
    if isinstance(prompt, list | tuple) and prompt:
        return [_message(number, dumped(message)) for number, message in enumerate(prompt, 1)]
    raise StructuredOutputError("a prompt must be a string or a list of one or more messages")


def _message(number: int, message: Any) -> dict[str, Any]:
    match message:
        case {"role": str(role)} if not re.fullmatch("[a-z_]+", role):
            # Many templates drop, without a word, a message whose role they do not know.
            raise StructuredOutputError(
                f"message {number} has the role {role!r}; a role is one lower-case word"
            )
        case {"role": str(), "content": str()}:
            return dict(message)
        case {"role": str(), "content": list(parts)}:
            return {**message, "content": "\n".join(_text_of(number, part) for part in parts)}
        case {"role": "assistant", "tool_calls": list()} if message.get("content") is None:
            return {**message, "content": ""}
    raise StructuredOutputError(f'message {number} must be an object with a "role" and a text as "content"')


def _text_of(number: int, part: Any) -> str:
    match part:
        case {"type": "text", "text": str(text)}:
            return text
    raise StructuredOutputError(f"message {number} has a part that is not text")
