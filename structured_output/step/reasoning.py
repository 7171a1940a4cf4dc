"""What a request may write while it reasons, and how its answer then begins."""

from __future__ import annotations

from collections.abc import Iterable
from copy import copy

from reasoners.matcher import Boundary, MarkerReasoner, Phase
from structured_output.errors import StructuredOutputError
from structured_output.step.answer import Answer
from structured_output.step.budget import Budget
from structured_output.step.gate import Gate
from structured_output.step.options import Options
from structured_output.tokens.token_filter import TokenFilter
from structured_output.tokens.vocabulary import edited


class Reasoning:
    """It has no position of its own. Each `length` counts the request's tokens, with its prompt."""

    def __init__(
        self, gate: Gate, options: Options, token_filter: TokenFilter, answer: Answer, budget: Budget | None
    ) -> None:
        if options.thinking_budget is not None and gate.markers is None:
            raise needs_markers()
        self.gate, self._options, self._answer, self._budget = gate, options, answer, budget
        self._stops, self._vocabulary = token_filter.stops, token_filter.vocabulary
        self._usual_rows: dict[str, bytes] = {}
        """For each `lead`, the row while no marker is begun and the answer has no token."""

    def over(self, gate: Gate, answer: Answer) -> Reasoning:
        """For a twin of the request."""
        twin = copy(self)
        twin.gate, twin._answer = gate, answer
        return twin

    def row(self, phase: Phase, length: int) -> bytes:
        markers, allowance = self.gate.markers, self._options.thinking_budget
        if markers is not None and not phase.thinking:
            return self._undecided_row(phase, length, markers)
        if markers and ((allowance is not None and phase.length >= allowance) or self.is_out_of_time(length)):
            closers = self._usable(markers.patterns.closing_tokens(phase.tail))
            return edited(self._vocabulary.nothing, closers[:1]) if closers else b""
        if phase.tail or self._answer.depth:
            return self._thinking_row(phase)
        if phase.lead not in self._usual_rows:
            self._usual_rows[phase.lead] = self._thinking_row(phase)
        return self._usual_rows[phase.lead]

    def is_out_of_time(self, length: int, *, opening: bool = False) -> bool:
        """Whether the token budget has room only for the end marker and an answer."""
        if self._budget is None or self.gate.markers is None:
            return False
        patterns = self.gate.markers.patterns
        marks = patterns.closing_length + (len(patterns.starts[0]) if opening else 0)
        return self._budget.must_answer(self._answer, length + marks)

    def skip(self, phase: Phase) -> bool:
        """Begins the answer, if the model has not begun to think and what it wrote can stand."""
        markers = self.gate.markers
        return not phase.thinking and markers is not None and self.enter(markers.skip(phase))

    def enter(self, boundary: Boundary) -> bool:
        """Begins the answer with what `boundary` carries. If the grammar refuses that, nothing changes."""
        constraint, markers, depth = self._options.constraint, self.gate.markers, self._answer.depth
        text = boundary.carried.lstrip() if boundary.after_marker else boundary.carried
        if boundary.after_marker and constraint and markers:
            room = max(constraint.max_whitespace - (len(boundary.carried) - len(text)), 0)
            self._answer.open_gap(room, frozenset(self._usable(markers.patterns.after_end)))
        tokens = self._vocabulary.spellings.spell(text) if self._options.needs_answer else []
        # A stop token that was not sampled must not end the request.
        if self._stops.isdisjoint(tokens) and self._answer.accept(tokens) == len(tokens):
            return True
        self.leave(depth)
        return False

    def leave(self, depth: int) -> None:
        """Undoes `enter`, and all that followed it."""
        self._answer.rollback(self._answer.depth - depth)
        self._answer.close_gap()

    def _undecided_row(self, phase: Phase, length: int, markers: MarkerReasoner) -> bytes:
        """The answer's next tokens, and those of a start marker."""
        row, depth = b"", self._answer.depth
        if self.skip(phase):
            narrowed = self._budget.narrowed(self._answer, length) if self._budget else None
            row = self._answer.row() if narrowed is None else narrowed
            self.leave(depth)
        is_hurried = not phase.tail and self.is_out_of_time(length, opening=True)
        openers = self._usable(markers.patterns.opening_tokens(phase.tail))
        if is_hurried or not openers or row is self._vocabulary.everything:
            return row
        return edited(row or self._vocabulary.nothing, openers)

    def _thinking_row(self, phase: Phase) -> bytes:
        """Everything but the implicit ends that the grammar cannot start with."""
        enders = self._usable(self.gate.implicit_ends(phase))
        banned = [token for token in enders if not self._can_start(phase, token)]
        return edited(self._vocabulary.every_token, remove=banned) if banned else self._vocabulary.everything

    def _can_start(self, phase: Phase, token: int) -> bool:
        markers, depth = self.gate.markers, self._answer.depth
        outcome = markers.step(phase, token) if markers else Boundary(takes_token=True)
        if isinstance(outcome, Phase):
            return True
        can_start = self.enter(outcome) and (not outcome.takes_token or self._answer.accept([token]) == 1)
        self.leave(depth)
        return can_start

    def _usable(self, tokens: Iterable[int]) -> list[int]:
        """A token cannot be part of a marker if it ends the request or the model has no logit for it."""
        return [token for token in tokens if token < self._vocabulary.size and token not in self._stops]


def needs_markers() -> StructuredOutputError:
    return StructuredOutputError("thinking_budget needs a reasoner from reasoners.get or reasoners.markers")
