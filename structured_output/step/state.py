"""The state of a request that is past compiling.

The rules:
- One walker stands where the request does: its matcher, or the guide around it while reasoning, a gap or a
  budget has a say. `rows` is the one route to a row, and `advance` the one to an accept.
- An error fails the request and leaves it where it stood. Any other exception fails it too.
- Its own data are its tokens and its record. All else is derived from them, and `rewind.py` derives it again.
- Only this class, `rewind.py` (going back) and `grammar.py` (the lower layer) change it.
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


class RequestState:
    def __init__(
        self, services: Services, options: Options, tokens: History, record: Record, program: Program | None
    ) -> None:
        self.services, self.options, self.tokens, self.record = services, options, tokens, record
        self.program = program
        stops = services.vocabulary.eos | options.stop_token_ids
        named = program.named if program else frozenset()
        self.filter = services.filters.get(stops, options.allowed_token_ids, named)
        self.gates = Gates(services.vocabulary.tokenizer, options, tokens)
        self._is_counted = False
        self.start_over()

    def start_over(self) -> None:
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
        self.ignored_until = 0
        """`advance` has passed over the tokens from the end of the output up to here."""
        self.marks, self.drift = Marks(), Drift()
        self.is_finished = self.is_steered = False
        self.plain: Matcher | None = None
        """The matcher, for as long as it is known to decide alone."""
        self.traceable_from: float = 0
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
        self.plain, self.is_finished = None, False
        if self.record.error is None:
            self.record.error = ours.with_traceback(None)
            self.record.failed_at = len(self.tokens) if at is None else at
            self.count("failed")
        if ours is not error:
            self.traceable_from = inf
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
        self.plain = None

    # Choosing the walker

    def walker(self) -> Walker:
        """For looking ahead. Rows count every appended token, whether or not `advance` has read it."""
        if self.plain is not None:
            return self.plain
        if not self.is_running:
            return FreeMatcher(self.filter, has_ended=True)
        walker = self.choose_walker()
        self.guide.length = len(self.tokens)
        return walker

    def choose_walker(self) -> Walker:
        guide = self.guide
        self._update_phase()
        guide.length = self.read
        may_reason = guide.reasoning is not None and not self.marks.reasoning_ended
        if may_reason or guide.budget is not None or guide.answer.is_in_gap or self.drift:
            return guide
        self.plain = guide.answer.matcher
        return self.plain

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
            self.read, self.traceable_from, guide.phase = read, max(self.traceable_from, read), None
            if phase is not None:
                guide.resume_reasoning(phase)

    # A step

    def rows(self, draft: Any, walk: Callable[[Walker, Any], list[bytes]] | None = None) -> list[bytes]:
        """The rows for a list of drafts, or those that `walk` finds. Raises only if it is interrupted."""
        try:
            walker = self.plain or self.walker()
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
            return (self.plain or self.walker()).count_allowed(tokens)
        except BaseException as error:
            self.fail(error)
            return 0

    def advance(self, end: int | None = None) -> bool:
        """Reads the tokens that were appended since the last call."""
        try:
            if self.plain is not None or self.is_running:
                walker = self.plain or self.choose_walker()
                tokens = self.tokens[self.read : end]
                taken = walker.accept(tokens)
                self.read += taken
                if walker is self.plain and taken == len(tokens) and not walker.has_ended:
                    return True
                self.conclude(walker, tokens, taken)
            else:
                self.ignored_until = len(self.tokens)
        except BaseException as error:
            self.fail(error)
        return self.record.error is None

    def read_reasoning(self) -> bool:
        """Reads new tokens only as far as the reasoning goes, and says whether the answer has begun."""
        guide = self.guide
        if not self.is_running or self.plain is not None or self.choose_walker() is not guide:
            return True
        tokens = self.tokens[self.read :] if guide.phase is not None else []
        taken = guide.accept_reasoning(tokens)
        self.read += taken
        if tokens:
            self.conclude(guide, tokens[:taken] if guide.phase is None else tokens, taken)
        self._note_progress()
        return self.is_running and guide.phase is None

    def conclude(self, walker: Walker, tokens: list[int], taken: int) -> None:
        """What follows when `walker` has just read `taken` of `tokens`."""
        guide = self.guide
        if self.drift and taken:
            self.traceable_from = inf
        if walker.has_ended:
            # Tokens after the end are ignored. An answer that began wrongly ends at a token that is no stop.
            stops = sum(token in self.filter.stops for token in tokens[:taken])
            ignored = stops if guide.error and guide.error.kind == "refused" else stops - 1
            walker.rollback(ignored)
            self.ignored_until, self.read = self.read - taken + len(tokens), self.read - ignored
            self._note_progress()
            if not self.end(tokens[taken - ignored - 1], self.read):
                walker.rollback(1)
                self.read -= 1
            return
        self._note_progress()
        if taken < len(tokens):
            error = faults.refusal(guide, tokens[taken], self.read, self.filter, self.options)
            self.fail(error, self.read + 1)
        elif walker is guide and guide.budget is not None and guide.phase is None:
            guide.budget.check(guide.answer, self.read)

    def _note_progress(self) -> None:
        self.marks, self.is_steered = self.marks.following(self.guide), self.guide.is_steered

    def end(self, stop: int | None, length: int) -> bool:
        """Finishes the request, or fails it if its answer is missing or does not pass the final check."""
        error = self.guide.error or faults.invalid_output(self.program, self.guide, self.filter, stop)
        self.plain, self.is_finished = None, error is None
        if error is None:
            self.count("finished")
        else:
            self.fail(error, length)
        return error is None

    def finish(self, length: int) -> bool:
        """Ends the output as a stop token would, if it is complete after `length` tokens."""
        if not self.is_running:
            return self.is_finished
        self.choose_walker()
        self.catch_up()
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
        self.record.finished_at = length
        self._note_progress()
        return self.end(None, length)

    def catch_up(self) -> None:
        """Counts as read the tokens that the grammar was given, and that the output now has too."""
        if not self.drift:
            return
        has_reasoner = self.record.reasoner is not None or self.services.reasoner_cls is not None
        if self.guide.phase is not None:
            self.traceable_from = inf
        elif self.marks.reasoning_ended or self.guide.reasoning is not None or not has_reasoner:
            self.read += self.drift.catch_up(self.tokens, self.read)

    def fork(self, tokens: History) -> RequestState:
        """An independent state at the same place. `tokens` is a copy of the request's."""
        twin = copy(self)
        twin.tokens, twin.record, twin.drift = tokens, copy(self.record), self.drift.copy()
        twin.gates, twin.plain = self.gates.over(tokens), None
        twin.guide = self.guide.copy(twin.gates.latest)
        return twin
