"""Rewrites a small intersection or difference as a term that has neither."""

from __future__ import annotations

from functools import lru_cache

from structured_output.language.search import TooLargeError, automaton
from structured_output.language.terms import BLANK, NOTHING, Term, alt, chars, repeat, seq

_MAX_STATES = 64


@lru_cache(maxsize=64)
def flattened(term: Term) -> Term:
    """The same texts, by eliminating the states of its automaton. `term` itself if there are too many."""
    if term.plain:
        return term
    try:
        states = automaton(term, _MAX_STATES)
    except TooLargeError:
        return term
    # For each state, the texts that lead to each other state, and under None those that lead to an end.
    paths: dict[Term, dict[Term | None, Term]] = {}
    for state, found in states.items():
        endings = [seq(chars(ranges), rest) for rest, ranges in found.items() if rest not in states]
        paths[state] = {rest: chars(ranges) for rest, ranges in found.items() if rest in states}
        paths[state][None] = alt([*endings, BLANK if state.nullable else NOTHING])
    while paths:
        state, onward = paths.popitem()
        again = repeat(onward.pop(state, NOTHING))
        if state is term:
            return seq(again, onward[None])
        for leaving in paths.values():
            way = seq(leaving.pop(state, NOTHING), again)
            for target, text in onward.items() if way is not NOTHING else ():
                leaving[target] = alt([leaving.get(target, NOTHING), seq(way, text)])
    return NOTHING
