"""One terminal among its neighbours: the borders that it can leave, and the texts that leave each."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from math import inf
from typing import NamedTuple

from structured_output.constraints.grammars.borders.border import Border, Exit, advanced, meeting, simplest
from structured_output.constraints.grammars.borders.threads import DEAD, ThreadRunner, Threads
from structured_output.constraints.regex.behind import Behind
from structured_output.constraints.regex.char_sets import by_outcome, edge_sets, shared, united
from structured_output.constraints.regex.looks import reach_back
from structured_output.constraints.regex.nodes import Syntax, cover, is_character
from structured_output.errors import StructuredOutputError
from structured_output.language.flattening import texts_between
from structured_output.language.rules import Rule, Symbol
from structured_output.language.search import TooLargeError, is_empty
from structured_output.language.terms import (
    ANYTHING,
    BLANK,
    NOTHING,
    Repeat,
    Term,
    alt,
    both,
    repeat,
    seq,
    without_blank,
)

_MAX_STATES = 20_000


class Regex(NamedTuple):
    """A terminal as its author wrote it."""

    label: str
    syntax: Syntax
    """A term, unless an assertion in it can see past the terminal."""
    alone: Term | None
    """The texts that it matches with nothing around them, if a term can hold just those."""


class _State(NamedTuple):
    threads: Threads
    last: str
    is_start: bool = False


class _Ways(NamedTuple):
    """The texts that lead from one state to others, and those that lead from it out of the terminal."""

    onward: dict[_State, Term]
    out: dict[Exit, Term]


class Terminal:
    """It does not end before one of the characters in `greed`, if it would match with that one as well.

    `behind` is for all of the grammar's look-behinds that can see past their own terminal.
    """

    def __init__(self, regex: Regex, greed: Term, behind: Behind) -> None:
        self._regex, self._greed, self._behind = regex, greed, behind
        self.cover = cover(regex.syntax)
        self.is_plain = isinstance(regex.syntax, Term)
        # With no text of its own, an assertion passes the border on, together with its own condition.
        self._is_see_through = self.cover.nullable and not self.is_plain
        self._looks_back = self._is_see_through or reach_back(regex.syntax) > 0
        self.needs_last = self._looks_back or max(self.cover.shortest, 1) < behind.span
        """Whether the text before it matters, to itself or to a later look-behind that can see past it."""
        self._firsts = edge_sets([self.cover])
        self._automata: dict[Border, dict[_State, _Ways]] = {}
        self._exits: dict[Border, dict[Exit, None]] = {}

    def minds(self, ahead: Term) -> bool:
        """False only if every text of the terminal meets the condition with its first character."""
        met = meeting(ahead)
        return self._is_see_through or any(shared(first, met) is not first for first in self._firsts)

    def exits(self, entry: Border) -> dict[Exit, None]:
        if entry not in self._exits:
            try:
                automaton = self._automata[entry] = self._explore(entry)
            except TooLargeError:
                raise StructuredOutputError(
                    f"unsupported grammar: there are too many ways in which {self._regex.label} "
                    "depends on the text beside it"
                ) from None
            self._exits[entry] = {exit: None for ways in automaton.values() for exit in ways.out}
        return self._exits[entry]

    def texts(self, entry: Border, wanted: Collection[Exit]) -> Symbol:
        """The texts that lead from `entry` to one of `wanted`."""
        alone = self._regex.alone
        starts_alone = entry.ahead is ANYTHING and not (self._looks_back and entry.last)
        ends_alone = all((exit in wanted) == exit.ahead.nullable for exit in self.exits(entry) if exit)
        if alone is not None and starts_alone and ends_alone:
            # Most uses of a name share this one term, and so one pass over the vocabulary.
            return alone if None in wanted or self._is_see_through else without_blank(alone)
        return _spelled(self._automata[entry], wanted)

    @cached_property
    def _runner(self) -> ThreadRunner:
        return ThreadRunner(self._regex.syntax)

    def _explore(self, entry: Border) -> dict[_State, _Ways]:
        automaton: dict[_State, _Ways] = {}
        todo = [_State(self._runner.start(*entry), entry.last, is_start=True)]
        for state in todo:
            if state not in automaton:
                if len(automaton) > _MAX_STATES:
                    raise TooLargeError
                automaton[state] = self._ways(state)
                todo += automaton[state].onward
        return automaton

    def _ways(self, state: _State) -> _Ways:
        out: dict[Exit, Term] = {}
        if state.threads.ending is not NOTHING:
            if not state.is_start:
                out[Border(state.last, self._condition(state.threads))] = BLANK
            else:
                out[Border(state.last, simplest(state.threads.ending)) if self._is_see_through else None] = (
                    BLANK
                )
        endings = self._endings(state.threads)
        for texts, ahead in endings or ():
            for last, part in self._by_last(texts, state.last):
                out[Border(last, ahead)] = alt([out.get(Border(last, ahead), NOTHING), part])
        onward = self._steps(state) if endings is None else {}
        return _Ways(
            onward, {exit: texts for exit, texts in out.items() if not exit or exit.ahead is not NOTHING}
        )

    def _steps(self, state: _State) -> dict[_State, Term]:
        def after(char: str) -> _State:
            later = self._runner.after(state.threads, char)
            last = self._behind.after(state.last, char)
            return _State(later, self._behind.forgotten(last) if later.ending is NOTHING else last)

        steps = by_outcome(self._runner.tested(state.threads) | self._behind.sets, after)
        return {target: first for target, first in steps.items() if target.threads != DEAD}

    def _condition(self, threads: Threads) -> Term:
        """What must follow for the terminal to end here."""
        if not threads.running or self._greed is NOTHING:
            return simplest(threads.ending)

        def after(char: str) -> Term:
            rest = advanced(threads.ending, char)
            longer = self._runner.after(threads, char).ending if self._greed.matches(char) else NOTHING
            return NOTHING if rest is longer else both([rest], longer)

        steps = by_outcome(self._runner.tested(threads) | edge_sets([threads.ending, self._greed]), after)
        options = [seq(first, rest) for rest, first in steps.items()]
        return simplest(alt([*options, BLANK if threads.ending.nullable else NOTHING]))

    def _endings(self, threads: Threads) -> list[tuple[Term, Term]] | None:
        """All the further texts, each with the condition that it leaves, if that is clear without a search.

        This spares a state for each character of a keyword, and for each count of a repeat.
        """
        rest = threads.only_rest
        if rest is None:
            return None
        if rest.shortest == rest.longest or all(
            shared(last, self._greed) is NOTHING for last in edge_sets([rest], -1)
        ):
            return [(without_blank(rest), ANYTHING)]
        if isinstance(rest, Repeat) and is_character(rest.item) and rest.item.plain and rest.high < inf:
            taken = shared(united(*edge_sets([rest.item])), self._greed)
            short = repeat(rest.item, max(rest.low, 1), rest.high - 1)
            full = repeat(rest.item, int(rest.high), rest.high)
            return [(short, simplest(both([], seq(taken, ANYTHING)))), (full, ANYTHING)]
        return None

    def _by_last(self, texts: Term, before: str) -> Iterator[tuple[str, Term]]:
        for last in self._behind.kinds:
            part = self._behind.leading_to(frozenset([last]), texts, before)
            if not is_empty(part):
                yield last, part


def _spelled(automaton: dict[_State, _Ways], wanted: Collection[Exit]) -> Symbol:
    """The texts that lead from the first state to one of `wanted`: a term if it is small, or else rules."""
    sources: dict[_State | None, list[_State]] = {}
    paths: dict[_State | None, dict[_State | None, Term]] = {}  # None is the end.
    for state, ways in automaton.items():
        ending = alt(texts for exit, texts in ways.out.items() if exit in wanted)
        paths[state] = dict([*ways.onward.items(), (None, ending)])
        for target, texts in paths[state].items():
            if texts is not NOTHING:
                sources.setdefault(target, []).append(state)
    live: dict[_State | None, None] = {None: None}
    todo = list(live)
    for target in todo:
        new = [state for state in sources.get(target, ()) if state not in live]
        live |= dict.fromkeys(new)
        todo += new
    paths = {
        state: {target: texts for target, texts in onward.items() if target in live and texts is not NOTHING}
        for state, onward in paths.items()
        if state in live
    }
    start = next(iter(automaton))
    with suppress(TooLargeError):
        return texts_between(start, None, paths)
    rules = {state: Rule() for state in paths}
    for source, rule in rules.items():
        rule.options = [
            (texts, rules[target]) if target else (texts,) for target, texts in paths[source].items()
        ]
    return rules[start]
