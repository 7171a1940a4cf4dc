"""The states of one grammar, found as requests reach them and shared among those requests.

The rules:
- Every row comes from an engine. It is reused only for a state that is shown to be the same.
- States are the same if their positions are (see `language/positions.py`), or their tokens are.
- `forget` may drop any row or edge at any time; only speed depends on them.
"""

from __future__ import annotations

from codecs import utf_8_decode
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from structured_output.compiling.program import Program
from structured_output.language.positions import Bottom, LostError, Position, advance, is_alive
from structured_output.tokens.token_filter import TokenFilter
from structured_output.tokens.vocabulary import allows

if TYPE_CHECKING:
    from structured_output.step.sharing import SharedMasks

_STATE_BYTES = 700
_STACK_BYTES = 400
_EDGE_BYTES = 80

Place = tuple[Position, bytes]
"""A position, and the bytes of a character that is not yet whole."""


class State:
    __slots__ = ("next", "place", "row")

    def __init__(self, place: Place | None = None, row: bytes | None = None) -> None:
        self.place, self.row = place, row
        self.next: dict[int, State] = {}

    def known_path(self, tokens: list[int]) -> list[State]:
        """The states along `tokens`, as far as some request has gone before."""
        path, edges = [], self.next
        for token in tokens:
            if (state := edges.get(token)) is None:
                break
            path.append(state)
            edges = state.next
        return path


class Automaton:
    """With no program it has one state, whose row is the allowed ids or everything.

    One that is not shared serves a single request, and keeps no row and no edge.
    """

    def __init__(
        self,
        shared: SharedMasks,
        program: Program | None,
        token_filter: TokenFilter,
        *,
        is_shared: bool,
        follows: bool = True,
    ) -> None:
        """Unless it `follows` positions, its states have no place."""
        self.shared, self.program, self.filter = shared, program, token_filter
        self.is_shared, self.follows = is_shared, follows
        self.vocabulary = shared.vocabulary
        self.stops, self.stop_row, self.allowed_row = (
            token_filter.stops,
            token_filter.stop_row,
            token_filter.allowed_row,
        )
        self.stopped = State(row=self.stop_row)
        self.failed = State()  # It has no row and no edge, so no shortcut is taken from it.
        self.cost, self.recently_used = 0, True
        self._touched: set[State] = set()
        self.forget()

    def forget(self) -> None:
        for state in self._touched:
            state.row = None
            state.next.clear()
        self._touched = set()
        self._states: dict[Hashable, State] = {}
        self._rows: dict[Hashable, bytes] = {}
        self._distinct: dict[bytes, bytes] = {}
        self.notes: dict[Hashable, Any] = {}
        """Other results that depend only on a state, dropped along with the rows."""
        self._bottom, self._stacks = Bottom(), 0
        if self.program is None:
            self.root = State(row=self.allowed_row)
        elif self.program.root is None or not self.follows:
            self.root = State()
        else:
            self.root = State((frozenset([self._bottom.push(self.program.root)]), b""))

    def place_after(self, place: Place, token: int) -> Place | None:
        """None if positions cannot follow this token."""
        position, pending = place
        text = None if pending else self.vocabulary.texts[token]
        try:
            if text is None:
                data = pending + self.vocabulary.tokens[token]
                text, used = utf_8_decode(data, "strict", False)
                pending = data[used:]
            return (advance(position, text) if text else position), pending
        except (LostError, UnicodeDecodeError, RecursionError):
            return None

    def predict(self, state: State, token: int) -> State | bool:
        """The next state, False if the token is refused, or True if only the row can tell."""
        if not allows(self.filter.text_row, token):
            return token in self.stops
        if state.place is None or not self.is_shared or not (place := self.place_after(state.place, token)):
            return True
        if not place[0]:
            return False
        return True if place[1] or not is_alive(place[0]) else self._link(state, token, place)

    def follow(self, state: State, token: int) -> State:
        """The state after a token that the row of `state` allows."""
        if token in self.stops:
            return self.stopped
        if self.program is None:
            return state
        place = state.place and self.place_after(state.place, token)
        return self._link(state, token, place if place and place[0] else None)

    def _link(self, state: State, token: int, place: Place | None) -> State:
        if not self.is_shared:
            return State(place)
        following, cost = self._states.get(place), _EDGE_BYTES
        if following is None:
            following = State(place)
            if place is not None:
                self._states[place] = following
            cost += _STATE_BYTES + _STACK_BYTES * (self._bottom.size - self._stacks)
            self._stacks = self._bottom.size
        state.next[token] = following
        self._touched.add(state)
        self.shared.charge(self, cost)
        return following

    def row_key(self, state: State) -> Hashable:
        """Equal for states that are known to have the same row."""
        if not self.is_shared:
            return object()
        if state.place is None:
            return state
        return self.shared.horizon.view(state.place[0]), state.place[1]

    def recall(self, state: State, key: Hashable) -> bytes | None:
        row = self._rows.get(key)
        if row is not None:
            state.row = row
            self._touched.add(state)
        return row

    def remember(self, state: State, key: Hashable, row: bytes) -> bytes:
        if not self.is_shared:
            return row
        known = self._distinct.setdefault(row, row)
        # An empty row fails its request, so no shortcut may find it.
        if row != self.vocabulary.nothing:
            state.row = self._rows[key] = known
            self._touched.add(state)
        self.shared.charge(self, _STATE_BYTES + (len(row) if known is row else 0))
        return known
