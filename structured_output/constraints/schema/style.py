"""The choices that a schema leaves open about how JSON is written."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from structured_output.language.bounds import CORE_BOUNDS, TermBounds
from structured_output.language.terms import Term, literal, one_of, repeat, seq


class Style(NamedTuple):
    max_whitespace: int
    max_digits: int
    closed_objects: bool
    key_order: str
    require_all: bool
    infer_types: bool = False
    whole_patterns: bool = False
    separators: tuple[str, str] | None = None
    strict: bool = False
    bounds: TermBounds = CORE_BOUNDS


class Punctuation(NamedTuple):
    """Each mark owns the whitespace beside it, so no run is split in two and the cap holds."""

    open_object: Term
    close_object: Term
    open_array: Term
    close_array: Term
    comma: Term
    colon: Term


@lru_cache(maxsize=16)
def punctuation(style: Style) -> Punctuation:
    if style.separators is not None:
        return Punctuation(*map(literal, ("{", "}", "[", "]", *style.separators)))
    space = repeat(one_of(" \n\r\t"), 0, style.max_whitespace)
    return Punctuation(
        seq(literal("{"), space),
        seq(space, literal("}")),
        seq(literal("["), space),
        seq(space, literal("]")),
        seq(space, literal(","), space),
        seq(space, literal(":"), space),
    )
