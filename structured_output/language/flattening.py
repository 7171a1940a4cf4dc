"""Turns an automaton into a term that has no intersection or difference, by eliminating its states."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import cache, lru_cache
from typing import TypeVar

from structured_output.language.search import TooLargeError, automaton
from structured_output.language.terms import BLANK, NOTHING, Alt, Repeat, Seq, Term, alt, chars, repeat, seq

State = TypeVar("State", bound=Hashable)

MAX_STATES = 400
"""An automaton with more is too slow to eliminate."""
_MAX_FLATTENED_STATES = 64
_MAX_SIZE = 20_000
_MAX_DEPTH = 100


def texts_between(start: State, end: State, paths: Mapping[State, Mapping[State, Term]]) -> Term:
    """`paths` has the texts that lead from each state but `end` to each other one. Raises TooLargeError."""
    if len(paths) > MAX_STATES:
        raise TooLargeError
    leaving = {state: dict(onward) for state, onward in paths.items()}
    sources: defaultdict[State, dict[State, None]] = defaultdict(dict)
    for state, onward in leaving.items():
        for target in onward:
            sources[target][state] = None
    inner = [state for state in reversed(leaving) if state != start]
    while inner:
        # The state with the fewest ways through it adds least to the result.
        gone = min(inner, key=lambda state: len(sources[state]) * len(leaving[state]))
        inner.remove(gone)
        _eliminate(gone, leaving, sources)
    texts = seq(repeat(leaving[start].get(start, NOTHING)), leaving[start].get(end, NOTHING))
    _check_size(texts)
    return texts


def _eliminate(
    gone: State, paths: dict[State, dict[State, Term]], sources: dict[State, dict[State, None]]
) -> None:
    onward = paths.pop(gone)
    again = repeat(onward.pop(gone, NOTHING))
    for target in onward:
        del sources[target][gone]
    for source in sources.pop(gone):
        if source != gone:
            way = seq(paths[source].pop(gone), again)
            for target, text in onward.items():
                paths[source][target] = alt([paths[source].get(target, NOTHING), seq(way, text)])
                sources[target][source] = None


def _check_size(whole: Term) -> None:
    """Parts are shared here, but an engine's lexer may write each of them out."""

    @cache
    def size(term: Term, depth: int) -> int:
        if depth > _MAX_DEPTH:
            raise TooLargeError
        match term:
            case Seq(parts=parts) | Alt(options=parts):
                return sum(size(part, depth + 1) for part in parts)
            case Repeat(item=item):
                return size(item, depth + 1)
        return 1

    if size(whole, 0) > _MAX_SIZE:
        raise TooLargeError


@lru_cache(maxsize=64)
def flattened(term: Term) -> Term:
    """The same texts with no intersection or difference, or `term` itself if that would be too large."""
    if term.plain:
        return term
    try:
        states = automaton(term, _MAX_FLATTENED_STATES)
        paths: dict[Term, dict[Term, Term]] = {term: {}}
        for state, found in states.items():
            endings = [seq(chars(ranges), rest) for rest, ranges in found.items() if rest not in states]
            paths[state] = {rest: chars(ranges) for rest, ranges in found.items() if rest in states}
            paths[state][BLANK] = alt([*endings, BLANK if state.nullable else NOTHING])
        return texts_between(term, BLANK, paths)
    except TooLargeError:
        return term
