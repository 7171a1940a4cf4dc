"""The cache in front of the engines: a grammar's states, their rows and the edges between them.

The rules:
- Every row comes from an engine. It is reused only for a state that is shown to be the same.
- States are the same if their places are (see `language/positions.py`), or their tokens are.
- Any row or edge may be dropped between steps; only speed depends on them.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar

from structured_output.compiling.program import Program
from structured_output.language.horizon import Horizon
from structured_output.language.positions import Bottom, is_alive
from structured_output.step.collector import hide
from structured_output.step.points import State
from structured_output.tokens.places import Place, place_after
from structured_output.tokens.vocabulary import Vocabulary

T = TypeVar("T")

_STATE_BYTES = 700
_STACK_BYTES = 400
_EDGE_BYTES = 80
_OWN_TABLE_BYTES = 16 << 20


class Table(Protocol):
    root: State

    def predict(self, state: State, token: int) -> State | bool:
        """The state after a text token, False if that is refused, or True if only the row can tell."""

    def link(self, state: State, token: int) -> State:
        """The state after a text token that is allowed."""

    def recall(self, state: State) -> Hashable:
        """Gives `state` its row if that is known. Returns a key; equal keys have equal rows."""

    def remember(self, state: State, row: bytes) -> None: ...

    def stand_at(self, state: State) -> None:
        """Told when a request has moved."""


class SoloTable:
    """For a request that shares with nobody. It keeps only what the present step has found out."""

    def __init__(self) -> None:
        self.root = State()
        self._used: list[State] = []

    def predict(self, state: State, token: int) -> bool:
        return True

    def link(self, state: State, token: int) -> State:
        following = state.next[token] = State()
        hide(following)
        self._used.append(state)
        return following

    def recall(self, state: State) -> Hashable:
        return state

    def remember(self, state: State, row: bytes) -> None:
        state.row = row
        self._used.append(state)

    def stand_at(self, state: State) -> None:
        for used in self._used:
            if used is not state:
                used.row = None
                used.next.clear()
        self._used = [state] if state in self._used else []


class SharedTable:
    """The states of one grammar, found as requests reach them. `charge` is told what they take."""

    def __init__(
        self,
        program: Program,
        vocabulary: Vocabulary,
        horizon: Horizon,
        charge: Callable[[SharedTable, int], None],
    ) -> None:
        self.program, self._vocabulary, self._horizon, self._charge = program, vocabulary, horizon, charge
        self.cost, self.was_joined = 0, True
        self.grammar_cost = 0
        """The part of `cost` that is the compiled grammar's."""
        self._used: set[State] = set()
        self.forget()

    def forget(self) -> None:
        for state in self._used:
            state.row = None
            state.next.clear()
        self._used = set()
        self._states: dict[Place | None, State] = {}
        self._rows: dict[Hashable, bytes] = {}
        self._distinct_rows: dict[bytes, bytes] = {}
        self._notes: dict[Hashable, Any] = {}
        self._bottom, self._stacks = Bottom(), 0
        rules = self.program.root
        self.root = State(None if rules is None else (frozenset([self._bottom.push(rules)]), b""))

    def predict(self, state: State, token: int) -> State | bool:
        place = state.place and place_after(state.place, token, self._vocabulary)
        if place is None:
            return True
        position, pending = place
        if not position:
            return False
        return self._link(state, token, place) if not pending and is_alive(position) else True

    def link(self, state: State, token: int) -> State:
        place = state.place and place_after(state.place, token, self._vocabulary)
        return self._link(state, token, place if place and place[0] else None)

    def _link(self, state: State, token: int, place: Place | None) -> State:
        following, cost = self._states.get(place), _EDGE_BYTES
        if following is None:
            following = State(place)
            if place is not None:
                self._states[place] = following
            cost += _STATE_BYTES + _STACK_BYTES * (self._bottom.size - self._stacks)
            self._stacks = self._bottom.size
        self._used.add(state)
        state.next[token] = following
        self._charge(self, cost)
        return following

    def recall(self, state: State) -> Hashable:
        if state.place is None:
            return state
        if state.row_key is None:
            position, pending = state.place
            state.row_key = self._horizon.view(position), pending
        if (row := self._rows.get(state.row_key)) is not None:
            self._used.add(state)
            state.row = row
        return state.row_key

    def remember(self, state: State, row: bytes) -> None:
        known = self._distinct_rows.setdefault(row, row)
        self._used.add(state)
        state.row = self._rows[self.recall(state)] = known
        self._charge(self, _STATE_BYTES + (len(row) if known is row else 0))

    def stand_at(self, state: State) -> None:
        """Another request may come to any state."""

    def note(self, key: Hashable, compute: Callable[[], T], size: int) -> T:
        """Keeps another result that depends only on a state, until the rows are dropped."""
        if key not in self._notes:
            self._notes[key] = compute()
            self._charge(self, size)
        noted: T = self._notes[key]
        return noted


class OwnTable(SharedTable):
    """For a request that must know its place, yet cannot share. Nobody else uses it, so it needs no lock."""

    def __init__(self, program: Program, vocabulary: Vocabulary, horizon: Horizon) -> None:
        super().__init__(program, vocabulary, horizon, _add_cost)

    def stand_at(self, state: State) -> None:
        if self.cost > _OWN_TABLE_BYTES:
            self.cost = 0
            self.forget()


def _add_cost(table: SharedTable, size: int) -> None:
    table.cost += size
