"""Finds the values that may start at one place of a structural tag's finished output."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from structured_output.constraints.schema.cases import String
from structured_output.constraints.schema.judge import Judge
from structured_output.constraints.tags.markup import MARKUPS
from structured_output.errors import StructuredOutputError
from structured_output.replies.arguments.styles import read_arguments
from structured_output.replies.cursor import Cursor

Readings = Iterator[tuple[str, range]]
"""Each value as JSON text, with the places where it may end."""

_BLANKS = re.compile(r"[ \n\r\t]*")
_decoder = json.JSONDecoder(parse_constant=int)  # NaN is not JSON, and `int` refuses it.


def readings_in(style: str, judge: Judge, text: str, start: int) -> Readings:
    if style == "json":
        return _json_readings(text, start)
    if style in MARKUPS and all(isinstance(case, String) for case in judge.cases((judge.root,))):
        return ((json.dumps(text[start:end]), range(end, end + 1)) for end in range(start, len(text) + 1))
    return _arguments(style, judge, text, start)


def _json_readings(text: str, start: int) -> Readings:
    try:
        value, end = _decoder.raw_decode(text, start)
    except (ValueError, RecursionError):
        return
    yield text[start:end], range(end, end + 1)
    if type(value) in (int, float):
        # The last digits may belong to the next format.
        for cut in range(min(end - 1, start + 500), start, -1):
            if text[cut - 1].isdigit():
                yield text[start:cut], range(cut, cut + 1)


def _arguments(style: str, judge: Judge, text: str, start: int) -> Readings:
    cursor = Cursor(text, start, is_final=True)
    pieces: list[str] = []
    with suppress(StructuredOutputError):
        next(read_arguments(style, judge, cursor, pieces.append), None)
        blanks = _BLANKS.match(text, cursor.position) if style in MARKUPS else None
        yield "".join(pieces), range(cursor.position, (blanks.end() if blanks else cursor.position) + 1)
