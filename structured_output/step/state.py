"""The state of a request that is past compiling. Only the methods of `RequestState` change it.

The rules:
- The request stands at one immutable point. Walking from it changes nothing; `_move_to` takes it further.
- An error fails the request and leaves it where it stood. So does any other exception during a change.
- Its own data are its tokens and its record. All else is derived from them, and `replay` derives it again.
- Every method needs the step's lock, unless the request shares no table and nobody else can see it yet.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from math import inf
from typing import Any, TypeVar

from structured_output.errors import StructuredOutputError
from structured_output.pacing import checkpoint
from structured_output.step import faults
from structured_output.step.budget import Budget
from structured_output.step.collector import hide
from structured_output.step.cursor import Cursor, Ended, up_to_stop
from structured_output.step.gate import Gate, Gates
from structured_output.step.marks import Marks
from structured_output.step.options import Options
from structured_output.step.points import NOWHERE, SKIPPED, Point, Walker
from structured_output.step.reasoning import Reasoning, needs_markers
from structured_output.step.record import Assignment, Record
from structured_output.step.services import Services

T = TypeVar("T")

SHORT_HISTORY = 64
"""So many tokens can be read again within a step."""


class RequestState:
    def __init__(
        self, services: Services, options: Options, tokens: list[int], record: Record, cursor: Cursor
    ) -> None:
        self.services, self.options, self.tokens, self.record = services, options, tokens, record
        self.point = NOWHERE.then(cursor.root, options.start)
        self.marks = Marks()
        self.gates = Gates(services.vocabulary.tokenizer, options, tokens)
        self.plain_until: float = 0
        """Below this many tokens, drafts included, the cursor alone decides and nothing needs attention."""
        self.reasoner_cls: Any = None
        """The manager's, when `plain_until` was set."""
        self._reasoning: Reasoning | None = None
        self._follows_tokens = True
        """False once the way to `point` is not simply that of the request's tokens."""
        self._is_counted = False
        self._use(cursor)

    @property
    def is_finished(self) -> bool:
        return self.record.error is None and type(self.point.state) is Ended

    @property
    def is_running(self) -> bool:
        return self.record.error is None and type(self.point.state) is not Ended

    @property
    def read_until(self) -> int:
        """How many tokens a replay must read."""
        return self.point.length if self._follows_tokens and not self.record.error else len(self.tokens)

    def gate(self) -> Gate | None:
        return self.gates.gate_for(self.record.reasoner, self.services.reasoner_cls)

    def guard(self, use: Callable[[], T], on_error: T) -> T:
        """Calls `use` under the step's lock. If that raises, the request fails."""
        with self.services.lock:
            try:
                result = use()
            except BaseException as error:
                self.fail(error)
                result = on_error
            self.services.sharing.trim()
            return result

    def fail(self, error: BaseException, at: int | None = None) -> None:
        """A rollback to fewer than `at` tokens undoes it. An exception that is not ours is raised again."""
        ours = error if isinstance(error, StructuredOutputError) else faults.interruption(error)
        if self.record.error is None:
            self.record.error = ours.with_traceback(None)
            self.record.failed_at = len(self.tokens) if at is None else at
            self.count("failed")
        self.plain_until = 0
        if ours is not error:
            self._follows_tokens = False
            raise error

    def count(self, outcome: str) -> None:
        """Records the request's first outcome."""
        if not self._is_counted:
            self._is_counted, program = True, self.cursor.program
            self.services.stats.requests[program.backend.name if program else "none", outcome] += 1

    def assign(self, name: str, value: Any) -> None:
        if name == "reasoner":
            self.record.reasoner = value
        elif value != getattr(self.marks, name):
            self.record.assignments += (Assignment(self.point.length, name, value),)
            self.marks = self.marks.assigned(self.record.assignments[-1:])
        self.plain_until = 0

    # Walking, which changes nothing that a caller can see

    def start_walk(self, drafts: int) -> tuple[Walker, Point]:
        """The walker for so many tokens more, and the point to start from."""
        reach = len(self.tokens) + drafts
        if reach < self.plain_until and self.reasoner_cls is self.services.reasoner_cls:
            return self.cursor, self.point
        try:
            walker = self._walker(reach)
        except BaseException as error:
            self.fail(error)
            walker = self.cursor
        return walker, self.root()

    def count_allowed(self, tokens: list[int]) -> int:
        try:
            if (
                len(self.tokens) + len(tokens) < self.plain_until
                and self.reasoner_cls is self.services.reasoner_cls
            ):
                return self.cursor.count_allowed(self.point, tokens)
            walker, root = self.start_walk(len(tokens))
            return len(walker.follow(root, tokens))
        except StructuredOutputError as error:
            self.fail(error)
            return 0

    def root(self) -> Point:
        """Rows count every token that is appended, whether or not `advance` has read it."""
        point, length = self.point, len(self.tokens)
        if self.record.error is not None:
            return point.then(Ended(self.cursor.filter), length)
        return point if point.length == length else point.counted_as(length, point.phase)

    def _walker(self, reach: int) -> Walker:
        """Looks after the reasoning, the budget and the matcher, for a walk up to the length `reach`."""
        if reach < self.plain_until and self.reasoner_cls is self.services.reasoner_cls:
            return self.cursor
        self.plain_until, self.reasoner_cls = 0, self.services.reasoner_cls
        if not self.is_running:
            return self.cursor
        self._update_phase()
        is_reasoning = self.point.phase is not None
        if self.budget is not None and (is_reasoning or reach >= self.budget.quiet_until(self.point)):
            self._join_table()
        if self._reasoning is not None and is_reasoning:
            return self._reasoning
        until = inf if self.budget is None else self.budget.quiet_until(self.point)
        lag_room = inf if self.cursor.matcher is None else self.cursor.matcher.keep_up(self.point)
        if self.budget is not None and reach >= until:
            return self.budget
        if self._reasoning is None or self.marks.reasoning_ended:
            self.plain_until = min(until, reach + lag_room)
        return self.cursor

    def _update_phase(self) -> None:
        """Makes the point agree with the reasoner and the marks, which a caller may just have assigned."""
        has_ended, last_index = self.marks
        point, phase = self.point, None
        if self.options.has_rows and not has_ended and (gate := self.gate()) is not None:
            phase = point.phase
            if self._reasoning is None or self._reasoning.gate is not gate:
                self._follows_tokens &= self._reasoning is None and point.length == self.options.prompt_length
                self._reasoning = Reasoning(gate, self.options, self.cursor, self.budget)
                phase = gate.phase_after(point.length) if has_ended is None or point.phase else None
            if has_ended is False and not (phase and phase.thinking):
                phase = gate.thinking_after(point.length)
        elif self.options.thinking_budget is not None and not has_ended:
            raise needs_markers()
        length = point.length
        if phase is None and last_index is not None:
            length = max(length, min(last_index + 1, len(self.tokens)))
        if phase != point.phase or length != point.length:
            self.point = point.then(point.state, length, phase)

    def _join_table(self) -> None:
        """Stops going solo, for a request that has company now or needs to know its place."""
        cursor = self.cursor
        if cursor.is_solo and cursor.program is not None:
            table = self.services.sharing.join(cursor.program, cursor.filter)
            self._use(Cursor(cursor.filter, table, cursor.matcher))
            self.point = self.cursor.retrace(self.point).kept()

    def _use(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.budget: Budget | None = None
        if cursor.program is not None and self.options.token_budget is not None:
            self.budget = Budget(cursor, cursor.program, self.options)
        if self._reasoning is not None and (gate := self.gate()) is not None:
            self._reasoning = Reasoning(gate, self.options, cursor, self.budget)

    # Moving forward

    def advance(self) -> bool:
        """Reads the tokens that were appended since the last call."""
        point, tokens = self.point, self.tokens
        if len(tokens) < self.plain_until and self.reasoner_cls is self.services.reasoner_cls:
            # A fast case: the table knows that the tokens are allowed.
            has_news = self.cursor.is_solo
            for token in tokens[point.length :]:
                state = point.state.next.get(token)
                if state is None:
                    state, has_news = self.cursor.known_next(point.state, token), True
                    if state is None:
                        break
                point = Point(state, point, token, point.depth + 1, point.length + 1)
                hide(point)
            else:
                self.point = point
                if has_news:
                    self.cursor.table.stand_at(point.state)
                    self.services.sharing.trim()
                return True
        try:
            self._read(len(tokens))
        except BaseException as error:
            self.fail(error)
        self.services.sharing.trim()
        return self.record.error is None

    def read_reasoning(self) -> bool:
        """Reads new tokens only as far as the reasoning goes, and says whether the answer has begun."""
        self._walker(len(self.tokens))
        if not self.is_running or self._reasoning is None:
            return True
        points, end = self._reasoning.follow_reasoning(self.point, self.tokens[self.point.length :])
        self._note_steering(points)
        self._move_to(end)
        if end.phase is not None and end.length < len(self.tokens):
            self._refuse_next_token()
        return self.is_running and end.phase is None

    def accept(self, tokens: list[int]) -> bool:
        """Gives the grammar all of `tokens` or none, whether or not they were appended."""
        start = self.point
        if self.is_running and tokens:
            points = up_to_stop(self.cursor.follow(start, tokens))
            if not points or (len(points) < len(tokens) and type(points[-1].state) is not Ended):
                return False
            self._follows_tokens = False
            self._move_to(points[-1].counted_as(start.length, start.phase))
        return self.record.error is None

    def finish(self, length: int) -> bool:
        """Ends the output as a stop token would, if it is complete after `length` tokens."""
        walker = self._walker(length)
        if not self.is_running:
            return self.is_finished
        unread = self.tokens[self.point.length : length] if self._follows_tokens else []
        points = up_to_stop(walker.follow(self.point, unread))
        point: Point | None = points[-1] if points else self.point
        if point and type(point.state) is Ended:
            return self.advance()
        if point and point.phase is not None and self._reasoning and self.options.needs_answer:
            point = self._reasoning.skip(point)
        matcher = self.cursor.matcher
        if point is None or len(points) < len(unread) or (matcher and not matcher.is_complete(point)):
            return False
        self.record.finished_at = length
        self._move_to(Point(Ended(self.cursor.filter), point, SKIPPED, point.depth + 1, point.length))
        return self.is_finished

    def _read(self, end: int) -> None:
        walker = self._walker(end)
        if self.is_running:
            points = up_to_stop(walker.follow(self.point, self.tokens[self.point.length : end]))
            if walker is not self.cursor:
                self._note_steering(points)
            self._move_to(points[-1] if points else self.point)
        if self.record.error is not None:
            return
        if self.point.length >= end:
            if self.budget is not None and walker is not self.cursor:
                self.budget.check(self.point)
        elif self.is_finished:
            self.point = self.point.then(self.point.state, end)
        else:
            self._refuse_next_token()

    def _refuse_next_token(self) -> None:
        point = self.point
        self.fail(
            faults.refusal(self.cursor, point, self.tokens[point.length], self.options), point.length + 1
        )

    def _move_to(self, point: Point) -> None:
        if type(point.state) is Ended:
            error = point.state.error or faults.invalid_output(self.cursor, point)
            if error is None:
                self.count("finished")
            else:
                self.fail(error, point.length)
                point = point.parent if point.length > point.parent.length else self.point
        if self._reasoning is not None and not self.marks.reasoning_ended:
            self.marks = self.marks.after_move(self.point, point)
        self.point = point.kept()
        self.cursor.table.stand_at(point.state)

    def _note_steering(self, points: list[Point]) -> None:
        steerer = self._reasoning or self.budget
        if self.budget is not None and steerer is not None and self.record.steered_at is None:
            steered = (point.length for point in points if steerer.narrows(point.before_token()))
            self.record.steered_at = next(steered, None)

    # Going back, and starting over

    def take_back(self, count: int) -> None:
        """Takes back so many tokens of the answer from the grammar alone."""
        if count and self.record.error is None:
            point = self.point
            while point.depth > self.point.depth - count:
                point = point.parent
            self._follows_tokens, self.plain_until, self.record.finished_at = False, 0, None
            self.point = point.counted_as(self.point.length, self.point.phase)

    def cut_at(self, length: int) -> None:
        """Takes back all tokens past `length`, and all that they led to."""
        record, read_until = self.record.cut_at(length), min(self.read_until, length)
        needs_replay = not self._follows_tokens or record.assignments != self.record.assignments
        self.record, self.plain_until = record, 0
        del self.tokens[length:]
        if needs_replay and record.error is None:
            self.replay(read_until)
        elif self.point.length > length or record.finished_at is None:
            self.point = self.point.back_at(length, keeps_end=record.finished_at is not None)
            if self.point.phase is not None:
                self.marks = Marks().assigned(record.assignments)
                if length > self.options.prompt_length and not self.marks.reasoning_ended:
                    self.marks = self.marks.after_move(self.point, self.point)

    def replay(self, end: int) -> None:
        """Starts over, and goes through the request's first `end` tokens and its record."""
        record, prompt_length = self.record, self.options.prompt_length
        self._reasoning, self._follows_tokens, self.plain_until, self.marks = None, True, 0, Marks()
        self.point = NOWHERE.then(self.cursor.root, self.options.start)
        error, failed_at, record.error = record.error, record.failed_at, None
        try:
            for each in record.assignments:
                self._read_in_pieces(min(each.length, end) if each.length > prompt_length else 0)
                self.marks, self.plain_until = self.marks.assigned([each]), 0
            if record.finished_at is not None:
                self._read_in_pieces(record.finished_at)
                self.finish(record.finished_at)
            self._read_in_pieces(max(end, prompt_length))
            if self.budget is not None and self._walker(self.point.length) is not self.cursor:
                self.budget.check(self.point)
        except StructuredOutputError as fault:
            self.fail(fault, max(self.point.length, prompt_length))
        if error is not None:
            record.error, record.failed_at, self.plain_until = error, failed_at, 0

    def _read_in_pieces(self, end: int) -> None:
        while self.point.length < end and self.record.error is None:
            checkpoint()
            piece_end = min(self.point.length + SHORT_HISTORY, end)
            if self.point.length >= self.options.prompt_length:
                self._read(piece_end)
                continue
            piece_end = min(piece_end, self.options.prompt_length)
            points = self.cursor.follow(self.point, self.tokens[self.point.length : piece_end])
            self._move_to(points[-1] if points else self.point)
            if self.point.length < piece_end and self.record.error is None:
                self._refuse_next_token()

    def fork(self, tokens: list[int]) -> RequestState:
        """An independent state at the same point. `tokens` is a copy of the request's."""
        if self.services.sharing.is_on and self.point.depth <= SHORT_HISTORY:
            self._join_table()
        twin, cursor = copy(self), self.cursor
        twin.tokens, twin.record, twin.gates = tokens, copy(self.record), self.gates.over(tokens)
        twin._use(Cursor(cursor.filter, cursor.table, cursor.matcher and cursor.matcher.copy()))
        return twin
