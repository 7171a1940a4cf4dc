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

from structured_output.automaton import Place, State
from structured_output.gap import Gap
from structured_output.grammar import Grammar
from structured_output.language.endings import ending, sequence_text
from structured_output.language.positions import LostError
from structured_output.language.rules import Symbol, reachable
from structured_output.language.search import TooLargeError
from structured_output.vocabulary import allows, tokens_of

T = TypeVar("T")

_MAX_TRIED = 3_000
_WORD_MARGIN = 3
_JUMP_MARGIN = 32
_MAX_ANSWER_RESERVE = 256


class _Costs(NamedTuple):
    tokens: NDArray[np.intp]
    needs: NDArray[np.float32]
    """For each token, the tokens needed after it."""
    is_all: bool
    """False if plain words were left out, since there were too many to try."""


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
        program = self._automaton.program
        return self._plain_until(program.root.shortest, length) if program and program.root else 0

    def plain_until(self, state: State, length: int) -> float:
        """A length below which no path from `state` can have a narrowed row."""
        if state.place is None:
            return self.limit - 1
        return self._plain_until(min(stack.shortest for stack in state.place[0]), length)

    def _plain_until(self, shortest: float, length: int) -> float:
        jump = self._noted("rough jump", lambda: self._jump(lambda option: sum(s.shortest for s in option)))
        return length + (self.limit - length - 2 * shortest - jump) // (jump + 1)

    def problem(self, state: State, length: int) -> str:
        """Why no valid end fits any more; empty if one may."""
        if length < self.plain_until(state, length) or self._need(state.place) <= self.limit - length:
            return ""
        return "no valid end of the output fits within max_tokens"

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
        costs = self._noted(key, lambda: self._costs(state, place, row), 12 * _MAX_TRIED)
        fits = costs.needs < left
        if costs.is_all or left > need + _WORD_MARGIN:
            if fits.all():
                return row
            return (self._vocabulary.unpack(row) & ~self._vocabulary.pack(costs.tokens[~fits])).tobytes()
        return self._vocabulary.pack(costs.tokens[fits]).tobytes()

    def note_step(self, state: State, row: bytes, length: int) -> None:
        """Records whether a token that was taken at `state` had fewer rivals than it would have had."""
        self.has_steered = self.has_steered or self.narrow(state, row, length) is not row

    def _costs(self, state: State, place: Place, row: bytes) -> _Costs:
        tokens = tokens_of(row)
        is_all = len(tokens) <= _MAX_TRIED
        if not is_all:
            planned = [token for token in (self._plan(place) or [])[:1] if allows(row, token)]
            tokens = np.union1d(tokens[~self._vocabulary.is_word[tokens]], np.array(planned, dtype=np.intp))
        needs = [self._need_after(state, place, token) for token in tokens.tolist()]
        return _Costs(tokens, np.array(needs, dtype=np.float32), is_all)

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
        plan = [] if place is None else self._plan(place)
        return inf if plan is None else len(plan) + 1

    def _plan(self, place: Place) -> list[int] | None:
        def search() -> list[int] | None:
            try:
                text = ending(*place)
            except (TooLargeError, LostError):
                return []
            return None if text is None else self._vocabulary.spellings.spell(text)

        return self._noted(place, search)

    def _jump(self, size: Callable[[tuple[Symbol, ...]], float]) -> float:
        """A bound on how much one token can add to what is needed: it may enter a rule and one inside it."""
        program = self._automaton.program
        rules = reachable(program.root) if program and program.root else {}
        return 2 * max((size(option) for rule in rules for option in rule.options), default=0) + _JUMP_MARGIN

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
