"""How intricate a term may be. A keyword that would take one past this is left to the final check."""

from __future__ import annotations

from functools import lru_cache
from math import inf
from typing import NamedTuple

from structured_output.language.search import TooLargeError, automaton
from structured_output.language.terms import Alt, Both, Repeat, Seq, Term


class TermBounds(NamedTuple):
    """The defaults are the core's. A term with no intersection is within any bounds."""

    search: float = 2_000
    """Five words that must all occur within a length stay below it, and take a seventh of a second a mask."""
    intersections: float = inf
    states: float = inf

    def allow(self, term: Term) -> bool:
        if term.plain:
            return True
        return (
            _dearest_search(term) <= self.search
            and (self.intersections == inf or _count_intersections(term) <= self.intersections)
            and (self.states == inf or _has_few_states(term, int(self.states)))
        )


CORE_BOUNDS = TermBounds()


def _dearest_search(term: Term) -> float:
    """About how many states the core may visit, to learn that some patterns no longer fit within a length.

    Each pattern may be met or not, and one of them may be partly read. Two patterns are never too many.
    """
    if term.plain:
        return 0
    match term:
        case Both(include=include, exclude=exclude):
            patterns = [part.shortest for part in include if part.longest == inf]
            is_dear = len(patterns) > 2 and term.longest < inf
            own = 2 ** min(len(patterns), 64) * sum(patterns) if is_dear else 0
            return max(own, *map(_dearest_search, (*include, exclude)))
        case Seq(parts=parts):
            return max(map(_dearest_search, parts))
        case Alt(options=options):
            return max(map(_dearest_search, options))
        case Repeat(item=item):
            return _dearest_search(item)
    return 0


def _count_intersections(term: Term) -> int:
    if term.plain:
        return 0
    match term:
        case Both(include=include, exclude=exclude):
            return 1 + sum(map(_count_intersections, (*include, exclude)))
        case Seq(parts=parts) | Alt(options=parts):
            return sum(map(_count_intersections, parts))
    return 1


@lru_cache(maxsize=1024)
def _has_few_states(term: Term, most: int) -> bool:
    try:
        automaton(term, most)
    except TooLargeError:
        return False
    return True
