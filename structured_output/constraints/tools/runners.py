"""Runs the calls of a reply."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any

from structured_output.constraints.json_answer import json_value
from structured_output.constraints.schema.document import shorten
from structured_output.errors import StructuredOutputError

_decoder = json.JSONDecoder()


class Runners(dict[str, Callable[[str], Any]]):
    """For each tool that is a callable, what runs it on JSON text.

    A callable may hold a connection or a lock. So a copy shares it, and a pickle leaves it behind.
    """

    def __deepcopy__(self, memo: Any) -> Runners:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Runners, ()

    def run(self, name: str, arguments: dict[str, Any], written: str) -> Any:
        """`written` is the JSON text from which `arguments` were read."""
        if name not in self:
            raise StructuredOutputError(
                f"there is no function or class behind the tool {shorten(name)!r}, so it cannot be run; "
                "pass a callable to from_tools, and parse with that constraint and not a pickled copy"
            )
        return self[name](_as_text(arguments, written))


def _as_text(arguments: dict[str, Any], written: str) -> str:
    """The model's own spelling keeps every digit of a number. An argument that was edited since has none."""
    from pydantic_core import to_json

    as_read = json_value(written)
    if repr(arguments) == repr(as_read):
        return written
    spellings = dict(_members(written))
    members = []
    for key, value in arguments.items():
        is_unchanged = key in as_read and repr(value) == repr(as_read[key])
        members.append(f"{json.dumps(key)}:{spellings[key] if is_unchanged else to_json(value).decode()}")
    return "{" + ",".join(members) + "}"


def _members(text: str) -> Iterator[tuple[str, str]]:
    """The keys of a JSON object, each with the text of its value."""
    end = 0
    while (start := text.find('"', end)) >= 0:
        key, end = _decoder.raw_decode(text, start)
        start = len(text) - len(text[end:].lstrip(" \n\r\t:"))
        _, end = _decoder.raw_decode(text, start)
        yield key, text[start:end]
