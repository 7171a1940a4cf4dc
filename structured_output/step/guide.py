"""The walker of a request that its matcher does not decide for alone: it adds reasoning and a budget."""

from __future__ import annotations

from copy import copy

from reasoners.matcher import Phase
from structured_output.backends.matcher import Stepwise
from structured_output.errors import StructuredOutputError
from structured_output.step.answer import Answer
from structured_output.step.budget import Budget
from structured_output.step.gate import Gate
from structured_output.step.reasoning import Reasoning
from structured_output.tokens.token_filter import TokenFilter
from structured_output.tokens.vocabulary import allows

_NO_ANSWER = "the model stopped while reasoning, so no answer was produced"
_BAD_START = "the answer began with text that the grammar refuses"

_Footprint = tuple[int, int, int, bool | None, str, int, str]
"""A token; and before it the length, the answer's depth, and the phase's fields, led by None if it has none.

It is a plain, flat tuple because the garbage collector soon stops looking at those.
"""


class Guide(Stepwise):
    def __init__(
        self, answer: Answer, token_filter: TokenFilter, budget: Budget | None, needs_answer: bool
    ) -> None:
        self.answer, self._filter, self.budget, self._needs_answer = (
            answer,
            token_filter,
            budget,
            needs_answer,
        )
        self.reasoning: Reasoning | None = None
        self.length = 0
        """How many tokens the request has here, with its prompt. The state sets it before each walk."""
        self.phase: Phase | None = None
        """How far the reasoning is; None once the answer has begun."""
        self.answer_start: int | None = None
        """The length at which the reasoning gave way to the answer."""
        self.ended_early = False
        """Whether the output has ended with no answer. `error` is then set if one was needed."""
        self.error: StructuredOutputError | None = None
        self._trail: list[_Footprint] = []
        self._steered_from: int | None = None
        """The place in the trail of the first token whose row the budget narrowed."""

    @property
    def has_ended(self) -> bool:
        return self.ended_early or self.answer.has_ended

    @property
    def is_steered(self) -> bool:
        return self._steered_from is not None

    @property
    def guided_until(self) -> int:
        """Past this length, every token has gone straight to the answer."""
        return self._trail[-1][1] + 1 if self._trail else 0

    def row(self) -> bytes:
        if self.ended_early:
            return self._filter.stop_row
        if self.phase is not None and self.reasoning is not None:
            return self.reasoning.row(self.phase, self.length)
        narrowed = self._narrowed()
        return self.answer.row() if narrowed is None else narrowed

    def accept(self, tokens: list[int], /) -> int:
        start = len(self._trail)
        try:
            for count, token in enumerate(tokens):
                self._leave_footprint(token)
                if not (self._reason_with(token) or self._answer_with(token)):
                    self.rollback(1)
                    return count
                self.length += 1
        except StructuredOutputError:
            self.rollback(len(self._trail) - start)
            raise
        return len(tokens)

    def accept_reasoning(self, tokens: list[int]) -> int:
        """As `accept`, but it stops where the answer begins."""
        for count, token in enumerate(tokens):
            if self.phase is None:
                return count
            self._leave_footprint(token)
            if not self._reason_with(token):
                if self.phase is not None:
                    self.rollback(1)
                return count
            self.length += 1
        return len(tokens)

    def skip_reasoning(self) -> bool:
        """Begins the answer with no token, if the model may still do that. `rollback(1)` undoes it."""
        self._leave_footprint(-1)
        if self.phase is not None and self.reasoning is not None and self.reasoning.skip(self.phase):
            self._begin_answer(self.length)
        return self.phase is None

    def rollback(self, count: int, /) -> None:
        if not count:
            return
        _, self.length, depth, thinking, tail, thought, lead = self._trail[-count]
        del self._trail[-count:]
        if self._steered_from is not None and self._steered_from >= len(self._trail):
            self._steered_from = None
        if thinking is None or self.reasoning is None:
            self.answer.rollback(self.answer.depth - depth)
        else:
            self.reasoning.leave(depth)
            self.resume_reasoning(Phase(thinking, tail, thought, lead))

    def resume_reasoning(self, phase: Phase) -> None:
        self.phase, self.answer_start, self.ended_early, self.error = phase, None, False, None

    def go_back(self, length: int) -> None:
        """To where it stood at `length`, whether the tokens since then went through it or past it."""
        count = 0
        while count < len(self._trail) and self._trail[-1 - count][1] >= length:
            count += 1
        self.rollback(count)
        self.answer.rollback(self.length - length)
        self.length = length

    def copy(self, gate: Gate | None) -> Guide:
        """For a twin of the request, which has a gate of its own."""
        twin = copy(self)
        twin.answer, twin._trail = self.answer.copy(), self._trail[:]
        if self.reasoning is not None and gate is not None:
            twin.reasoning = self.reasoning.over(gate, twin.answer)
        return twin

    def _leave_footprint(self, token: int) -> None:
        thinking, tail, thought, lead = self.phase or (None, "", 0, "")
        self._trail.append((token, self.length, self.answer.depth, thinking, tail, thought, lead))

    def _narrowed(self) -> bytes | None:
        return None if self.budget is None else self.budget.narrowed(self.answer, self.length)

    def _note_steering(self) -> None:
        if self._steered_from is None:
            self._steered_from = len(self._trail) - 1

    def _answer_with(self, token: int) -> bool:
        if self.ended_early or self.phase is not None:
            return self.ended_early and token in self._filter.stops
        if (narrowed := self._narrowed()) is not None:
            self._note_steering()
            if not allows(narrowed, token):
                return False
        return self.answer.accept([token]) == 1

    def _reason_with(self, token: int) -> bool:
        """False if `token` is not part of the reasoning: it is refused, or the answer begins before it."""
        phase, reasoning = self.phase, self.reasoning
        if phase is None or reasoning is None:
            return False
        is_allowed = allows(reasoning.row(phase, self.length), token) and token < self._filter.width
        if not is_allowed or (token in self._filter.stops and not phase.thinking):
            # A model that skips its reasoning is refused by the grammar, not here.
            if reasoning.skip(phase):
                self._begin_answer(self.length)
            return False
        if phase.thinking and reasoning.is_out_of_time(self.length):
            self._note_steering()
        if token in self._filter.stops:
            self._end_early(
                StructuredOutputError(_NO_ANSWER, kind="invalid_output") if self._needs_answer else None
            )
            return True
        # The gate has the request's own tokens, and is told of the drafts that follow them.
        known = min(self.length, len(reasoning.gate.tokens))
        drafted = tuple([footprint[0] for footprint in self._trail[known - self.length - 1 :]])
        outcome = reasoning.gate.step(phase, known, drafted)
        if isinstance(outcome, Phase):
            self.phase = outcome
        elif reasoning.enter(outcome):
            self._begin_answer(self.length if outcome.takes_token else self.length + 1)
            return not outcome.takes_token
        else:
            self._end_early(StructuredOutputError(_BAD_START, kind="refused"))
        return True

    def _begin_answer(self, length: int) -> None:
        self.phase, self.answer_start = None, length

    def _end_early(self, error: StructuredOutputError | None) -> None:
        self.phase, self.ended_early, self.error = None, True, error
