"""Reads arguments that show their own types: JSON, Gemma's form of it, and a Python call."""

from __future__ import annotations

import json
from json.encoder import encode_basestring

from structured_output.constraints.tags.markup import GEMMA_CONSTANTS, GEMMA_QUOTE, PYTHON_CONSTANTS
from structured_output.constraints.tags.readers.cursor import (
    BLANKS,
    Cursor,
    Pattern,
    Send,
    Waiting,
    any_of,
    exactly,
    run_of,
)

_OPEN_OBJECT = exactly("{")
_JSON_MARK = Pattern(r'[\[\]{}"]', "")
_QUOTE_OR_ESCAPE = Pattern(r'"|\\(?s:.)', r"\\?")

_GEMMA_QUOTE = exactly(GEMMA_QUOTE)
_WORD = run_of(r"[\w.+-]", 1)
_GEMMA_KEY = BLANKS + (Pattern(r"[^\s:{}]", "") + run_of("[^:{}]")).named("key") + exactly(":")
_GEMMA_PIECE = BLANKS + any_of([_GEMMA_QUOTE, Pattern(r"[\[\]{},]", ""), _WORD]).named("piece")

_PYTHON_KEY = BLANKS + run_of(r"\w", 1).named("key") + BLANKS + exactly("=")
_PYTHON_PIECE = BLANKS + any_of([Pattern(r"""[\[\]{},:'"]""", ""), _WORD]).named("piece")
_PYTHON_END = BLANKS + exactly(")")
_PYTHON_ESCAPE = Pattern(r"""\\(?:u[0-9a-fA-F]{4}|[\\'"bfnrt])""", r"(?:\\(?:u[0-9a-fA-F]{0,3})?)?")
_IN_PYTHON_STRING = {quote: any_of([exactly(quote), _PYTHON_ESCAPE, exactly("\\")]) for quote in "'\""}


def escaped(text: str) -> str:
    """As it stands in a JSON string."""
    return encode_basestring(text)[1:-1]


def read_string(cursor: Cursor, end: Pattern, send: Send) -> Waiting[None]:
    """Raw text up to `end`, as a JSON string."""
    send('"')
    yield from cursor.until(end, lambda text: send(escaped(text)))
    send('"')


def read_json(cursor: Cursor, send: Send) -> Waiting[None]:
    yield from cursor.expect(_OPEN_OBJECT)
    send("{")
    depth = 1
    while depth:
        mark = (yield from cursor.until(_JSON_MARK, send))[0]
        send(mark)
        depth += (mark in "{[") - (mark in "}]")
        is_in_string = mark == '"'
        while is_in_string:
            mark = (yield from cursor.until(_QUOTE_OR_ESCAPE, send))[0]
            send(mark)
            is_in_string = mark != '"'


def read_gemma(cursor: Cursor, send: Send) -> Waiting[None]:
    yield from cursor.expect(_OPEN_OBJECT)
    send(piece := "{")
    brackets = ["{"]
    while brackets:
        if brackets[-1] == "{" and piece in "{," and (found := (yield from cursor.take(_GEMMA_KEY))):
            send(encode_basestring(found["key"].rstrip()) + ":")
        piece = yield from _next_piece(cursor, _GEMMA_PIECE, piece)
        if piece == GEMMA_QUOTE:
            yield from read_string(cursor, _GEMMA_QUOTE, send)
        else:
            send(GEMMA_CONSTANTS.get(piece, piece))
            _follow_brackets(cursor, brackets, piece)


def read_python(cursor: Cursor, send: Send) -> Waiting[None]:
    """What stands between a call's parentheses."""
    send(piece := "{")
    brackets: list[str] = []
    while brackets or not (yield from cursor.peek(_PYTHON_END)):
        if not brackets and piece in "{,":
            send(encode_basestring((yield from cursor.expect(_PYTHON_KEY))["key"]) + ":")
        piece = yield from _next_piece(cursor, _PYTHON_PIECE, piece)
        if piece in _IN_PYTHON_STRING:
            yield from _read_python_string(cursor, piece, send)
        else:
            send(PYTHON_CONSTANTS.get(piece, piece))
            _follow_brackets(cursor, brackets, piece)
    send("}")


def _read_python_string(cursor: Cursor, quote: str, send: Send) -> Waiting[None]:
    send('"')
    while True:
        mark = (yield from cursor.until(_IN_PYTHON_STRING[quote], lambda text: send(escaped(text))))[0]
        if mark == quote:
            break
        if mark == "\\":
            raise cursor.malformed()
        char = "'" if mark == "\\'" else json.loads(f'"{mark}"')
        send(mark if "\ud800" <= char <= "\udfff" else escaped(char))
    send('"')


def _next_piece(cursor: Cursor, pattern: Pattern, last: str) -> Waiting[str]:
    piece: str = (yield from cursor.expect(pattern))["piece"]
    if _WORD.as_whole.fullmatch(last) and _WORD.as_whole.fullmatch(piece):
        raise cursor.malformed()  # Without the space between them, they would read as one.
    return piece


def _follow_brackets(cursor: Cursor, brackets: list[str], piece: str) -> None:
    if piece in "{[":
        brackets.append(piece)
    elif piece in "}]":
        if not brackets:
            raise cursor.malformed()
        brackets.pop()
