"""The state of a request that is past compiling.

The rules:
- One walker stands where the request does: its matcher, or the guide around it while reasoning, a gap or a
  budget has a say. `rows` is the one route to a row, and `advance` the one to an accept.
- An error fails the request and leaves it where it stood. Any other exception fails it too.
- Its own data are its tokens and its record. All else is derived from them, and `replay` derives it again.
- Every method needs the step's lock, unless nobody else can see the state yet.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from math import inf
from typing import Any, TypeVar

from structured_output.backends.free import FreeMatcher
from structured_output.backends.matcher import Matcher, Walker
from structured_output.compiling.program import Program
from structured_output.errors import StructuredOutputError
from structured_output.pacing import checkpoint
from structured_output.step import faults
from structured_output.step.answer import Answer
from structured_output.step.budget import Budget
from structured_output.step.drift import Drift
from structured_output.step.gate import Gate, Gates
from structured_output.step.guide import Guide
from structured_output.step.history import History
from structured_output.step.marks import Marks
from structured_output.step.options import Options
from structured_output.step.reasoning import Reasoning, needs_markers
from structured_output.step.record import Assignment, Record
from structured_output.step.services import Services

T = TypeVar("T")

SHORT_HISTORY = 64
"""So many tokens can be read again within a step."""


class RequestState:
    def __init__(
        self, services: Services, options: Options, tokens: History, record: Record, program: Program | None
    ) -> None:
        self.services, self.options, self.tokens, self.record = services, options, tokens, record
        self.program = program
        stops, named = (
            services.vocabulary.eos | options.stop_token_ids,
            program.named if program else frozenset(),
        )
        self.filter = services.filters.get(stops, options.allowed_token_ids, named)
        self.gates = Gates(services.vocabulary.tokenizer, options, tokens)
        self._is_counted = False
        self._start_over()

    def _start_over(self) -> None:
        options, budget = self.options, None
        matcher: Matcher = FreeMatcher(self.filter)
        if self.program is not None:
            if options.token_budget is not None:
                budget = Budget(options.prompt_length, options.token_budget)
            matcher = self.program.compiled.matcher(self.filter, has_budget=budget is not None)
        answer = Answer(matcher, self.filter, self.services.blank_tokens)
        self.guide = Guide(answer, self.filter, budget, options.needs_answer)
        self.read = options.start
        """How many of the request's tokens lead to where it stands."""
        self._ignored_until = 0
        """`advance` has passed over the tokens from the end of the output up to here."""
        self.marks, self.drift = Marks(), Drift()
        self.is_finished = self.is_steered = False
        self._plain: Matcher | None = None
        """The matcher, for as long as it is known to decide alone."""
        self._traceable_from: float = 0
        """Going back to fewer tokens than this takes a replay, since not only they led to where it stands."""

    @property
    def is_running(self) -> bool:
        return self.record.error is None and not self.is_finished

    @property
    def read_until(self) -> int:
        """How many tokens a replay must read."""
        return len(self.tokens) if self.record.error or self.drift else self.read

    def gate(self) -> Gate | None:
        return self.gates.gate_for(self.record.reasoner, self.services.reasoner_cls)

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
        self._plain, self.is_finished = None, False
        if self.record.error is None:
            self.record.error = ours.with_traceback(None)
            self.record.failed_at = len(self.tokens) if at is None else at
            self.count("failed")
        if ours is not error:
            self._traceable_from = inf
            raise error

    def count(self, outcome: str) -> None:
        """Records the request's first outcome."""
        if not self._is_counted:
            self._is_counted = True
            self.services.stats.requests[self.program.backend if self.program else "none", outcome] += 1

    def assign(self, name: str, value: Any) -> None:
        if name == "reasoner":
            self.record.reasoner = value
        elif value != getattr(self.marks, name):
            self.record.assignments += (Assignment(self.read, name, value),)
            self.marks = self.marks.assigned(self.record.assignments[-1:])
        self.reconsider()

    def reconsider(self) -> None:
        """Has the next call choose its walker again."""
        self._plain = None

    # Choosing the walker

    def walker(self) -> Walker:
        """For looking ahead. Rows count every appended token, whether or not `advance` has read it."""
        if self._plain is not None:
            return self._plain
        if not self.is_running:
            return FreeMatcher(self.filter, has_ended=True)
        walker = self._choose_walker()
        self.guide.length = len(self.tokens)
        return walker

    def _choose_walker(self) -> Walker:
        guide = self.guide
        self._update_phase()
        guide.length = self.read
        may_reason = guide.reasoning is not None and not self.marks.reasoning_ended
        if may_reason or guide.budget is not None or guide.answer.is_in_gap or self.drift:
            return guide
        self._plain = guide.answer.matcher
        return self._plain

    def _update_phase(self) -> None:
        """Makes the guide agree with the reasoner and the marks, which a caller may just have assigned."""
        (has_ended, last_index), guide, phase = self.marks, self.guide, None
        if self.options.has_rows and not has_ended and (gate := self.gate()) is not None:
            phase = guide.phase
            if guide.reasoning is None or guide.reasoning.gate is not gate:
                guide.reasoning = Reasoning(gate, self.options, self.filter, guide.answer, guide.budget)
                phase = gate.phase_after(self.read) if has_ended is None or phase else None
            if has_ended is False and not (phase and phase.thinking):
                phase = gate.thinking_after(self.read)
        elif self.options.thinking_budget is not None and not has_ended:
            raise needs_markers()
        read = self.read
        if phase is None and last_index is not None:
            read = max(read, min(last_index + 1, len(self.tokens)))
        if phase != guide.phase or read != self.read:
            self.read, self._traceable_from, guide.phase = read, max(self._traceable_from, read), None
            if phase is not None:
                guide.resume_reasoning(phase)

    # A step

    def rows(self, draft: Any, walk: Callable[[Walker, Any], list[bytes]] | None = None) -> list[bytes]:
        """The rows for a list of drafts, or those that `walk` finds. Raises only if it is interrupted."""
        try:
            walker = self._plain or self.walker()
            rows = walker.rows(draft) if walk is None else walk(walker, draft)
            if all(rows):
                return rows
            # An empty row after a draft fails nothing yet.
            if rows[0] or walker.row():
                return [row or self.filter.stop_row for row in rows]
            raise faults.dead_end(self.guide, self.options)
        except BaseException as error:
            self.fail(error)
            return self.rows(draft, walk)

    def count_allowed(self, tokens: list[int]) -> int:
        try:
            return (self._plain or self.walker()).count_allowed(tokens)
        except BaseException as error:
            self.fail(error)
            return 0

    def advance(self, end: int | None = None) -> bool:
        """Reads the tokens that were appended since the last call."""
        try:
            if self._plain is not None or self.is_running:
                walker = self._plain or self._choose_walker()
                tokens = self.tokens[self.read : end]
                taken = walker.accept(tokens)
                self.read += taken
                if walker is self._plain and taken == len(tokens) and not walker.has_ended:
                    return True
                self._conclude(walker, tokens, taken)
            else:
                self._ignored_until = len(self.tokens)
        except BaseException as error:
            self.fail(error)
        return self.record.error is None

    def read_reasoning(self) -> bool:
        """Reads new tokens only as far as the reasoning goes, and says whether the answer has begun."""
        guide = self.guide
        if not self.is_running or self._plain is not None or self._choose_walker() is not guide:
            return True
        tokens = self.tokens[self.read :] if guide.phase is not None else []
        taken = guide.accept_reasoning(tokens)
        self.read += taken
        if tokens:
            self._conclude(guide, tokens[:taken] if guide.phase is None else tokens, taken)
        self.marks = self.marks.following(guide)
        return self.is_running and guide.phase is None

    def _conclude(self, walker: Walker, tokens: list[int], taken: int) -> None:
        """What follows when `walker` has just read `taken` of `tokens`."""
        guide = self.guide
        if self.drift and taken:
            self._traceable_from = inf
        if walker.has_ended:
            # Tokens after the end are ignored. An answer that began wrongly ends at a token that is no stop.
            stops = sum(token in self.filter.stops for token in tokens[:taken])
            ignored = stops if guide.error and guide.error.kind == "refused" else stops - 1
            walker.rollback(ignored)
            self._ignored_until, self.read = self.read - taken + len(tokens), self.read - ignored
            self.marks, self.is_steered = self.marks.following(guide), guide.is_steered
            if not self._end(tokens[taken - ignored - 1], self.read):
                walker.rollback(1)
                self.read -= 1
            return
        self.marks, self.is_steered = self.marks.following(guide), guide.is_steered
        if taken < len(tokens):
            self.fail(
                faults.refusal(guide, tokens[taken], self.read, self.filter, self.options), self.read + 1
            )
        elif walker is guide and guide.budget is not None and guide.phase is None:
            guide.budget.check(guide.answer, self.read)

    def _end(self, stop: int | None, length: int) -> bool:
        """Finishes the request, or fails it if its answer is missing or does not pass the final check."""
        error = self.guide.error or faults.invalid_output(self.program, self.guide, self.filter, stop)
        self._plain, self.is_finished = None, error is None
        if error is None:
            self.count("finished")
        else:
            self.fail(error, length)
        return error is None

    def finish(self, length: int) -> bool:
        """Ends the output as a stop token would, if it is complete after `length` tokens."""
        if not self.is_running:
            return self.is_finished
        self._choose_walker()
        self._catch_up()
        self.guide.length = self.read
        guide, unread = self.guide, self.drift.unseen(self.tokens[self.read : length])
        if unread is None:
            return False
        taken = guide.accept(unread)
        if guide.has_ended:
            guide.rollback(taken)
            return self.advance()
        has_answer = guide.skip_reasoning() if self.options.needs_answer else True
        if taken < len(unread) or not has_answer or not guide.answer.matcher.is_complete():
            guide.rollback(taken + self.options.needs_answer)
            return False
        self.read += taken
        self.record.finished_at, self.marks = length, self.marks.following(guide)
        return self._end(None, length)

    # The lower layer, which moves the grammar and leaves the output to its caller

    def accept(self, tokens: list[int]) -> bool:
        """Gives the grammar all of `tokens` or none, whether or not they were appended."""
        if not (self.is_running and tokens):
            return self.record.error is None
        answer = self.guide.answer
        stop = next((at for at, token in enumerate(tokens) if token in self.filter.stops), len(tokens))
        tokens = tokens[: stop + 1]
        if (taken := answer.accept(tokens)) < len(tokens):
            answer.rollback(taken)
            return False
        if answer.has_ended and not self._end(tokens[-1], len(self.tokens)):
            answer.rollback(taken)
            return False
        self.drift.accept(tokens)
        self._catch_up()
        if self.drift:
            self._plain = None
        return True

    def take_back(self, count: int) -> None:
        """Takes back so many tokens of the answer from the grammar alone."""
        if not count or self.record.error is not None:
            return
        if self.record.finished_at is not None:
            self.record.finished_at, count = None, count - 1
        count, ignored = self.drift.take_back(count), max(self._ignored_until - self.read, 0)
        self.read, self.drift.withdrawn = self.read + ignored, self.drift.withdrawn + ignored
        self.guide.answer.rollback(count)
        self._plain, self.is_finished = None, self.guide.has_ended
        if self.read - self.drift.withdrawn < max(self.guide.guided_until, self.options.prompt_length):
            self._traceable_from = inf

    def _catch_up(self) -> None:
        """Counts as read the tokens that the grammar was given, and that the output now has too."""
        if not self.drift:
            return
        has_reasoner = self.record.reasoner is not None or self.services.reasoner_cls is not None
        if self.guide.phase is not None:
            self._traceable_from = inf
        elif self.marks.reasoning_ended or self.guide.reasoning is not None or not has_reasoner:
            self.read += self.drift.catch_up(self.tokens, self.read)

    # Going back, and starting over

    def go_back(self, length: int) -> None:
        """Takes back all that the tokens past `length` led to."""
        record, read_until = self.record.cut_at(length), min(self.read_until, length)
        needs_replay = length < self._traceable_from or record.assignments != self.record.assignments
        self.record, self._plain, guide = record, None, self.guide
        self._ignored_until = min(self._ignored_until, length)
        if needs_replay:
            self._start_over()
            self.replay(read_until)
            return
        if had_drifted := bool(self.drift):
            guide.answer.rollback(len(self.drift.ahead))
            self.read -= self.drift.withdrawn
            self.drift.clear()
        if length < self.read:
            guide.length, self.read = self.read, length
            guide.go_back(length)
            if guide.phase is not None:
                self.marks = Marks().assigned(record.assignments)
                if length > self.options.prompt_length:
                    self.marks = self.marks.following(guide)
        self.is_finished = record.error is None and (guide.has_ended or record.finished_at is not None)
        self.is_steered = guide.is_steered
        if had_drifted and self.read < length:
            self.advance(length)

    def follow_cut(self, length: int) -> None:
        """As `go_back`, for a caller who edits the tokens. On the lower layer it may roll back as well."""
        depth, drift = self.guide.answer.depth, self.drift
        self.go_back(length)
        if drift.is_used:
            self.drift.is_used = True
            self.drift.cut_early = drift.cut_early + max(depth - self.guide.answer.depth, 0)

    def replay(self, end: int) -> None:
        """From the start, goes through the request's first `end` tokens and its record."""
        record, prompt_length = self.record, self.options.prompt_length
        error, failed_at, record.error = record.error, record.failed_at, None
        try:
            for each in record.assignments:
                self._read_in_pieces(min(each.length, end) if each.length > prompt_length else 0)
                self.marks, self._plain = self.marks.assigned([each]), None
            if record.finished_at is not None:
                self._read_in_pieces(record.finished_at)
                self.finish(record.finished_at)
            self._read_in_pieces(max(end, prompt_length))
            if (budget := self.guide.budget) is not None and self.is_running:
                self._choose_walker()
                if self.guide.phase is None:
                    budget.check(self.guide.answer, self.read)
        except StructuredOutputError as fault:
            self.fail(fault, max(self.read, prompt_length))
        if error is not None:
            record.error, record.failed_at, self._plain, self.is_finished = error, failed_at, None, False

    def _read_in_pieces(self, end: int) -> None:
        while self.read < min(end, len(self.tokens)) and self.is_running:
            checkpoint()
            piece_end = min(self.read + SHORT_HISTORY, end)
            if self.read >= self.options.prompt_length:
                self.advance(piece_end)
                continue
            # The budget has no say in the part of the answer that the prompt holds.
            tokens = self.tokens[self.read : min(piece_end, self.options.prompt_length)]
            taken = self.guide.answer.accept(tokens)
            self.read += taken
            self._conclude(self.guide.answer, tokens, taken)

    def fork(self, tokens: History) -> RequestState:
        """An independent state at the same place. `tokens` is a copy of the request's."""
        twin = copy(self)
        twin.tokens, twin.record, twin.drift = tokens, copy(self.record), self.drift.copy()
        twin.gates, twin._plain = self.gates.over(tokens), None
        twin.guide = self.guide.copy(twin.gates.latest)
        return twin
