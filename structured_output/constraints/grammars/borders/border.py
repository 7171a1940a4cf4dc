"""The state between two terminals: what came last, and what must come next."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from structured_output.constraints.regex.char_sets import by_outcome, edge_sets, shared
from structured_output.language.terms import (
    ANY_CHAR,
    ANYTHING,
    BLANK,
    NOTHING,
    Alt,
    Both,
    Term,
    alt,
    both,
    seq,
)


class Border(NamedTuple):
    last: str
    """The kind of the text so far, as in `regex/behind.py`. It is empty at the start of the output."""
    ahead: Term
    """What all the rest of the output must match."""

    def asks_no_more_than(self, other: Border) -> bool:
        """True only if whatever may follow `other` may follow this border too."""
        return self.last == other.last and _covers(self.ahead, other.ahead)


START = Border("", ANYTHING)
FREE = Border("\0", ANYTHING)
"""Stands for any border that makes no difference to what follows it."""

Exit = Border | None
"""The border after a symbol. None means that the symbol was empty, so the border before it still holds."""


def advanced(ahead: Term, char: str) -> Term:
    """What is left of a condition after `char`: ANYTHING once it is met, and NOTHING once it is broken."""
    return ANYTHING if ahead is ANYTHING else _decided(ahead.after(char))


def _decided(term: Term) -> Term:
    match term:
        case Alt(options=options):
            decided = list(map(_decided, options))
            return ANYTHING if ANYTHING in decided else alt(decided)
        case Both(include=include, exclude=exclude):
            return both(map(_decided, include), _decided(exclude))
    return term


@lru_cache(maxsize=1024)
def simplest(ahead: Term) -> Term:
    """The same condition as a choice of first characters, so that equal conditions are mostly one term."""
    if ahead.nullable and meeting(ahead) is ANY_CHAR:
        return ANYTHING
    options = [seq(first, rest) for rest, first in _steps(ahead).items()]
    return alt([*options, BLANK if ahead.nullable else NOTHING])


def meeting(ahead: Term) -> Term:
    """The characters that meet a condition at once."""
    return _steps(ahead).get(ANYTHING, NOTHING)


@lru_cache(maxsize=1024)
def _steps(ahead: Term) -> dict[Term, Term]:
    """What can be left of a condition after one character, with the characters that lead there."""
    rests = by_outcome(edge_sets([ahead]), lambda char: advanced(ahead, char))
    return {rest: first for rest, first in rests.items() if rest is not NOTHING}


@lru_cache(maxsize=4096)
def _covers(wider: Term, narrower: Term) -> bool:
    if wider is narrower:
        return True
    met = meeting(wider)
    return wider.nullable >= narrower.nullable and all(
        shared(first, met) is first for first in _steps(narrower).values()
    )
