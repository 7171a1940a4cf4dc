"""Reads the arguments of a call in Python."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from json.encoder import encode_basestring

import regex

from structured_output.constraints.tags.markup import (
    AFTER_PYTHON_STRING,
    PYTHON_CONSTANTS,
    PYTHON_ESCAPES,
    PythonDialect,
)
from structured_output.replies.arguments.brackets import WORD, escaped, next_piece
from structured_output.replies.cursor import (
    BLANKS,
    Cursor,
    PartialPattern,
    Send,
    Waiting,
    any_of,
    exactly,
    run_of,
)

_QUOTES = ('"""', "'''", '"', "'")
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_AS_JSON = {**PYTHON_CONSTANTS, "(": "[", ")": "]"}

_KEY = BLANKS + run_of(r"\p{XID_Continue}", 1).named("key") + BLANKS + exactly("=")
_PIECE = BLANKS + any_of([*map(exactly, _QUOTES), PartialPattern(r"[\[\](){},:]", ""), WORD]).named("piece")
_END_OF_CALL = BLANKS + exactly(")")

_HEX = "[0-9a-fA-F]"
_CODE = f"x{_HEX}{{2}}|u{_HEX}{{4}}|U00(?:0{_HEX}|10){_HEX}{{4}}"
_ESCAPE = PartialPattern(
    rf"\\(?:{_CODE}|[{regex.escape(''.join(PYTHON_ESCAPES))}])",
    rf"(?:\\(?:x{_HEX}?|u{_HEX}{{0,3}}|U{_HEX}{{0,7}})?)?",
)
_AFTER_STRING = BLANKS + PartialPattern(f"[{regex.escape(AFTER_PYTHON_STRING)}]", "")


@dataclass
class _Open:
    """A container that is being read."""

    closer: str
    has_comma: bool = False


def read_python(dialect: PythonDialect, cursor: Cursor, send: Send) -> Waiting[None]:
    """What stands between a call's parentheses. A comma is sent only once something follows it."""
    send("{")
    last = "{"
    containers: list[_Open] = []
    while containers or not (yield from cursor.peek(_END_OF_CALL)):
        comma = "," if last == "," else ""
        if not containers and last in ("{", ","):
            key = (yield from cursor.expect(_KEY))["key"]
            send(f"{comma}{encode_basestring(key)}:")
            last = ":"
            continue
        piece = yield from next_piece(cursor, _PIECE, last)
        if not _follow(containers, last, piece):
            raise cursor.malformed()
        if piece in _QUOTES:
            send(comma + '"')
            yield from _read_inside(cursor, piece, dialect, send)
            send('"')
        elif piece in _CLOSERS.values():
            send(_AS_JSON.get(piece, piece))
        elif piece != ",":
            send(comma + _AS_JSON.get(piece, piece))
        last = piece
    send("}")


def _follow(containers: list[_Open], last: str, piece: str) -> bool:
    """Keeps track of the brackets. False for a mistake that the JSON text would no longer show."""
    if piece in _CLOSERS:
        containers.append(_Open(_CLOSERS[piece]))
    elif piece == ",":
        if containers:
            containers[-1].has_comma = True
        return last not in (*_CLOSERS, ",", ":")
    elif piece in _CLOSERS.values():
        if not containers or containers[-1].closer != piece:
            return False
        has_comma = containers.pop().has_comma
        return piece != ")" or has_comma or last == "("  # `(1)` is no tuple.
    return True


def _read_inside(cursor: Cursor, quote: str, dialect: PythonDialect, send: Send) -> Waiting[None]:
    stop = _stop_in_string(quote, dialect)
    while True:
        found = yield from cursor.until(stop, lambda text: send(escaped(text)))
        mark = found[0]
        if mark == quote:
            return
        if mark == "\\":  # It starts no escape that is known.
            raise cursor.malformed()
        char = PYTHON_ESCAPES.get(mark[1]) or chr(int(mark[2:], 16))
        send(escaped(char).encode(errors="backslashreplace").decode())  # A surrogate stays an escape.


@cache
def _stop_in_string(quote: str, dialect: PythonDialect) -> PartialPattern:
    end = exactly(quote)
    if quote == "'" and dialect.is_lenient:
        end += _AFTER_STRING.ahead
    return any_of([end, _ESCAPE, exactly("\\")])
