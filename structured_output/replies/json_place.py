"""Finds where an offset lies in a JSON text. The text before it must be the start of valid JSON."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from typing import Any, Literal

_TOKEN = re.compile(r'[ \t\r\n]+|"(?:[^"\\]|\\.?)*+"?|[^ \t\r\n,:\[\]{}"]+|.', re.DOTALL)
_DECODER = json.JSONDecoder(parse_constant=int)  # `int` raises for NaN and Infinity, which are not JSON.

UNREADABLE: Any = object()


@dataclass
class OpenContainer:
    """An object or array that is still open."""

    start: int
    is_object: bool
    members: dict[Any, Any] = field(default_factory=dict)
    """The finished values, by key or index."""
    key: Any = 0
    """The key or index of the value that is being read."""


@dataclass
class Place:
    path: list[OpenContainer] = field(default_factory=list)
    wants: Literal["value", "key", "colon", "comma", "end"] = "value"
    may_close: bool = False
    start: int = 0
    token: str = ""
    """The token at `start`, which holds the offset. It is empty at the end of the text."""


def place_of(text: str, offset: int) -> Place:
    place = Place()
    for found in _TOKEN.finditer(text):
        place.start = found.start()
        place.token = found[0]
        is_cut_off = found.end() == offset and found[0][0] not in " \t\r\n,:[]{}"
        if found.end() > offset or (is_cut_off and value_at(text, place.start) is UNREADABLE):
            return place
        _step(place, text)
    place.start = len(text)
    place.token = ""
    return place


def value_at(text: str, start: int) -> Any:
    """The value that starts there, or UNREADABLE."""
    token = token_at(text, start)
    try:
        return _DECODER.raw_decode(text, start)[0] if token in ("{", "[") else _DECODER.decode(token)
    except ValueError:
        return UNREADABLE


def token_at(text: str, start: int) -> str:
    found = _TOKEN.match(text, start)
    return found[0] if found else ""


def _step(place: Place, text: str) -> None:
    token = place.token
    if token.isspace():
        return
    place.may_close = token in ("{", "[")
    if token in ("{", "["):
        place.path.append(OpenContainer(place.start, is_object=token == "{"))
        place.wants = "key" if token == "{" else "value"
    elif token == ":":
        place.wants = "value"
    elif token == "," and place.path[-1].is_object:
        place.wants = "key"
    elif token == ",":
        place.path[-1].key += 1
        place.wants = "value"
    elif token in ("}", "]"):
        closed = place.path.pop()
        _add(place, closed.members if closed.is_object else list(closed.members.values()))
    elif place.wants == "key":
        place.path[-1].key = value_at(text, place.start)
        place.wants = "colon"
    else:
        _add(place, value_at(text, place.start))


def _add(place: Place, value: Any) -> None:
    if place.path:
        place.path[-1].members[place.path[-1].key] = value
    place.wants = "comma" if place.path else "end"
    place.may_close = bool(place.path)
