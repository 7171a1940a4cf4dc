"""`request.structured_output_request.grammar`, for a scheduler that drives the grammar itself."""

from __future__ import annotations

from collections.abc import Sequence

from structured_output.errors import whole_number
from structured_output.step.state import RequestState
from structured_output.tokens.vocabulary import as_ints


class Grammar:
    def __init__(self, state: RequestState) -> None:
        self._state = state

    def accept_tokens(self, request_id: str, tokens: Sequence[int]) -> bool:
        """Accepts all of `tokens` or none. Those after a stop token are ignored."""
        state, ids = self._state, as_ints(tokens)
        return state.guard(lambda: state.accept(ids), on_error=False)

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
            state.guard(lambda: state.take_back(count), on_error=None)

    def is_terminated(self) -> bool:
        return self._state.is_finished
