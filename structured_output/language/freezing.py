"""Hands settled rules to the core. It reads each symbol by its `kind`, in native/python/freezing.cpp."""

from __future__ import annotations

import copyreg

from structured_output._core import REFUSED, START, Grammar, Recogniser, freeze
from structured_output.limits import Limits, as_count

__all__ = ["MAX_NEEDS", "as_bytes", "freeze", "is_text_of"]

MAX_NEEDS = 32
"""The most bits in a layout's `needs`."""

copyreg.pickle(Grammar, lambda grammar: (Grammar, (grammar.words, grammar.parts)))


def as_bytes(text: str) -> bytes:
    """Text as frozen rules hold it. No real text has a lone surrogate, so one may serve as a placeholder."""
    return text.encode(errors="surrogatepass")


def is_text_of(grammar: Grammar, text: str, limits: Limits, *, partial: bool = False) -> bool:
    """With `partial`, the beginning of one will do."""
    rules = Recogniser(grammar, as_count(limits.max_work))
    position = rules.after(START, as_bytes(text))
    return position != REFUSED if partial else rules.is_complete(position)
