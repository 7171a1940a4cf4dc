"""Narrows rows so that the output can still end within its token budget.

A token is banned when a short ending after it no longer fits. The core finds the endings.
"""

from __future__ import annotations

from structured_output._core import LONGEST
from structured_output.errors import StructuredOutputError
from structured_output.step.answer import Answer

NO_END = "no valid end of the output was found that fits within max_tokens"
_MAX_ANSWER_RESERVE = 256


class Budget:
    """Each `length` counts the request's tokens, with its prompt."""

    def __init__(self, prompt_length: int, max_tokens: int) -> None:
        self._max_tokens = max_tokens
        self._limit = prompt_length + min(max_tokens, LONGEST)

    def narrowed(self, answer: Answer, length: int) -> bytes | None:
        """The answer's row, if the budget bans any of its tokens."""
        return answer.row_within(self._limit - length)

    def check(self, answer: Answer, length: int) -> None:
        """Raises if no valid end fits any more."""
        if self.narrowed(answer, length) == b"" and answer.matcher.tokens_to_end() > self._limit - length:
            raise StructuredOutputError(NO_END, kind="limit")

    def must_answer(self, answer: Answer, length: int) -> bool:
        """Whether the reasoning must end now. A quarter of the budget is kept for the answer's content."""
        spare = self._limit - length - answer.matcher.tokens_to_end()
        return spare <= min(self._max_tokens // 4, _MAX_ANSWER_RESERVE)
