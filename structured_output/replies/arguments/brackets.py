"""Reads arguments that show their own types: JSON, and Gemma's form of it."""

from __future__ import annotations

from json.encoder import encode_basestring

from structured_output.constraints.tags.markup import GEMMA_CONSTANTS, GEMMA_QUOTE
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

_OPEN_OBJECT = exactly("{")
_JSON_MARK = PartialPattern(r'[\[\]{}"]', "")
_QUOTE_OR_ESCAPE = PartialPattern(r'"|\\(?s:.)', r"\\?")

_GEMMA_QUOTE = exactly(GEMMA_QUOTE)
WORD = run_of(r"[\w.+-]", 1)
_GEMMA_KEY = BLANKS + (PartialPattern(r"[^\s:{}]", "") + run_of("[^:{}]")).named("key") + exactly(":")
_GEMMA_PIECE = BLANKS + any_of([_GEMMA_QUOTE, PartialPattern(r"[\[\]{},]", ""), WORD]).named("piece")


def escaped(text: str) -> str:
    """As it stands in a JSON string."""
    return encode_basestring(text)[1:-1]


def read_string(cursor: Cursor, end: PartialPattern, send: Send) -> Waiting[None]:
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
    send("{")
    piece = "{"
    brackets = ["{"]
    while brackets:
        if brackets[-1] == "{" and piece in "{,":
            found = yield from cursor.take(_GEMMA_KEY)
            if found is not None:
                send(encode_basestring(found["key"].rstrip()) + ":")
        piece = yield from next_piece(cursor, _GEMMA_PIECE, piece)
        if piece == GEMMA_QUOTE:
            yield from read_string(cursor, _GEMMA_QUOTE, send)
        else:
            send(GEMMA_CONSTANTS.get(piece, piece))
            _follow_brackets(cursor, brackets, piece)


def next_piece(cursor: Cursor, pattern: PartialPattern, last: str) -> Waiting[str]:
    piece: str = (yield from cursor.expect(pattern))["piece"]
    if WORD.as_whole.fullmatch(last) and WORD.as_whole.fullmatch(piece):
        raise cursor.malformed()  # Without the space between them, they would read as one.
    return piece


def _follow_brackets(cursor: Cursor, brackets: list[str], piece: str) -> None:
    if piece in "{[":
        brackets.append(piece)
    elif piece in "}]":
        if not brackets:
            raise cursor.malformed()
        brackets.pop()
