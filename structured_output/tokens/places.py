"""Follows a token through our own rules."""

from __future__ import annotations

from codecs import utf_8_decode

from structured_output.language.positions import LostError, Position, advance
from structured_output.tokens.vocabulary import Vocabulary

Place = tuple[Position, bytes]
"""A position, and the bytes of a character that is not yet whole."""


def place_after(place: Place, token: int, vocabulary: Vocabulary) -> Place | None:
    """None if the rules cannot follow this token. The position is empty if they refuse it."""
    position, pending = place
    text = None if pending else vocabulary.texts[token]
    try:
        if text is None:
            data = pending + vocabulary.tokens[token]
            text, used = utf_8_decode(data, "strict", False)
            pending = data[used:]
        return (advance(position, text) if text else position), pending
    except (LostError, UnicodeDecodeError, RecursionError):
        return None
