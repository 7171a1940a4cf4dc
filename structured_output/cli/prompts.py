"""Reads the lines of `generate --input`."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any, NamedTuple

from structured_output.cli.console import say
from structured_output.errors import StructuredOutputError

_ID_FIELDS = ("id", "custom_id")
_PROMPT_FIELDS = ("prompt", "messages", "body.prompt", "body.messages", "body.input")
# The fields of OpenAI's batch lines that stand for an option of `Model.ask`.
_OPTIONS = {
    "body.max_tokens": "max_tokens",
    "body.max_completion_tokens": "max_tokens",
    "body.max_output_tokens": "max_tokens",
    "body.temperature": "temperature",
    "body.top_p": "top_p",
    "body.seed": "seed",
}
_RESPONSE_FORMAT = "body.response_format"


class Line(NamedTuple):
    number: int
    fields: dict[str, Any]
    """Those of a batch line's body are called `body.messages` and so on."""
    error: StructuredOutputError | None = None

    @property
    def ids(self) -> dict[str, Any]:
        """The fields that are copied to the answer."""
        return {name: self.fields[name] for name in _ID_FIELDS if name in self.fields}

    @property
    def response_format(self) -> Any:
        return self.fields.get(_RESPONSE_FORMAT)

    def prompt(self) -> Any:
        if self.error is not None:
            raise self.error
        # A table that was saved as JSON lines has null in the column that a row does not use.
        given = [self.fields[name] for name in _PROMPT_FIELDS if self.fields.get(name) is not None]
        if len(given) != 1:
            raise StructuredOutputError('an object needs exactly one of "prompt" and "messages"')
        return given[0]

    def options(self) -> dict[str, Any]:
        given = [name for name in _OPTIONS if self.fields.get(name) is not None]
        if wrong := [name for name in given if type(self.fields[name]) not in (int, float)]:
            raise StructuredOutputError(f"{wrong[0]} must be a number")
        return {_OPTIONS[name]: self.fields[name] for name in given}


def read_prompts(path: str) -> list[Line]:
    """One for each line that is not blank. A bad line carries its error."""
    from structured_output.files import read_lines

    texts = read_lines(path)
    if _is_one_value("\n".join(texts).strip()):
        raise StructuredOutputError(
            f"{path} is one JSON value over several lines; put each prompt on one line"
        )
    lines = [_line(number, text) for number, text in enumerate(texts, 1) if text.strip()]
    if not lines:
        raise StructuredOutputError(f"{path} holds no prompts")
    return lines


def warn_of_unread(path: str, lines: list[Line], *, has_constraint: bool) -> None:
    read = {*_ID_FIELDS, *_PROMPT_FIELDS, *_OPTIONS}
    if not has_constraint:
        read.add(_RESPONSE_FORMAT)
    if unread := dict.fromkeys(name for line in lines for name in line.fields if name not in read):
        say(f"warning: these fields of {path} are not read: {', '.join(unread)}")


def _line(number: int, text: str) -> Line:
    try:
        value = _parsed(text)
    except StructuredOutputError as error:
        return Line(number, {}, error)
    fields: dict[str, Any] = value if isinstance(value, dict) else {"prompt": value}
    if isinstance(fields.get("body"), dict):
        body = {f"body.{name}": each for name, each in fields["body"].items()}
        fields = {name: each for name, each in fields.items() if name not in ("method", "url", "body")} | body
    return Line(number, fields)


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
