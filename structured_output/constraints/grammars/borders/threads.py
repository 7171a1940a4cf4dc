"""Runs a regex one character at a time, on all of its ways at once.

Each way is a thread. A look-ahead does not run ahead: it becomes a condition that the thread carries along,
and what is left of that condition when the regex ends is for the next terminals to meet.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from math import inf
from typing import NamedTuple

from structured_output.constraints.grammars.borders.border import advanced
from structured_output.constraints.regex import nodes
from structured_output.constraints.regex.behind import Behind
from structured_output.constraints.regex.char_sets import edge_sets
from structured_output.constraints.regex.looks import reach_back
from structured_output.constraints.regex.nodes import Syntax
from structured_output.constraints.regex.patterns import resolve
from structured_output.language.search import TooLargeError
from structured_output.language.terms import ANYTHING, BLANK, NOTHING, Term, alt, both, literal

_MAX_PLACES = 20_000
_MAX_THREADS = 2_000


@dataclass(eq=False)
class _Place:
    """A term to read or an assertion to pass, and the places that may come next: none, at the end."""

    step: Syntax
    onward: list[_Place] = field(default_factory=list)


class _Thread(NamedTuple):
    place: _Place
    rest: Term
    """What is left of the place's term."""
    ahead: Term


class Threads(NamedTuple):
    running: frozenset[_Thread]
    ending: Term
    """The regex may end here if the text after it matches this."""
    last: str = ""
    """As much of the kind of the text so far as can matter to the threads that are running."""

    @property
    def only_rest(self) -> Term | None:
        """All that is left of the regex, if that is a plain matter of matching one term."""
        if len(self.running) == 1:
            [(place, rest, ahead)] = self.running
            if (
                ahead is ANYTHING
                and not place.onward
                and self.ending is (ANYTHING if rest.nullable else NOTHING)
            ):
                return rest
        return None


DEAD = Threads(frozenset(), NOTHING)


class ThreadRunner:
    """Raises TooLargeError if the regex or its threads are too many."""

    def __init__(self, syntax: Syntax) -> None:
        self._places = 0
        self._first = self._place(syntax, [])
        self._behind = Behind([syntax])
        self._conditions: dict[tuple[int, str], Term] = {}

    def start(self, last: str, ahead: Term) -> Threads:
        own_last = self._behind.after("", last)
        return self._closed(self._entered(self._first, own_last, ahead), own_last)

    def after(self, threads: Threads, char: str) -> Threads:
        moved = (
            _Thread(place, rest.after(char), advanced(ahead, char)) for place, rest, ahead in threads.running
        )
        return self._closed(moved, self._behind.after(threads.last, char))

    def tested(self, threads: Threads) -> frozenset[Term]:
        """The sets that decide what the next character does."""
        terms = [term for thread in threads.running for term in (thread.rest, thread.ahead)]
        return edge_sets(terms) | self._behind.sets

    def _place(self, node: Syntax, onward: list[_Place]) -> _Place:
        self._places += 1
        if self._places > _MAX_PLACES:
            raise TooLargeError
        match node:
            case nodes.Concat(parts):
                for part in reversed(parts):
                    onward = [self._place(part, onward)]
                return onward[0]
            case nodes.Union(options):
                return _Place(BLANK, [self._place(option, onward) for option in options])
            case nodes.Quantified(body, low, high):
                first = done = _Place(BLANK, onward)
                if high == inf:
                    first = _Place(BLANK)
                    first.onward = [self._place(body, [first]), done]
                for _ in range(0 if high == inf else int(high) - low):
                    first = _Place(BLANK, [self._place(body, [first]), done])
                for _ in range(low):
                    first = self._place(body, [first])
                return first
        return _Place(node, onward)

    def _closed(self, threads: Iterable[_Thread], last: str) -> Threads:
        """`threads`, and all that they lead to without a character."""
        seen: set[_Thread] = set()
        endings = []
        todo = list(threads)
        while todo:
            place, rest, ahead = thread = todo.pop()
            if thread in seen or rest is NOTHING or ahead is NOTHING:
                continue
            seen.add(thread)
            if len(seen) > _MAX_THREADS:
                raise TooLargeError
            if rest.nullable and not place.onward:
                endings.append(ahead)
            elif rest.nullable:
                todo += [each for later in place.onward for each in self._entered(later, last, ahead)]
        running = frozenset(thread for thread in seen if thread.rest is not BLANK)
        ending = ANYTHING if ANYTHING in endings else alt(endings)
        return Threads(running, ending, self._behind.forgotten(last) if running else "")

    def _entered(self, place: _Place, last: str, ahead: Term) -> list[_Thread]:
        match place.step:
            case Term() as term:
                return [_Thread(place, term, ahead)]
            case nodes.Anchor(at_start=True):
                ahead = NOTHING if last else ahead
            case nodes.Anchor():
                ahead = BLANK if ahead.nullable else NOTHING
            case nodes.Preceded(texts, negated):
                ahead = NOTHING if texts.matches(last) == negated else ahead
            case nodes.Lookahead(body, negated):
                starts = self._starts(body, last if reach_back(body) else "")
                ahead = both([ahead], starts) if negated else both([ahead, starts])
        return [_Thread(place, BLANK, ahead)]

    def _starts(self, body: Syntax, last: str) -> Term:
        """The texts that start with a match of `body`, when `last` stands before them."""
        key = id(body), last
        if key not in self._conditions:
            texts, inexact = resolve(nodes.Concat([literal(last), body, ANYTHING]))
            if inexact:
                raise TooLargeError
            self._conditions[key] = reduce(Term.after, last, texts)
        return self._conditions[key]
