"""Solves terms that refer to themselves, which is what a repeat with an assertion inside becomes.

`(?:(?!ab).)*` is the X of `X = "" | (. X, less what starts with "ab")`. The terms that X can turn into are
the states of an automaton, and eliminating those states leaves an ordinary term.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import cache
from itertools import product, takewhile
from math import inf

from structured_output.language.search import TooLargeError, branches
from structured_output.language.terms import (
    ANYTHING,
    BLANK,
    NOTHING,
    Alt,
    Both,
    Repeat,
    Seq,
    Term,
    alt,
    both,
    chars,
    repeat,
    seq,
)
from structured_output.pacing import checkpoint

_MAX_STATES = 400
_MAX_SIZE = 20_000
_MAX_DEPTH = 100


class Round(Alt):
    """What may follow between two rounds of a repeat. Its `options`, set later, hold the term itself."""

    def __init__(self, *, nullable: bool) -> None:
        super().__init__(())
        self.nullable, self.shortest, self.longest, self.plain = nullable, 0, inf, False


def solved(start: Term, known: Collection[Term] = ()) -> Term:
    """The texts of `start`, with no Round and no intersection outside `known`. Raises TooLargeError."""
    # The texts that lead from each state to each other one. BLANK is the state at the end.
    paths: dict[Term, dict[Term, Term]] = {}
    sources: dict[Term, dict[Term, None]] = {start: {}, BLANK: {}}
    if start.plain:
        return start
    todo = [start]
    for state in todo:
        if len(todo) > _MAX_STATES:
            raise TooLargeError
        checkpoint()
        paths[state] = {}
        for text, target in _steps(state):
            if target.plain or target in known:
                text, target = seq(text, target), BLANK
            if target not in sources:
                todo.append(target)
            paths[state][target] = alt([paths[state].get(target, NOTHING), text])
            sources.setdefault(target, {})[state] = None
    inner = todo[:0:-1]
    while inner:
        # The state with the fewest ways through it adds least to the result.
        gone = min(inner, key=lambda state: len(sources[state]) * len(paths[state]))
        inner.remove(gone)
        _eliminate(gone, paths, sources)
    result = seq(repeat(paths[start].get(start, NOTHING)), paths[start].get(BLANK, NOTHING))
    _check_size(result)
    return result


def _steps(state: Term) -> list[tuple[Term, Term]]:
    """Each way on from `state`: some text, and the term that is left after it."""
    match state:
        case Alt(options=options):
            return [(BLANK, option) for option in options]
        case Seq(parts=parts) if head := list(takewhile(lambda part: part.plain, parts)):
            return [(seq(*head), seq(*parts[len(head) :]))]
    steps = [(chars(ranges), way) for rest, ranges in branches(state).items() for way in _apart(rest)]
    return [*steps, (BLANK, BLANK)] if state.nullable else steps


def _apart(term: Term) -> list[Term]:
    """`term` as alternatives with no choice inside an intersection, where they would nest without end."""
    if type(term) is Alt and not term.plain:
        return [way for option in term.options for way in _apart(option)]
    if not isinstance(term, Both):
        return [term]
    if type(term.exclude) is Alt and ANYTHING in term.exclude.options:
        return []
    return [both(include, term.exclude) for include in product(*map(_apart, term.include))]


def _eliminate(
    gone: Term, paths: dict[Term, dict[Term, Term]], sources: dict[Term, dict[Term, None]]
) -> None:
    onward = paths.pop(gone)
    again = repeat(onward.pop(gone, NOTHING))
    for target in onward:
        del sources[target][gone]
    for source in sources.pop(gone):
        if source is not gone:
            checkpoint()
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
