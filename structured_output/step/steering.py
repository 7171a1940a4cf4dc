"""Narrows rows so that the output can still end within its token budget.

A token is banned when the shortest ending after it no longer fits. Two bounds keep that search off
the ordinary step: a rough one in characters, then a closer one in tokens.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from math import inf
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from structured_output.language.debts import Debts, debts_of
from structured_output.language.endings import endings, sequence_text
from structured_output.language.members import Members
from structured_output.language.positions import LostError
from structured_output.language.rules import Symbol, reachable
from structured_output.language.search import TooLargeError
from structured_output.step.automaton import Place, State
from structured_output.step.destinations import destinations
from structured_output.step.gap import Gap
from structured_output.step.grammar import Grammar
from structured_output.tokens.vocabulary import allows, flags_of, tokens_of

T = TypeVar("T")

_FEW_TOKENS = 200
_JUMP_MARGIN = 32
_RECURSIONS_IN_A_TOKEN = 4  # An estimate: a model that opens many more can overrun its budget.
_MAX_ANSWER_RESERVE = 256
_NO_END = "no valid end of the output was found that fits within max_tokens"


class _Costs(NamedTuple):
    tokens: NDArray[np.int32]
    needs: NDArray[np.float32]
    """For each token, the tokens needed after it."""


class Steering:
    def __init__(self, grammar: Grammar, limit: int) -> None:
        """`limit` is the most tokens that the request may have, with its prompt."""
        self._automaton, self._vocabulary, self.limit = grammar.automaton, grammar.automaton.vocabulary, limit
        self.has_steered = False

    def attach(self, grammar: Grammar) -> None:
        """Needed before any call that takes a state. Until then the request need not follow positions."""
        grammar.leave_solo()
        self._automaton = grammar.automaton

    def plain_from_start(self, length: int) -> float:
        """`plain_until` for a request that has not begun, and need not follow positions until then."""
        program = self._automaton.program
        if program is None or program.root is None:
            return 0
        debts = self._debts()
        spare = self.limit - length - 2 * (debts.in_term + debts.in_rules) - _JUMP_MARGIN
        unfollowed = length + spare // (_RECURSIONS_IN_A_TOKEN * debts.each_recursion + 1)
        return max(unfollowed, self._plain_until(program.root.shortest, length))

    def plain_until(self, state: State, length: int) -> float:
        """A length below which no path from `state` can have a narrowed row."""
        if state.place is None:
            return self.limit - 1
        return self._plain_until(min(stack.shortest for stack in state.place[0]), length)

    def _plain_until(self, shortest: float, length: int) -> float:
        jump = self._noted("rough jump", lambda: self._jump(lambda option: sum(s.shortest for s in option)))
        return length + (self.limit - length - 2 * shortest - jump) // (jump + 1)

    def problem(self, grammar: Grammar, length: int) -> str:
        """Why no valid end fits any more; empty if one may."""
        state = grammar.states[-1]
        if length < self.plain_until(state, length) or self._need(state.place) <= self.limit - length:
            return ""
        # One long token may do the work of several in the planned ending.
        row = self.narrow(state, grammar.row(state, ()), length)
        return _NO_END if row == self._vocabulary.nothing else ""

    def dead_end(self, state: State, length: int) -> str:
        """The reason for an empty row, if it is the budget."""
        spare = self.limit - length - self._need(state.place)
        return _NO_END if spare < (state.place is None) else ""

    def must_answer(self, state: State, length: int, max_tokens: int) -> bool:
        """Whether the reasoning must end now. A quarter of the budget is kept for the answer's content."""
        reserve = min(max_tokens // 4, _MAX_ANSWER_RESERVE)
        return self.limit - length <= self._need(state.place) + reserve

    def narrow(self, state: State, row: bytes, length: int) -> bytes:
        """`row` itself if nothing is banned."""
        place, left = state.place, self.limit - length
        if state in (self._automaton.stopped, self._automaton.failed) or length < self.plain_until(
            state, length
        ):
            return row
        if place is None:
            stops = [token for token in self._automaton.stops if allows(row, token) and left == 1]
            return self._vocabulary.pack(stops).tobytes()
        need = self._need(place)
        if left > need + self._noted("jump", lambda: self._jump(self._option_tokens)):
            return row
        key = ("costs", place, state.key(self._vocabulary) if type(state) is Gap else None)
        costs = self._noted(key, lambda: self._costs(state, place, row), 8 * int(flags_of(row).sum()))
        banned = costs.tokens[costs.needs >= left]
        return (
            (self._vocabulary.unpack(row) & ~self._vocabulary.pack(banned)).tobytes() if len(banned) else row
        )

    def note_step(self, state: State, row: bytes, length: int) -> None:
        """Records whether a token that was taken at `state` had fewer rivals than it would have had."""
        self.has_steered = self.has_steered or self.narrow(state, row, length) is not row

    def _costs(self, state: State, place: Place, row: bytes) -> _Costs:
        tokens, offsets = tokens_of(row), self._vocabulary.code_points[1]
        needs = np.full(len(tokens), np.nan, dtype=np.float32)
        if len(tokens) > _FEW_TOKENS and not place[1]:
            is_text = (offsets[tokens] < offsets[tokens + 1]) & ~np.isin(tokens, list(self._automaton.stops))
            positions, reached = destinations(place[0], tokens[is_text], self._vocabulary)
            each = np.full(len(positions), np.nan, dtype=np.float32)
            for number in np.flatnonzero(np.bincount(reached)).tolist():
                if position := positions[number]:
                    each[number] = self._need((position, b""))
            needs[is_text] = each[reached]
        rest = np.isnan(needs)
        needs[rest] = [self._need_after(state, place, token) for token in tokens[rest].tolist()]
        return _Costs(tokens.astype(np.int32), needs)

    def _need_after(self, state: State, place: Place, token: int) -> float:
        if token in self._automaton.stops:
            return 0
        after = self._automaton.place_after(place, token)
        if type(state) is Gap and after is not None and not after[0]:
            rest = self._vocabulary.spellings.ids.get(self._vocabulary.tokens[token].lstrip())
            after = (
                place if rest is None or token in state.openers else self._automaton.place_after(place, rest)
            )
        return self._need(after)

    def _need(self, place: Place | None) -> float:
        """Tokens to the end, the stop token included. Just that one if the end is unknown."""
        return 1 if place is None else self._noted(place, lambda: self._search(place))

    def _search(self, place: Place) -> float:
        try:
            texts = endings(*place)
        except (TooLargeError, LostError):
            return 1
        return min((len(self._vocabulary.spellings.spell(text)) + 1 for text in texts), default=inf)

    def _jump(self, size: Callable[[tuple[Symbol, ...]], float]) -> float:
        """A bound on how much one token can add to what is needed: it may enter a rule and one inside it."""
        program = self._automaton.program
        rules = reachable(program.root) if program and program.root else {}
        options = [option for rule in rules for option in rule.options]
        layouts = [symbol.layout for option in options for symbol in option if isinstance(symbol, Members)]
        options += [key.symbols for layout in layouts for key in layout.keys]
        largest = max(map(size, options), default=0)
        return 2 * largest + max(_JUMP_MARGIN, self._debts().in_term)

    def _debts(self) -> Debts:
        program = self._automaton.program
        return self._noted(
            "debts", lambda: debts_of(program.root) if program and program.root else Debts(0, 0, 0)
        )

    def _option_tokens(self, option: tuple[Symbol, ...]) -> float:
        try:
            return len(self._vocabulary.spellings.spell((sequence_text(option) or "").encode()))
        except (TooLargeError, RecursionError):
            return sum(symbol.shortest for symbol in option)

    def _noted(self, key: Hashable, compute: Callable[[], T], size: int = 1_000) -> T:
        notes = self._automaton.notes
        if key in notes:
            return notes[key]  # type: ignore[no-any-return]
        value = notes[key] = compute()
        if self._automaton.is_shared:
            self._automaton.shared.charge(self._automaton, size)
        return value
