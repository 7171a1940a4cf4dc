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

from structured_output.compiling.program import Program
from structured_output.errors import StructuredOutputError
from structured_output.language.endings import endings
from structured_output.language.positions import LostError
from structured_output.language.search import TooLargeError
from structured_output.step.bounds import JUMP_MARGIN, bounds_of
from structured_output.step.cursor import Cursor, Ended
from structured_output.step.gap import Gap
from structured_output.step.options import Options
from structured_output.step.points import Point, State
from structured_output.step.tables import SharedTable
from structured_output.tokens.alike import stand_ins
from structured_output.tokens.places import Place, place_after
from structured_output.tokens.vocabulary import allows, edited, flags_of, tokens_of

T = TypeVar("T")

NO_END = "no valid end of the output was found that fits within max_tokens"
_FEW_TOKENS = 200
_RECURSIONS_IN_A_TOKEN = 4  # An estimate: a model that opens many more can overrun its budget.
_MAX_ANSWER_RESERVE = 256
_MAX_SOLO_TOKENS = 512  # Finding the place after more would stall a step.


class _Costs(NamedTuple):
    tokens: NDArray[np.int32]
    needs: NDArray[np.float32]
    """For each token, the tokens needed after it."""


class Budget:
    """A walker around the cursor. Only `quiet_until` may be asked while that is solo."""

    def __init__(self, cursor: Cursor, program: Program, options: Options) -> None:
        self._cursor, self._rules, self._start = cursor, program.root, options.start
        self._vocabulary, self._stops = cursor.filter.vocabulary, cursor.filter.stops
        self._bounds = bounds_of(program, self._vocabulary)
        self._max_tokens = options.token_budget or 0
        self._limit = options.prompt_length + self._max_tokens

    def follow(self, point: Point, tokens: list[int]) -> list[Point]:
        points: list[Point] = []
        for following in self._cursor.follow(point, tokens):
            if not self._is_far(point) and not allows(self.row(point), tokens[len(points)]):
                break
            points.append(point := following)
        return points

    def row(self, point: Point) -> bytes:
        """The cursor's own row if nothing is banned."""
        row, state, left = self._cursor.row(point), point.state, self._limit - point.length
        if self._is_far(point):
            return row
        if (place := state.place) is None:
            return edited(self._vocabulary.nothing, [t for t in self._stops if allows(row, t) and left == 1])
        # Places that no token tells apart have the same costs.
        place = state.row_key or place
        key = ("costs", place, (state.room, state.openers) if type(state) is Gap else None)
        costs = self._noted(key, lambda: self._costs(state, place, row), 8 * int(flags_of(row).sum()))
        banned = costs.tokens[costs.needs >= left]
        if not len(banned):
            return row
        return (self._vocabulary.unpack(row) & ~self._vocabulary.pack(banned)).tobytes()

    def narrows(self, point: Point) -> bool:
        return not self._is_far(point) and self.row(point) != self._cursor.row(point)

    def quiet_until(self, point: Point) -> float:
        """A length below which no way from `point` has a narrowed row."""
        if self._cursor.is_solo:
            return min(self._quiet_from_start(), self._start + _MAX_SOLO_TOKENS)
        if (place := point.state.place) is None:
            return self._limit - 1
        return self._quiet_until(min(stack.shortest for stack in place[0]), point.length)

    def check(self, point: Point) -> None:
        """Raises if no valid end fits any more. One long token may do the work of several planned ones."""
        if point.phase is not None or type(point.state) is Ended or point.length < self.quiet_until(point):
            return
        if self._spare(point.state, point.length) < 0 and self.row(point) == self._vocabulary.nothing:
            raise StructuredOutputError(NO_END, kind="limit")

    def is_spent(self, point: Point) -> bool:
        """Whether the budget is the reason for an empty row."""
        least = 1 if point.state.place is None else 0
        return self._spare(point.state, point.length) < least

    def must_answer(self, state: State, length: int) -> bool:
        """Whether the reasoning must end now. A quarter of the budget is kept for the answer's content."""
        return self._spare(state, length) <= min(self._max_tokens // 4, _MAX_ANSWER_RESERVE)

    def _is_far(self, point: Point) -> bool:
        state = point.state
        if type(state) is Ended or point.length < self.quiet_until(point):
            return True
        return state.place is not None and self._spare(state, point.length) > self._bounds.jump

    def _spare(self, state: State, length: int) -> float:
        return self._limit - length - self._need(state.place)

    def _quiet_from_start(self) -> float:
        if self._rules is None:
            return 0
        debts = self._bounds.debts
        spare = self._limit - self._start - 2 * (debts.in_term + debts.in_rules) - JUMP_MARGIN
        unfollowed = self._start + spare // (_RECURSIONS_IN_A_TOKEN * debts.each_recursion + 1)
        return max(unfollowed, self._quiet_until(self._rules.shortest, self._start))

    def _quiet_until(self, shortest: float, length: int) -> float:
        jump = self._bounds.rough_jump
        return length + (self._limit - length - 2 * shortest - jump) // (jump + 1)

    def _costs(self, state: State, place: Place, row: bytes) -> _Costs:
        tokens = like = tokens_of(row)
        if len(tokens) > _FEW_TOKENS and not place[1]:
            like = stand_ins(place[0], self._vocabulary.trie)[tokens]
        needs = np.zeros(8 * len(row), dtype=np.float32)
        asked = np.flatnonzero(np.bincount(like))
        needs[asked] = [self._need_after(state, place, token) for token in asked.tolist()]
        needs[tokens] = needs[like]
        needs[list(self._stops)] = 0
        return _Costs(tokens.astype(np.int32), needs[tokens])

    def _need_after(self, state: State, place: Place, token: int) -> float:
        vocabulary = self._vocabulary
        if token >= vocabulary.size:  # A stop token may have no text.
            return 0
        after = place_after(place, token, vocabulary)
        if type(state) is Gap and after is not None and not after[0]:
            rest = vocabulary.spellings.ids.get(vocabulary.tokens[token].lstrip())
            after = place if rest is None or token in state.openers else place_after(place, rest, vocabulary)
        return self._need(after)

    def _need(self, place: Place | None) -> float:
        """Tokens to the end, the stop token included. Just that one if the end is unknown."""
        return 1 if place is None else self._noted(place, lambda: self._search(place))

    def _search(self, place: Place) -> float:
        try:
            texts = endings(*place)
        except (TooLargeError, LostError):
            return 1
        return min((self._vocabulary.token_count(text) + 1 for text in texts), default=inf)

    def _noted(self, key: Hashable, compute: Callable[[], T], size: int = 1_000) -> T:
        table = self._cursor.table
        return table.note(key, compute, size) if isinstance(table, SharedTable) else compute()
