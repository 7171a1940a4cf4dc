"""Picks the reader for one of a structural tag's styles."""

from __future__ import annotations

from structured_output.constraints.schema.judge import Judge
from structured_output.constraints.tags.markup import GEMMA, MARKUPS
from structured_output.replies.arguments.brackets import read_gemma, read_json
from structured_output.replies.arguments.elements import read_elements
from structured_output.replies.cursor import Cursor, Send, Waiting

_WITH_BRACKETS = {"json": read_json, GEMMA: read_gemma}


def read_arguments(
    style: str, judge: Judge, cursor: Cursor, send: Send, *, closed: bool = False
) -> Waiting[None]:
    """With `closed`, masks allowed only the keys that the schema names or asks for."""
    if style in MARKUPS:
        return read_elements(style, judge, cursor, send, closed=closed)
    return _WITH_BRACKETS[style](cursor, send)
