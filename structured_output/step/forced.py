"""Finds the tokens that a grammar leaves no choice about."""

from __future__ import annotations

import numpy as np

from structured_output.step.cursor import Cursor
from structured_output.step.points import Point
from structured_output.step.state import RequestState
from structured_output.tokens.vocabulary import Vocabulary, allows, tokens_of

_MAX_BYTES = 512
_CONTEXT_TOKENS = 4


def forced_tokens(state: RequestState) -> list[int]:
    """The forced text as the tokenizer splits it, less any last tokens that could merge with what follows."""
    vocabulary = state.services.vocabulary
    walker, point = state.start_walk(0)
    if point.phase is not None or state.cursor.program is None:
        return []
    # Not through the walker, whose token budget would count each byte as a token.
    text = _forced_text(state.cursor, point)
    # The forced bytes may start or end inside a character.
    whole = text.decode(errors="ignore")
    if not whole or not text.startswith(whole.encode()):
        return []
    spelled = vocabulary.tokenize(whole, point.answer(last=_CONTEXT_TOKENS))
    walker, point = state.start_walk(len(spelled))
    tokens: list[int] = []
    for token in spelled:
        if _may_run_past(text, walker.row(point), vocabulary) or not (
            points := walker.follow(point, [token])
        ):
            break
        tokens.append(token)
        point, text = points[0], text[len(vocabulary.tokens[token]) :]
    return tokens


def _forced_text(cursor: Cursor, start: Point) -> bytes:
    """Grows the text for as long as all the allowed tokens start with the same byte."""
    text, points, vocabulary = b"", [start], cursor.filter.vocabulary
    while points and len(text) < _MAX_BYTES:
        row = cursor.row(points[0])
        if any(allows(row, stop) for stop in cursor.filter.stops):
            break
        allowed = tokens_of(row)
        firsts = vocabulary.first_bytes[allowed]
        if not len(allowed) or np.any(firsts != firsts[0]):
            break
        text += (byte := bytes([firsts[0]]))
        points = cursor.follow(points[0], [vocabulary.spellings.ids.get(byte, -1)])
    return text


def _may_run_past(text: bytes, row: bytes, vocabulary: Vocabulary) -> bool:
    longer = vocabulary.spellings.starting_with(text)
    return any(allows(row, token) and vocabulary.tokens[token] != text for token in longer)
