"""Reads the prompts of `generate --input`, and turns a prompt into tokens."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from structured_output.cli.console import say
from structured_output.errors import StructuredOutputError

if TYPE_CHECKING:
    from structured_output.decoding.loading import LoadedModel

Prompt = str | list[dict[str, Any]]

_ID_FIELDS = ("id", "custom_id")
_PROMPT_FIELDS = ("prompt", "messages")


class Line(NamedTuple):
    number: int
    ids: dict[str, Any]
    """The fields that are copied to the answer."""
    prompt: Prompt = ""
    error: str | None = None


def read_prompts(path: str) -> list[Line]:
    """One for each line that is not blank. A bad line carries its error."""
    from structured_output.files import read_lines

    texts = read_lines(path)
    if _is_one_value("\n".join(texts).strip()):
        raise StructuredOutputError(
            f"{path} is one JSON value over several lines; put each prompt on one line"
        )
    lines = []
    fields: dict[str, Any] = {}
    for number, text in enumerate(texts, 1):
        if not text.strip():
            continue
        ids = {}
        try:
            value = _parsed(text)
            if isinstance(value, dict):
                ids = {name: value[name] for name in _ID_FIELDS if name in value}
                fields |= value
            lines.append(Line(number, ids, _prompt_in(value)))
        except StructuredOutputError as error:
            lines.append(Line(number, ids, error=str(error)))
    if not lines:
        raise StructuredOutputError(f"{path} holds no prompts")
    if unread := [name for name in fields if name not in (*_ID_FIELDS, *_PROMPT_FIELDS)]:
        say(f"warning: these fields of {path} are not read: {', '.join(unread)}")
    return lines


def prompt_tokens(loaded: LoadedModel, prompt: Prompt, *, raw: bool) -> list[int]:
    if isinstance(prompt, str):
        return list(loaded.tokenizer.encode(prompt)) if raw else loaded.chat_prompt(prompt)
    if raw:
        raise StructuredOutputError("messages need the chat template, which --raw turns off")
    if not loaded.tokenizer.chat_template:
        raise StructuredOutputError("messages need a chat template, and this model has none")
    try:
        return list(
            loaded.tokenizer.apply_chat_template(prompt, add_generation_prompt=True, return_dict=False)
        )
    except Exception as error:  # A template is the model's own code, and may raise anything.
        raise StructuredOutputError(f"the model's chat template refuses the messages: {error}") from error


def _is_one_value(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return "\n" in text
    return False


def _parsed(text: str) -> Any:
    try:
        value = json.loads(text)
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeError:
        raise StructuredOutputError("the line is not valid UTF-8") from None
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise StructuredOutputError(f"the line is not one JSON value: {problem}") from None
    except (ValueError, RecursionError) as error:
        raise StructuredOutputError(f"the line cannot be read: {error}") from None
    return value


def _prompt_in(value: Any) -> Prompt:
    if isinstance(value, dict):
        # A table that was saved as JSON lines has null in the column that a row does not use.
        given = [value[name] for name in _PROMPT_FIELDS if value.get(name) is not None]
        if len(given) != 1:
            raise StructuredOutputError('an object needs exactly one of "prompt" and "messages"')
        [value] = given
    if isinstance(value, str):
        return value
    if isinstance(value, list) and value:
        return [_message(number, message) for number, message in enumerate(value, 1)]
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
