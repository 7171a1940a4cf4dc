"""The one way to a row: a window of points goes to its engine, through a matcher that guards it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from copy import copy
from dataclasses import dataclass
from operator import attrgetter
from time import perf_counter, thread_time
from typing import TypeVar

from structured_output.backends.interface import DeadEndError, EngineError, Matcher
from structured_output.compiling.program import Program
from structured_output.errors import StructuredOutputError
from structured_output.stats import Stats
from structured_output.step.points import NOWHERE, SKIPPED, Point
from structured_output.step.tables import Table
from structured_output.tokens.token_filter import TokenFilter
from structured_output.tokens.vocabulary import allows, edited

T = TypeVar("T")

_MAX_SLOW_MASKS = 3
_MAX_LAG = 2048
_token_of = attrgetter("token")


class GuardedMatcher:
    """A request's engine matcher. It lags behind, and is moved only when the engine has to be asked.

    While it moves, `_at` is None. So after any exception its position is either right or known to be lost.
    """

    def __init__(
        self, program: Program, token_filter: TokenFilter, mask_seconds: float, stats: Stats
    ) -> None:
        self.program, self.filter = program, token_filter
        self._mask_seconds, self._stats = mask_seconds, stats
        self._engine: Matcher
        self._at: Point | None = None
        self._slow_masks = 0
        self.goes_alone = bool(token_filter.named_stops)
        """Whether its rows are computed apart from the batch."""

    def count_allowed(self, point: Point, tokens: list[int]) -> int:
        return self._guarded(point, lambda engine: engine.count_allowed(tokens), at_dead_end=0)

    def is_complete(self, point: Point) -> bool:
        return self._guarded(point, lambda engine: engine.is_complete(), at_dead_end=False)

    def row_alone(self, point: Point) -> bytes:
        """Raises if the engine fails even on a matcher of its own, or keeps being slow."""
        started = thread_time()
        row = self._guarded(point, self._row, at_dead_end=b"")
        if thread_time() - started > self._mask_seconds:
            self.goes_alone = True
            self._slow_masks += 1
        if self._slow_masks >= _MAX_SLOW_MASKS:
            problem = f"masks keep taking longer than the limit mask_seconds={self._mask_seconds:g}"
            raise StructuredOutputError(problem, kind="limit")
        return row

    def keep_up(self, point: Point) -> int:
        """Keeps the lag bounded, so that no step replays a long output. Says how many tokens may follow."""
        behind = self._at.depth if self._at else 0
        if point.depth - behind < _MAX_LAG:
            return _MAX_LAG - (point.depth - behind)
        while point.depth > behind + _MAX_LAG // 8:
            point = point.parent
        self._guarded(point, lambda engine: None, at_dead_end=None)
        return 1

    def copy(self) -> GuardedMatcher:
        twin = copy(self)
        if self._at is not None:
            twin._engine = self._engine.copy()
        return twin

    def release(self, lock: AbstractContextManager[object]) -> None:
        """Waits for a step under way only if there is an engine matcher to free."""
        if hasattr(self, "_engine"):
            with lock:
                self._at = None
                vars(self).pop("_engine", None)

    def _guarded(self, point: Point, use: Callable[[Matcher], T], at_dead_end: T) -> T:
        """A matcher can be broken by another that shares its lexer, so a fault gets one more try."""
        try:
            return self._use_at(point, use)
        except EngineError:
            self._at = None
        self._engine = self.program.compiled.matcher(isolated=True)
        self._at = NOWHERE
        try:
            return self._use_at(point, use)
        except DeadEndError:
            return at_dead_end  # After a draft, this must not fail the request.

    def _use_at(self, point: Point, use: Callable[[Matcher], T]) -> T:
        if missing := self._set_out_for(point):
            self._engine.consume(missing)
        result = use(self._engine)
        self._at = point
        return result

    def _set_out_for(self, point: Point) -> list[int]:
        """Rolls back what is not on the way to `point`, and gives the tokens that are then missing."""
        at, self._at = self._at, None
        if at is None:
            self._engine, at = self.program.compiled.matcher(), NOWHERE
        extra, missing = _route(at, point)
        if extra:
            self._engine.rollback(extra)
        return missing

    def _row(self, engine: Matcher) -> bytes:
        self._stats.engine_rows += 1
        masks = self.program.backend.fill([engine], [[]])
        if not engine.is_sound():
            raise engine.error()
        # A stop token that the grammar spells out, such as the end of a tool call, may complete it.
        spelled = [token for token in self.filter.named_stops if allows(masks.tobytes(), token)]
        [row] = self.filter.rows(masks)
        for token in spelled:
            probe = engine.copy()
            probe.consume([token])
            if probe.is_complete():
                row = edited(row or self.filter.nothing, [token])
        return row


@dataclass(slots=True)
class Window:
    matcher: GuardedMatcher
    table: Table
    points: list[Point]
    """Each follows the one before it by one token that the engine sees."""


def rows_together(windows: list[Window]) -> list[list[bytes]]:
    """The rows of each window, from the engines' batch calls. Each window has a matcher of its own.

    A window gets no rows if anything is amiss. `row_alone` then shows whose fault it was.
    """
    groups: defaultdict[object, list[int]] = defaultdict(list)
    for index, window in enumerate(windows):
        matcher = window.matcher
        if not matcher.goes_alone:
            groups[matcher.program.backend, matcher.filter].append(index)
    found: list[list[bytes]] = [[]] * len(windows)
    for indices in groups.values():
        try:
            for index, rows in zip(indices, _fill([windows[index] for index in indices]), strict=True):
                found[index] = rows
        except EngineError:
            continue
    return found


def single_rows(matchers: list[GuardedMatcher | None], points: list[Point]) -> list[bytes]:
    """A fast case of `rows_together`: one row for each matcher that can go with the first, or else b""."""
    found = [b""] * len(points)
    if (first := next(filter(None, matchers), None)) is None:
        return found
    backend, token_filter = first.program.backend, first.filter
    chosen = {
        index: matcher
        for index, matcher in enumerate(matchers)
        if matcher
        and matcher.filter is token_filter
        and matcher.program.backend is backend
        and not matcher.goes_alone
    }
    if chosen:
        with suppress(EngineError):
            rows = _ask([*chosen.values()], [points[index] for index in chosen], [[]] * len(chosen))
            for (index, matcher), row in zip(chosen.items(), rows, strict=True):
                if row and (row != token_filter.end_row or matcher._engine.is_sound()):
                    matcher._at, found[index] = points[index], row
    return found


def _fill(windows: list[Window]) -> list[list[bytes]]:
    drafts = [list(map(_token_of, window.points[1:])) for window in windows]
    rows = _ask([window.matcher for window in windows], [window.points[0] for window in windows], drafts)
    found, end = [], 0
    for window in windows:
        matcher, points = window.matcher, window.points
        start, end = end, end + len(points)
        own = rows[start:end]
        # A broken matcher's masks look like an end.
        if all(own) and (matcher.filter.end_row not in own or matcher._engine.is_sound()):
            matcher._at = points[0]
            found.append(own)
        else:
            found.append([])
    return found


def _ask(matchers: list[GuardedMatcher], points: list[Point], drafts: list[list[int]]) -> list[bytes]:
    """The batch calls of one engine. The caller sets `_at` again for each matcher whose rows are sound."""
    first = matchers[0]
    backend, started = first.program.backend, perf_counter()
    missing = list(map(GuardedMatcher._set_out_for, matchers, points))
    engines = [matcher._engine for matcher in matchers]
    backend.consume(engines, missing)
    rows = first.filter.rows(backend.fill(engines, drafts))
    first._stats.engine_rows += len(rows)
    if perf_counter() - started > first._mask_seconds:
        for matcher in matchers:
            matcher.goes_alone = True
    return rows


def _route(start: Point, end: Point) -> tuple[int, list[int]]:
    """How many tokens an engine must take back to get from `start` to `end`, and which it must then take."""
    if end.parent is start and end.token != SKIPPED and end.depth > start.depth:
        return 0, [end.token]
    back: list[int] = []
    forward: list[int] = []
    while start is not end and (start.depth or end.depth):
        if start.depth >= end.depth:
            point, start, tokens = start, start.parent, back
        else:
            point, end, tokens = end, end.parent, forward
        if point.token != SKIPPED and point.depth > point.parent.depth:
            tokens.append(point.token)
    # Drafts that were accepted are other points with the same tokens.
    while back and forward and back[-1] == forward[-1]:
        del back[-1], forward[-1]
    return len(back), forward[::-1]
