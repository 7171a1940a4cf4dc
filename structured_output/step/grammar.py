"""The lower layer, for a scheduler that drives the grammar itself.

It moves the grammar alone, and leaves the output to its caller.
"""

from __future__ import annotations

from collections.abc import Sequence

from structured_output._core import Event, Outcome
from structured_output.errors import whole_number
from structured_output.step.state import RequestState
from structured_output.tokens.vocabulary import as_ints


class RequestGrammar:
    """`request.structured_output_request.grammar`."""

    def __init__(self, state: RequestState) -> None:
        self._state = state

    def accept_tokens(self, request_id: str, tokens: Sequence[int]) -> bool:
        """Accepts all of `tokens` or none. Those after a stop token are ignored."""
        state, ids = self._state, as_ints(tokens)
        return state.guard(lambda: _accept(state, ids), on_error=False)

    def validate_tokens(self, tokens: Sequence[int]) -> list[int]:
        """The longest prefix of `tokens` that the grammar allows. Changes nothing."""
        state, ids = self._state, as_ints(tokens)
        return ids[: state.guard(lambda: state.course.count_in_answer(ids), on_error=0)]

    def rollback(self, num_tokens: int) -> None:
        """Takes back accepted tokens, the stop token included. A failed grammar stays failed."""
        state = self._state
        with state.services.lock:
            most = state.course.answered + (state.cut_early or 0) + (state.record.finished_at is not None)
            count = whole_number("the number of tokens to roll back", num_tokens, 0, most)
            if count and state.record.error is None:
                _take_back(state, count)

    def is_terminated(self) -> bool:
        return self._state.is_finished


def read_reasoning(state: RequestState) -> bool:
    """Reads new tokens only as far as the reasoning goes, and says whether the answer has begun."""
    if not state.is_running:
        return True
    state.conclude(state.settled().read_reasoning())
    return state.is_running and state.course.phase is None


def follow_cut(state: RequestState, length: int) -> None:
    """For a caller who edits the tokens. It may roll the grammar back as well, before or afterwards."""
    answered = state.course.answered
    state.go_back(length)
    if state.cut_early is not None:
        state.cut_early += max(answered - state.course.answered, 0)


def _accept(state: RequestState, tokens: list[int]) -> bool:
    if state.is_running and tokens:
        event = state.course.give(tokens)
        if event is Event.REFUSED:
            return False
        state.cut_early = 0
        if event is Event.STOPPED:
            state.end(len(state.tokens))
    return state.record.error is None


def _take_back(state: RequestState, count: int) -> None:
    if state.record.finished_at is not None:
        state.record.finished_at = None
        count -= 1
    if state.cut_early:
        gone = min(count, state.cut_early)
        state.cut_early -= gone
        count -= gone
    state.course.take_back(count)
    state.course.outcome = Outcome.FINISHED if state.course.has_ended else Outcome.RUNNING
