"""Explores a term: its branches, its shortest text, and whether it has any."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from heapq import heappop, heappush
from itertools import count, pairwise
from math import inf

from structured_output.language.terms import NOTHING, Alt, Both, Chars, Repeat, Seq, Term, Text

MAX_TEXT = 1_000_000
_SEARCH_STEPS = 3_000
_READABLE = [ord(char) for char in "a0A "]

Branches = dict[Term, list[tuple[int, int]]]


class TooLargeError(Exception):
    """The search gave up without an answer."""


def branches(term: Term) -> Branches:
    """Each term that can follow one character of `term`, with the characters that lead to it."""
    found: Branches = {}
    for low, end in pairwise(cuts_of([term])):
        if not 0xD800 <= low < 0xE000 and (rest := term.after(chr(low))) is not NOTHING:
            found.setdefault(rest, []).append((low, end - 1))
    return found


def cuts_of(terms: Iterable[Term]) -> list[int]:
    """The code points, in order from 0, at which the derivative of one of `terms` may change."""
    cuts = {0, 0xD800, 0xE000}
    seen: set[Term] = set()
    for term in terms:
        _add_cuts(term, cuts, seen)
    return sorted(cuts)


def _add_cuts(term: Term, cuts: set[int], seen: set[Term]) -> None:
    if term in seen:
        return
    seen.add(term)
    match term:
        case Text(text=text):
            cuts.update((ord(text[0]), ord(text[0]) + 1))
        case Chars(ranges=ranges):
            for low, high in ranges:
                cuts.update((low, high + 1))
        case Seq(parts=parts):
            for part in parts:
                _add_cuts(part, cuts, seen)
                if not part.nullable:
                    break
        case Alt(options=options):
            for option in options:
                _add_cuts(option, cuts, seen)
        case Repeat(item=item):
            _add_cuts(item, cuts, seen)
        case Both(include=include, exclude=exclude):
            for part in (*include, exclude):
                _add_cuts(part, cuts, seen)


@lru_cache(maxsize=4096)
def shortest_text(term: Term) -> str | None:
    """A shortest text in `term`, or None if it is empty. Raises TooLargeError if it cannot tell."""
    if term.plain:
        return None if term is NOTHING else _shortest_plain(term)
    order = count()
    queue = [(term.shortest, 0, next(order), "", term)]
    seen = set()
    while queue:
        *_, text, current = heappop(queue)
        if current.plain:
            return text + _shortest_plain(current)
        if current.nullable:
            return text
        if current in seen:
            continue
        seen.add(current)
        if len(seen) > _SEARCH_STEPS:
            raise TooLargeError
        length = len(text) + 1
        for rest, ranges in branches(current).items():
            heappush(queue, (length + rest.shortest, -length, next(order), text + _pick(ranges), rest))
    return None


@lru_cache(maxsize=4096)
def _shortest_plain(term: Term) -> str:
    if term.shortest > MAX_TEXT:
        raise TooLargeError
    match term:
        case Text(text=text):
            return text
        case Chars(ranges=ranges):
            return _pick(list(ranges))
        case Seq(parts=parts):
            return "".join(map(_shortest_plain, parts))
        case Alt(options=options):
            return min(_shortest_plain(option) for option in options if option.shortest == term.shortest)
        case Repeat(item=item, low=low) if low:
            return _shortest_plain(item) * low
    return ""


def _pick(ranges: list[tuple[int, int]]) -> str:
    readable = (point for point in _READABLE for low, high in ranges if low <= point <= high)
    return chr(next(readable, ranges[0][0]))


def is_empty(term: Term) -> bool:
    """True only if `term` is shown to have no text."""
    if term.plain:
        return term is NOTHING
    try:
        return shortest_text(term) is None
    except TooLargeError:
        return False


def all_texts(term: Term, most: int) -> list[str] | None:
    """None if `term` may have more than `most` texts."""
    if term.longest == inf:
        return None
    texts: list[str] = []
    level = {term: [""]}
    while level:
        texts += [text for state, begun in level.items() if state.nullable for text in begun]
        steps = [
            (begun, rest, ranges)
            for state, begun in level.items()
            for rest, ranges in branches(state).items()
        ]
        longer = sum(len(begun) * (high + 1 - low) for begun, _, ranges in steps for low, high in ranges)
        if len(texts) + longer > most:
            return None
        level = {}
        for begun, rest, ranges in steps:
            chars = [chr(point) for low, high in ranges for point in range(low, high + 1)]
            level.setdefault(rest, []).extend(text + char for text in begun for char in chars)
    return sorted(texts)


def automaton(term: Term, max_states: int) -> dict[Term, Branches]:
    """The branches of each live state that `term` reaches before it becomes plain."""
    states: dict[Term, Branches] = {}
    sources: dict[Term, list[Term]] = {term: []}
    todo = [term]
    while todo:
        state = todo.pop()
        if len(states) >= max_states:
            raise TooLargeError
        states[state] = branches(state)
        for rest in states[state]:
            if rest not in sources and not rest.plain:
                todo.append(rest)
            sources.setdefault(rest, []).append(state)
    todo = [state for state in sources if state.plain or state.nullable]
    live = set(todo)
    while todo:
        reached = set(sources[todo.pop()]) - live
        live |= reached
        todo += reached
    return {
        state: {rest: ranges for rest, ranges in found.items() if rest in live}
        for state, found in states.items()
        if state in live
    }
