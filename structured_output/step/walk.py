"""Tries tokens from a request's present position: through its reasoning, then its grammar.

`step` and `row` agree at every point, and neither changes the request. Only `scan` commits.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from operator import index
from typing import Any, NamedTuple

from reasoners.matcher import Boundary, MarkerReasoner, Phase
from structured_output.errors import StructuredOutputError
from structured_output.step.automaton import State
from structured_output.step.drafts import Draft, edges
from structured_output.step.gap import Gap
from structured_output.step.gate import gate_for
from structured_output.step.grammar import Branch, Grammar
from structured_output.step.request import Request
from structured_output.tokens.vocabulary import allows, edited


class Point(NamedTuple):
    state: State
    branch: Branch
    phase: Phase | None
    """None once the answer has begun."""
    drafted: tuple[int, ...]
    length: int
    """How many tokens the request has here, with the prompt."""


class Walk:
    def __init__(self, request: Request, grammar: Grammar, reasoner_cls: Any) -> None:
        self._request, self.grammar = request, grammar
        self._vocabulary = grammar.automaton.vocabulary
        state = request._state
        self._steering = state.steering
        if self._steering is not None:
            self._steering.attach(grammar)
        phase = None
        if request._has_rows and not (state.reasoning_ended or grammar.error or grammar.is_terminated()):
            phase = self._present_phase(reasoner_cls)
        self.root = Point(grammar.states[-1], (), phase, (), len(request.all_token_ids))

    def _present_phase(self, reasoner_cls: Any) -> Phase | None:
        request = self._request
        gate = gate_for(request, reasoner_cls, self._vocabulary.tokenizer)
        if request.thinking_budget is not None and (gate is None or gate.markers is None):
            raise StructuredOutputError(
                "thinking_budget needs a reasoner from reasoners.get or reasoners.markers"
            )
        if gate is None:
            return None
        self._gate = gate
        if request._state.reasoning_ended is False and not (gate.phase and gate.phase.thinking):
            return gate.resume_thinking(request)
        return gate.phase

    def points(self, draft: Draft) -> list[Point | None]:
        """The root, then the point after each node; None where the node or an ancestor is refused."""
        points: list[Point | None] = [self.root]
        for token, parent in edges(draft):
            start = points[parent + 1]
            points.append(start and self.step(start, token))
        return points

    def step(self, point: Point, token: int) -> Point | None:
        state, branch, phase, drafted, length = point
        if phase is None:
            if self._steering is not None and not allows(self.row(point), index(token)):
                return None
            moved = self.grammar.step(state, branch, token)
            return moved and Point(*moved, None, drafted, length + 1)
        token = index(token)
        return self._reason(point, phase, token)[0] if self._allows(point, token) else None

    def row(self, point: Point) -> bytes:
        """It may allow nothing."""
        phase = point.phase
        if phase is None:
            row = self.grammar.row(point.state, point.branch)
            return self._steering.narrow(point.state, row, point.length) if self._steering else row
        markers = self._gate.markers
        if markers is None:
            return self._vocabulary.everything
        if not phase.thinking:
            return self._undecided_row(point, phase, markers)
        budget = self._request.thinking_budget
        if (budget is not None and phase.length >= budget) or self._is_out_of_time(point, markers):
            closers = self._usable(markers.patterns.closing_tokens(phase.tail))
            return edited(self._vocabulary.nothing, closers[:1])
        if phase.tail:
            return self._thinking_row(point, phase, markers)
        rows = self._gate.rows
        if point.state not in rows:
            rows[point.state] = self._thinking_row(point, phase, markers)
        return rows[point.state]

    def is_plain(self, point: Point) -> bool:
        """Whether the row at `point` is just the row of its state."""
        return point.phase is None and type(point.state) is State and self._steering is None

    @property
    def _failed(self) -> State:
        return self.grammar.automaton.failed

    @property
    def _needs_answer(self) -> bool:
        return self._request.constraint is not None or self._request.allowed_token_ids is not None

    def _allows(self, point: Point, token: int) -> bool:
        return allows(self.row(point), token) and token < self._vocabulary.width

    def _undecided_row(self, point: Point, phase: Phase, markers: MarkerReasoner) -> bytes:
        """The answer's next tokens, and those of a start marker."""
        answer = self._enter(point, markers.skip(phase))
        row = self.row(answer) if answer else self._vocabulary.nothing
        hurried = not phase.tail and self._is_out_of_time(point, markers, opening=True)
        if hurried or row is self._vocabulary.everything:
            return row
        return edited(row, self._usable(markers.patterns.opening_tokens(phase.tail)))

    def _thinking_row(self, point: Point, phase: Phase, markers: MarkerReasoner) -> bytes:
        """Everything but the implicit ends that the grammar cannot start with."""
        vocabulary = self._vocabulary
        enders = self._usable(markers.patterns.implicit_end_tokens(phase.tail))
        banned = tuple(t for t in enders if self._reason(point, phase, t)[0].state is self._failed)
        return _all_but(banned, vocabulary.size, vocabulary.words) if banned else vocabulary.everything

    def _usable(self, tokens: Iterable[int]) -> list[int]:
        """A token cannot be part of a marker if it ends the request or the model has no logit for it."""
        size, stops = self._vocabulary.size, self.grammar.automaton.stops
        return [token for token in tokens if token < size and token not in stops]

    def _is_out_of_time(self, point: Point, markers: MarkerReasoner, *, opening: bool = False) -> bool:
        if self._steering is None:
            return False
        marks = markers.patterns.closing_length + opening * len(markers.patterns.starts[0])
        return self._steering.must_answer(point.state, point.length + marks, self._request.max_tokens or 0)

    def _reason(self, point: Point, phase: Phase, token: int) -> tuple[Point, Boundary | None]:
        """One token while reasoning. If it would fail the request, the point's state is the failed one."""
        gate, automaton, length = self._gate, self.grammar.automaton, point.length + 1
        drafted = (*point.drafted, token)
        outcome: Phase | Boundary
        if token not in automaton.stops:
            outcome = gate.step(phase, self._request.all_token_ids, length - len(drafted), drafted)
        elif gate.markers and not phase.thinking:
            outcome = gate.markers.skip(phase)
        else:
            ended = self._failed if self._needs_answer else automaton.stopped
            return Point(ended, (), None, drafted, length), None
        if isinstance(outcome, Phase):
            return Point(point.state, (), outcome, drafted, length), None
        failed = Point(self._failed, (), None, drafted, length)
        return self._enter(failed, outcome, *[token] * outcome.takes_token) or failed, outcome

    def _enter(self, point: Point, boundary: Boundary, *tokens: int) -> Point | None:
        """The point in the answer after what `boundary` carries and then `tokens`."""
        moved: tuple[State, Branch] | None = self._start(boundary), ()
        for token in (*self._carried(boundary), *tokens):
            moved = moved and self.grammar.step(*moved, token)
        return moved and Point(*moved, None, point.drafted, point.length)

    def _start(self, boundary: Boundary) -> State:
        """The state that the answer starts from."""
        constraint, markers = self._request.constraint, self._gate.markers
        if not (boundary.after_marker and constraint and markers):
            return self.grammar.states[-1]
        blanks = len(boundary.carried) - len(boundary.carried.lstrip())
        room = max(constraint.max_whitespace - blanks, 0)
        start = self.grammar.gap(room, frozenset(self._usable(markers.patterns.after_end)))
        return start.limited_to(self.grammar.automaton.allowed_row) if isinstance(start, Gap) else start

    def _carried(self, boundary: Boundary) -> list[int]:
        """Tokens for the bytes of the answer that came in tokens which the grammar is not given."""
        text = boundary.carried.lstrip() if boundary.after_marker else boundary.carried
        tokens = self._vocabulary.spellings.spell(text) if self._needs_answer else []
        # A stop token that was not sampled must not end the request, so it stands as an id that is refused.
        return [-1 if token in self.grammar.automaton.stops else token for token in tokens]

    def scan(self) -> bool:
        """Moves the gate over the request's new tokens, and says whether the answer has begun."""
        state, phase = self._request._state, self.root.phase
        if phase is None:
            if state.gate is not None and self.grammar.error is None and not self.grammar.is_terminated():
                state.reasoning_ended = True
            return True
        gate, history = self._gate, self._request.all_token_ids
        for at in range(gate.scanned, len(history)):
            before, token = Point(self.root.state, (), phase, (), at), index(history[at])
            if phase.thinking:
                self._check_thought(before, token)
            point, boundary = self._reason(before, phase, token)
            gate.scanned, gate.phase = at + 1, point.phase
            if point.phase is None:
                return self._open(boundary, at) if boundary else self._stop(point)
            phase = point.phase
        if phase.thinking:
            state.reasoning_ended = False
        return False

    def _check_thought(self, point: Point, token: int) -> None:
        if not self._allows(point, token):
            raise StructuredOutputError(f"token {token} is not allowed at this point of the reasoning")
        markers = self._gate.markers
        if self._steering and markers and self._is_out_of_time(point, markers):
            self._steering.has_steered = True

    def _stop(self, point: Point) -> bool:
        if point.state is self._failed:
            raise StructuredOutputError("the model stopped while reasoning, so no answer was produced")
        self.grammar.start_from(point.state)
        self.grammar.count("finished")
        return False

    def _open(self, boundary: Boundary, at: int) -> bool:
        request, state = self._request, self._request._state
        state.reasoning_ended = True
        state.reasoning_end_token_index = at - boundary.takes_token
        self.grammar.start_from(self._start(boundary))
        if not self.grammar.accept_tokens(request.request_id, self._carried(boundary)):
            raise StructuredOutputError("the answer began with text that the grammar refuses")
        return True


@lru_cache(maxsize=16)
def _all_but(banned: tuple[int, ...], size: int, words: int) -> bytes:
    """As in any row that bans something, the bits past the tokenizer's `size` ids are 0."""
    return edited(((1 << size) - 1).to_bytes(4 * words, "little"), remove=banned)
