"""Solves terms that refer to themselves, which is what a repeat with an assertion inside becomes.

`(?:(?!ab).)*` is the X of `X = "" | (. X, less what starts with "ab")`. The terms that X can turn into are
the states of an automaton, and eliminating those states leaves an ordinary term.
"""

from __future__ import annotations

from collections.abc import Collection
from itertools import product, takewhile
from math import inf

from structured_output.constraints.regex.char_sets import by_outcome, edge_sets
from structured_output.language.flattening import MAX_STATES, texts_between
from structured_output.language.search import TooLargeError
from structured_output.language.terms import (
    ANYTHING,
    BLANK,
    NOTHING,
    Alt,
    Both,
    Seq,
    Term,
    alt,
    both,
    seq,
)


class Round(Alt):
    """What may follow between two rounds of a repeat. Its `options`, set later, hold the term itself."""

    def __init__(self, *, nullable: bool) -> None:
        super().__init__(())
        self.nullable, self.shortest, self.longest, self.plain = nullable, 0, inf, False


def solved(start: Term, known: Collection[Term] = ()) -> Term:
    """The texts of `start`, with no Round and no intersection outside `known`. Raises TooLargeError."""
    if start.plain:
        return start
    # The texts that lead from each state to each other one. BLANK is the state at the end.
    paths: dict[Term, dict[Term, Term]] = {start: {}}
    todo = [start]
    for state in todo:
        if len(todo) > MAX_STATES:
            raise TooLargeError
        for text, target in _steps(state):
            if target.plain or target in known:
                text, target = seq(text, target), BLANK
            elif target not in paths:
                paths[target] = {}
                todo.append(target)
            paths[state][target] = alt([paths[state].get(target, NOTHING), text])
    return texts_between(start, BLANK, paths)


def _steps(state: Term) -> list[tuple[Term, Term]]:
    """Each way on from `state`: some text, and the term that is left after it."""
    match state:
        case Alt(options=options):
            return [(BLANK, option) for option in options]
        case Seq(parts=parts) if head := list(takewhile(lambda part: part.plain, parts)):
            return [(seq(*head), seq(*parts[len(head) :]))]
    rests = by_outcome(edge_sets([state]), state.after)
    steps = [(first, way) for rest, first in rests.items() if rest is not NOTHING for way in _apart(rest)]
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
