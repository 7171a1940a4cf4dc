"""A request that is past compiling.

Its `course` in the core is where it stands: see native/step/trail.h. This class has what the core leaves to
Python: how the request starts, what its reasoner and its caller say, and how it ends.

- An error fails the request and leaves it where it stood. Any other exception fails it too.
- Its own data are its tokens and its record. `replay` derives all else from them.
- Every method needs the step's lock, unless nobody else can see the state yet.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import Any, TypeVar

from structured_output._core import LONGEST, Course, Event, Outcome
from structured_output.checkpoints import checkpoint
from structured_output.compiling.program import Program
from structured_output.errors import StructuredOutputError
from structured_output.step import faults
from structured_output.step.gate import Gate, Gates
from structured_output.step.history import History
from structured_output.step.options import RequestOptions
from structured_output.step.record import Assignment, Record
from structured_output.step.services import Services

T = TypeVar("T")

SHORT_HISTORY = 64
"""So many tokens can be read again within a step."""
_MAX_ANSWER_RESERVE = 256


class RequestState:
    def __init__(
        self,
        services: Services,
        options: RequestOptions,
        tokens: History,
        record: Record,
        program: Program | None,
    ) -> None:
        self.services = services
        self.options = options
        self.tokens = tokens
        self.record = record
        self.program = program
        stops = services.vocabulary.eos | options.stop_token_ids
        named = program.named if program else frozenset()
        self.filter = services.filters.get(stops, options.allowed_token_ids, named)
        self.gates = Gates(services, options, tokens, stops)
        self.course = self._new_course()
        self.cut_early: int | None = None
        """For the lower layer, once it is used: tokens that the grammar lost when the output was cut."""
        self._is_counted = False
        self._was_interrupted = False

    def _new_course(self) -> Course:
        options, program = self.options, self.program
        budget = options.token_budget if program else None
        return Course(
            self.services.core,
            self.tokens,
            options.start,
            program and program.compiled.matcher(self.filter, has_budget=budget is not None),
            self.filter.rules,
            options.needs_answer,
            last_length=budget and options.prompt_length + min(budget, LONGEST),
            reserve=min((budget or 0) // 4, _MAX_ANSWER_RESERVE),
            thinking_budget=options.thinking_budget and min(options.thinking_budget, LONGEST),
            gap_room=options.constraint.max_whitespace if options.constraint else None,
        )

    @property
    def is_running(self) -> bool:
        return self.course.outcome is Outcome.RUNNING

    @property
    def is_finished(self) -> bool:
        return self.course.outcome is Outcome.FINISHED

    @property
    def read_until(self) -> int:
        """How many tokens a replay must read."""
        return len(self.tokens) if self.record.error or self.course.has_drifted else self.course.read

    def fork(self, tokens: History) -> RequestState:
        """An independent state at the same place. `tokens` is a copy of the request's."""
        twin = copy(self)
        twin.tokens = tokens
        twin.record = copy(self.record)
        twin.gates = self.gates.over(tokens)
        twin.course = self.course.fork(tokens)
        twin.course.is_stale = True
        return twin

    # The reasoner, and what a caller assigns

    def gate(self) -> Gate | None:
        return self.gates.gate_for(self.record.reasoner)

    def assign(self, name: str, value: Any) -> None:
        if name == "reasoner":
            self.record.reasoner = value
        elif value != getattr(self.course, name):
            setattr(self.course, name, value)
            self.record.assignments += (Assignment(self.course.read, name, value),)
        self.course.is_stale = True

    def settled(self) -> Course:
        """The course, at the phase that the reasoner and the assignments give it.

        It waits until the request is next used, since a caller may assign several things in any order.
        """
        course = self.course
        if course.is_stale and self.is_running:
            self._settle_phase()
            if course.phase is None and (last := course.reasoning_end_token_index) is not None:
                course.pass_over(max(min(last + 1, len(self.tokens)), 0))
            course.is_stale = False
        return course

    def _settle_phase(self) -> None:
        course = self.course
        has_ended = course.reasoning_ended
        gate = self.gate() if self.options.has_rows and not has_ended else None
        if self.options.thinking_budget is not None and not has_ended and not (gate and gate.markers):
            raise faults.needs_markers()
        if gate is None:
            course.set_phase(None, None, 0)
            return
        is_new = course.gate_number != gate.number
        course.gate = gate
        if is_new and (has_ended is None or course.phase is not None):
            phase = gate.phase_after(course.read)
            course.set_phase(gate, phase and gate.in_core(phase), phase.length if phase else 0)
        if has_ended is False and not (course.phase and course.phase.is_thinking):
            course.set_phase(gate, gate.in_core(gate.thinking_after(course.read)), 0)

    # Ending

    def guard(self, use: Callable[[], T], on_error: T) -> T:
        """Calls `use` under the step's lock. If that raises, the request fails."""
        with self.services.lock:
            try:
                return use()
            except BaseException as error:
                self.fail(error)
                return on_error

    def fail(self, error: BaseException, at: int | None = None) -> None:
        """A rollback to fewer than `at` tokens undoes it. An exception that is not ours is raised again."""
        ours = error if isinstance(error, StructuredOutputError) else faults.interruption(error)
        self.course.outcome = Outcome.FAILED
        if self.record.error is None:
            self.record.error = ours.with_traceback(None)
            self.record.failed_at = len(self.tokens) if at is None else at
            self.count("failed")
        if ours is not error:
            self._was_interrupted = True
            raise error

    def count(self, outcome: str) -> None:
        """Records the request's first outcome."""
        if not self._is_counted:
            self._is_counted = True
            self.services.stats.requests[self.program.backend if self.program else "none", outcome] += 1

    def conclude(self, event: Event) -> None:
        """Deals with what the course has come upon while it read tokens."""
        course = self.course
        if event is Event.REFUSED:
            self.fail(
                faults.refusal(course, self.tokens[course.read], self.filter, self.options), course.read + 1
            )
        elif event is Event.OUT_OF_BUDGET:
            raise faults.no_end()
        elif event is Event.STOPPED and self.end(course.read):
            course.advance(len(self.tokens))  # Passes over the tokens after the stop token.

    def end(self, length: int) -> bool:
        """Finishes the request, or fails it if its answer is missing or does not pass the final check."""
        error = faults.invalid_output(self.program, self.course, self.filter, self.options)
        if error is None:
            self.course.outcome = Outcome.FINISHED
            self.count("finished")
        else:
            self.course.undo_stop()
            self.fail(error, length)
        return error is None

    def finish(self, length: int) -> bool:
        """Ends the output as a stop token would, if it is complete after `length` tokens."""
        if not self.is_running:
            return self.is_finished
        if not self.settled().finish(length):
            return False
        if self.course.has_ended:
            return self.end(self.course.read)
        self.record.finished_at = length
        return self.end(length)

    # Going back

    def go_back(self, length: int) -> None:
        """Takes back all that the tokens past `length` led to."""
        read_until = min(self.read_until, length)
        self.record = record = self.record.cut_at(length)
        if self._was_interrupted:  # An engine's matcher may be anywhere.
            self._was_interrupted = False
            self.course.restart(self._new_course())
            self.replay(read_until)
            return
        course = self.course
        had_drifted = course.go_back(length)
        if record.error is not None:
            return
        course.outcome = Outcome.FINISHED if course.has_ended else Outcome.RUNNING
        if had_drifted:
            self._replay_from(course.read, length)
        elif record.finished_at is not None:
            course.outcome = Outcome.FINISHED

    def replay(self, end: int) -> None:
        """From the start, goes through the request's first `end` tokens and its record."""
        record = self.record
        error, failed_at = record.error, record.failed_at
        record.error = None
        try:
            self._replay_from(0, end)
            if self.options.token_budget is not None and self.settled().is_out_of_budget():
                raise faults.no_end()
        except StructuredOutputError as fault:
            self.fail(fault, max(self.course.read, self.options.prompt_length))
        if error is not None:
            record.error, record.failed_at = error, failed_at
            self.course.outcome = Outcome.FAILED

    def _replay_from(self, start: int, end: int) -> None:
        record, prompt_length = self.record, self.options.prompt_length
        for length, name, value in record.assignments:
            if length >= start:
                self._read_in_pieces(min(length, end) if length > prompt_length else 0)
                setattr(self.course, name, value)
                self.course.is_stale = True
        if record.finished_at is not None:
            self._read_in_pieces(record.finished_at)
            self.finish(record.finished_at)
        self._read_in_pieces(max(end, prompt_length))

    def _read_in_pieces(self, end: int) -> None:
        course, prompt_length = self.course, self.options.prompt_length
        end = min(end, len(self.tokens))
        while course.read < end and self.is_running:
            checkpoint()
            piece_end = min(course.read + SHORT_HISTORY, end)
            if course.read < prompt_length:
                self.conclude(course.read_prompt(min(piece_end, prompt_length)))
            else:
                self.conclude(self.settled().advance(piece_end))
