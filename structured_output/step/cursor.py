"""Follows tokens through one request's grammar, and gets their rows from the table or the engine."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from itertools import zip_longest

from structured_output.errors import StructuredOutputError
from structured_output.step.gap import Gap
from structured_output.step.matcher import GuardedMatcher, Window, rows_together, single_rows
from structured_output.step.points import NOWHERE, SKIPPED, Point, State
from structured_output.step.tables import SoloTable, Table
from structured_output.tokens.token_filter import TokenFilter
from structured_output.tokens.vocabulary import allows


class Ended(State):
    """After a stop token, or after a token that fails the request with `error`."""

    __slots__ = ("error",)

    def __init__(self, token_filter: TokenFilter, error: StructuredOutputError | None = None) -> None:
        super().__init__(row=token_filter.stop_row)
        self.error = error


class Cursor:
    """Without a matcher there is no grammar, and one state whose row is the allowed ids or everything."""

    def __init__(self, token_filter: TokenFilter, table: Table, matcher: GuardedMatcher | None) -> None:
        self.filter, self.table, self.matcher = token_filter, table, matcher
        self.root = State(row=token_filter.allowed_row) if matcher is None else table.root
        self.program = matcher.program if matcher else None
        self.is_solo = isinstance(table, SoloTable)
        # An engine that has read the grammar itself may validate other tokens than its masks allow.
        self._asks_ahead = self.is_solo and self.program is not None and self.program.root is not None

    def follow(self, point: Point, tokens: list[int]) -> list[Point]:
        if self._asks_ahead and tokens:
            self._ask_ahead(point, tokens)
        points = []
        for token in tokens:
            state = point.state.next.get(token)
            if state is None:
                state, token = self._find_next(point, token)
                if state is None:
                    break
            point = Point(state, point, token, point.depth + 1, point.length + 1)
            points.append(point)
        return points

    def count_allowed(self, point: Point, tokens: list[int]) -> int:
        """Quicker than `follow`, but an engine that is at one of its limits may count too few."""
        state, count = point.state, 0
        if self._asks_ahead and tokens:
            tokens = tokens[: self._ask_ahead(point, tokens)]
        for token in tokens:
            following = state.next.get(token)
            if following is None:
                if state.row and not allows(state.row, token):
                    break
                if (following := self.known_next(state, token)) is None:
                    return len(self.follow(point, tokens))
            state, count = following, count + 1
        return count

    def row(self, point: Point) -> bytes:
        return point.state.row or self._row(point.state, point) or self.filter.nothing

    def known_rows(self, state: State, draft: list[int]) -> list[bytes] | None:
        """A fast case: the rows of a chain of drafts, if the table has them all and none is empty."""
        if not (row := state.row):
            return None
        rows = [row]
        for token in draft:
            following = state.next.get(token)
            if following is None:
                return None if allows(row, token) else rows + [row] * (len(draft) + 1 - len(rows))
            state = following
            if not (row := state.row):
                return None
            rows.append(row)
        return rows

    def known_next(self, state: State, token: int) -> State | None:
        """A fast case: the state after a token of text that a known row allows."""
        row = state.row
        if row and self.program and token not in self.filter.stops and allows(row, token):
            return self.table.link(state, token)
        return None

    def answer(self, point: Point) -> bytes:
        """Without the stop token."""
        return self.filter.vocabulary.spellings.text(t for t in point.answer() if t not in self.filter.stops)

    def retrace(self, point: Point) -> Point:
        """The same way to `point`, through the states of this cursor's table."""
        way = []
        while point is not NOWHERE:
            way.append(point)
            point = point.parent
        state = self.root
        for old in reversed(way):
            if type(old.state) is Ended:
                state = old.state
            elif type(old.state) is Gap:
                state = old.state.before(self.root)
            elif old.depth > old.parent.depth:
                start = state.start if type(state) is Gap else state
                state = start.next.get(old.token) or self.table.link(start, old.token)
            point = Point(state, point, old.token, old.depth, old.length, old.phase)
        return point

    def _find_next(self, point: Point, token: int) -> tuple[State | None, int]:
        """The state after `token`, or None if it is refused, and the token that the engine gets for it."""
        state = point.state
        if state.row is None and type(state) is State and token not in self.filter.stops:
            predicted = allows(self.filter.text_row, token) and self.table.predict(state, token)
            if predicted is not True:
                return predicted or None, token
        if not allows(state.row or self._row(state, point), token) or token >= self.filter.width:
            return None, token
        if type(state) is Gap:
            state, token = state.split(token, self._row(state.start, point) or self.filter.nothing)
        if token in self.filter.stops:
            return Ended(self.filter), token
        if token == SKIPPED or self.matcher is None:
            return state, token
        return state.next.get(token) or self.table.link(state, token), token

    def _row(self, state: State, point: Point) -> bytes:
        if type(state) is Gap:
            return state.row_from(self._row(state.start, point) or self.filter.nothing)
        if state.row is None:
            self.table.recall(state)
        if state.row is None and self.matcher is not None:
            self.table.remember(state, self.matcher.row_alone(point))
        return state.row or b""

    def _ask_ahead(self, point: Point, tokens: list[int]) -> int:
        """A fast case: one validation links a solo request's drafts, which would otherwise need a row each.

        Says how many of `tokens` come before the first that the engine refuses.
        """
        state, known = point.state, 0
        while known < len(tokens) and tokens[known] in state.next:
            state, known = state.next[tokens[known]], known + 1
        if known == len(tokens) or type(state) is not State or (state.row and known == len(tokens) - 1):
            return len(tokens)
        texts = known
        while texts < len(tokens) and allows(self.filter.text_row, tokens[texts]):
            texts += 1
        if texts == known or self.matcher is None:
            return len(tokens)
        count = self.matcher.count_allowed(point, tokens[:texts])
        for token in tokens[known:count]:
            state = self.table.link(state, token)
        return len(tokens) if count == texts else count


def fetch_rows(wanted: Iterable[tuple[Cursor, list[Point]]]) -> None:
    """Has the engines' batch calls compute the rows that no table knows, so that `Cursor.row` finds them."""
    asked: set[Hashable] = set()
    queues: list[list[Window]] = []
    for cursor, points in wanted:
        if cursor.matcher is None:
            continue
        windows: list[Window] = []
        for point in points:
            state = point.state
            if state.row is not None or type(state) is not State or point.phase is not None:
                continue
            key = cursor.table.recall(state)
            if state.row is None and key not in asked:
                asked.add(key)
                if windows and point.parent is windows[-1].points[-1] and point.depth > point.parent.depth:
                    windows[-1].points.append(point)
                else:
                    windows.append(Window(cursor.matcher, cursor.table, [point]))
        queues.append(windows)

    # A matcher can be in one place at a time, so each round takes one window from each request.
    for turn in zip_longest(*queues):
        windows = list(filter(None, turn))
        for window, rows in zip(windows, rows_together(windows), strict=True):
            for point, row in zip(window.points, rows, strict=False):
                window.table.remember(point.state, row)


def fetch_solo_rows(cursors: list[Cursor], points: list[Point]) -> None:
    """A fast case of `fetch_rows`, for solo requests with one point each. It may leave some out."""
    matchers = [
        cursor.matcher if cursor.is_solo and type(point.state) is State else None
        for cursor, point in zip(cursors, points, strict=True)
    ]
    for cursor, point, row in zip(cursors, points, single_rows(matchers, points), strict=True):
        if row:
            cursor.table.remember(point.state, row)


def up_to_stop(points: list[Point]) -> list[Point]:
    """Tokens after the end are ignored."""
    while len(points) > 1 and type(points[-2].state) is Ended:
        points.pop()
    return points
