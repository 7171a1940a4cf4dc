"""`request.structured_output_request.grammar`, for a scheduler that drives the grammar itself.

This lower layer moves the grammar alone, and leaves the output to its caller.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

from structured_output.errors import whole_number
from structured_output.step.state import RequestState
from structured_output.tokens.vocabulary import as_ints


class Grammar:
    def __init__(self, state: RequestState) -> None:
        self._state = state

    def accept_tokens(self, request_id: str, tokens: Sequence[int]) -> bool:
        """Accepts all of `tokens` or none. Those after a stop token are ignored."""
        state, ids = self._state, as_ints(tokens)
        return state.guard(lambda: _accept(state, ids), on_error=False)

    def validate_tokens(self, tokens: Sequence[int]) -> list[int]:
        """The longest prefix of `tokens` that the grammar allows. Changes nothing."""
        state, ids = self._state, as_ints(tokens)

        def count() -> int:
            return (state.guide.answer if state.is_running else state.walker()).count_allowed(ids)

        return ids[: state.guard(count, on_error=0)]

    def rollback(self, num_tokens: int) -> None:
        """Takes back accepted tokens, the stop token included. A failed grammar stays failed."""
        state = self._state
        with state.services.lock:
            depth = state.guide.answer.depth + state.drift.cut_early + (state.record.finished_at is not None)
            count = whole_number("the number of tokens to roll back", num_tokens, 0, depth)
            state.guard(lambda: _take_back(state, count), on_error=None)

    def is_terminated(self) -> bool:
        return self._state.is_finished


def _accept(state: RequestState, tokens: list[int]) -> bool:
    """Gives the grammar all of `tokens` or none, whether or not they were appended."""
    if not (state.is_running and tokens):
        return state.record.error is None
    answer = state.guide.answer
    stop = next((at for at, token in enumerate(tokens) if token in state.filter.stops), len(tokens))
    tokens = tokens[: stop + 1]
    if (taken := answer.accept(tokens)) < len(tokens):
        answer.rollback(taken)
        return False
    if answer.has_ended and not state.end(tokens[-1], len(state.tokens)):
        answer.rollback(1)
        del tokens[-1]
    state.drift.accept(tokens)
    state.catch_up()
    if state.drift:
        state.plain = None
    return state.record.error is None


def _take_back(state: RequestState, count: int) -> None:
    """Takes back so many tokens of the answer from the grammar alone."""
    if not count or state.record.error is not None:
        return
    if state.record.finished_at is not None:
        state.record.finished_at, count = None, count - 1
    count, ignored = state.drift.take_back(count), max(state.ignored_until - state.read, 0)
    state.read, state.drift.withdrawn = state.read + ignored, state.drift.withdrawn + ignored
    state.guide.answer.rollback(count)
    state.plain, state.is_finished = None, state.guide.has_ended
    if state.read - state.drift.withdrawn < max(state.guide.guided_until, state.options.prompt_length):
        state.traceable_from = inf
