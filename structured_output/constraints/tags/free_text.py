"""Text that is free, but for some marks that it must not hold."""

from __future__ import annotations

from math import inf

from structured_output.constraints.schema.cases import String
from structured_output.language.bounds import TermBounds
from structured_output.language.flattening import flattened
from structured_output.language.search import is_empty
from structured_output.language.terms import (
    ANYTHING,
    Term,
    both,
    chars,
    complement,
)


def any_but(characters: str) -> Term:
    return chars(complement((ord(char), ord(char)) for char in characters))


def free_of(texts: Term, *, is_limited: bool) -> Term:
    """Anything but `texts`. `is_limited` says that it will be met with a length or a pattern."""
    rest = both([ANYTHING], texts)
    # To see that a difference has run dry, llguidance would try every length, and run out of fuel.
    return flattened(rest) if is_limited else rest


def without_marks(term: Term, case: String, banned: Term, bounds: TermBounds) -> Term:
    """`term`, which spells `case` in quotes, less the texts in `banned`. An escape can still write those."""
    if any(is_empty(both([shape, banned])) for shape, _ in case.shapes):
        return term
    is_limited = bool(case.among or case.shapes or case.low or case.high < inf)
    guarded = both([term, free_of(banned, is_limited=is_limited)])
    return guarded if bounds.allow(guarded) else term  # The schema's own limits come first.
