"""Tries tokens from a request's present position: through its reasoning, then its grammar.

`step` and `row` agree at every point, and neither changes the request. Only `scan` commits.
"""

from __future__ import annotations

from operator import index
from typing import Any, NamedTuple

from reasoners.matcher import Boundary, MarkerReasoner, Phase
from structured_output.automaton import State
from structured_output.drafts import Draft, edges
from structured_output.errors import StructuredOutputError
from structured_output.gate import gate_for
from structured_output.grammar import Branch, Grammar
from structured_output.request import Request
from structured_output.vocabulary import allows, edited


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
            return gate.resume_thinking(request.all_token_ids)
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
        if not allows(self.row(point), token) or token >= self._vocabulary.width:
            return None
        return self._reason(point, phase, token)[0]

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
            answer = self._enter(point, Boundary(markers.alphabet.to_bytes(phase.tail)))
            row = self.row(answer) if answer else self._vocabulary.nothing
            hurried = (
                answer is not None and not phase.tail and self._is_out_of_time(point, markers, opening=True)
            )
            return (
                row
                if hurried or row is self._vocabulary.everything
                else edited(row, markers.opening_tokens(phase))
            )
        budget = self._request.thinking_budget
        if (budget is not None and phase.length >= budget) or self._is_out_of_time(point, markers):
            return edited(self._vocabulary.nothing, [markers.closing_token(phase)])
        enders = markers.implicit_end_tokens(phase)
        banned = [token for token in enders if self._reason(point, phase, token)[0].state is self._failed]
        return self._vocabulary.all_but(tuple(banned)) if banned else self._vocabulary.everything

    def is_plain(self, point: Point) -> bool:
        """Whether the row at `point` is just the row of its state."""
        return point.phase is None and type(point.state) is State and self._steering is None

    @property
    def _failed(self) -> State:
        return self.grammar.automaton.failed

    def _is_out_of_time(self, point: Point, markers: MarkerReasoner, *, opening: bool = False) -> bool:
        if self._steering is None:
            return False
        marks = markers.alphabet.closing_length + opening * len(markers.alphabet.starts[0])
        return self._steering.must_answer(point.state, point.length + marks, self._request.max_tokens or 0)

    def _reason(self, point: Point, phase: Phase, token: int) -> tuple[Point, Boundary | None]:
        """One token while reasoning. If it would fail the request, the point's state is the failed one."""
        history, drafted = self._request.all_token_ids, (*point.drafted, token)
        after = point._replace(drafted=drafted, length=point.length + 1)
        if phase.thinking and token in self.grammar.automaton.stops:
            ended = self._failed if self.grammar.replay else self.grammar.automaton.stopped
            return after._replace(state=ended, phase=None), None
        outcome = self._gate.step(phase, history, after.length - len(drafted), drafted)
        if isinstance(outcome, Phase):
            return after._replace(phase=outcome), None
        answer = self._enter(after, outcome, *[token] * outcome.takes_token)
        return answer or after._replace(state=self._failed, phase=None), outcome

    def _enter(self, point: Point, boundary: Boundary, *tokens: int) -> Point | None:
        """The point in the answer after what `boundary` carries and then `tokens`."""
        moved: tuple[State, Branch] | None = self._start(boundary), ()
        for token in (*self._carried(boundary), *tokens):
            moved = moved and self.grammar.step(*moved, token)
        return moved and Point(*moved, None, point.drafted, point.length)

    def _start(self, boundary: Boundary) -> State:
        constraint, markers = self._request.constraint, self._gate.markers
        if boundary.after_marker and constraint and markers:
            return self.grammar.gap(constraint.max_whitespace, markers.alphabet.after_end)
        return self.grammar.states[-1]

    def _carried(self, boundary: Boundary) -> list[int]:
        return self._vocabulary.spellings.spell(boundary.carried) if self.grammar.replay else []

    def scan(self) -> bool:
        """Moves the gate over the request's new tokens, and says whether the answer has begun."""
        request, state, phase = self._request, self._request._state, self.root.phase
        if phase is None:
            if state.gate is not None and self.grammar.error is None:
                state.reasoning_ended = True
            return True
        gate, history = self._gate, request.all_token_ids
        for at in range(gate.scanned, len(history)):
            before, token = self.root._replace(phase=phase, length=at), index(history[at])
            if phase.thinking and self.step(before, token) is None:
                raise StructuredOutputError(f"token {token} is not allowed at this point of the reasoning")
            if (
                self._steering
                and gate.markers
                and phase.thinking
                and self._is_out_of_time(before, gate.markers)
            ):
                self._steering.has_steered = True
            point, boundary = self._reason(before, phase, token)
            gate.scanned, gate.phase = at + 1, point.phase
            if point.phase is None:
                return self._open(point, boundary, at)
            phase = point.phase
        if phase.thinking:
            state.reasoning_ended = False
        return False

    def _open(self, point: Point, boundary: Boundary | None, at: int) -> bool:
        request, state = self._request, self._request._state
        if boundary is None:
            if point.state is self._failed:
                raise StructuredOutputError("the model stopped while reasoning, so no answer was produced")
            self.grammar.start_from(point.state)
            self.grammar.count("finished")
            return False
        state.reasoning_ended = True
        state.reasoning_end_token_index = at - boundary.takes_token
        self.grammar.start_from(self._start(boundary))
        if not self.grammar.accept_tokens(request.request_id, self._carried(boundary)):
            raise StructuredOutputError("the answer began with text that the grammar refuses")
        return True
