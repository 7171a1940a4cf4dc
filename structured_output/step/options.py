"""What a request asks for."""

from __future__ import annotations

from typing import Any, NamedTuple

from structured_output.constraint import Constraint


class RequestOptions(NamedTuple):
    """The request's arguments, as they stand at `grammar_init`."""

    prompt_length: int
    constraint: Constraint | None
    stop_token_ids: frozenset[int]
    allowed_token_ids: frozenset[int] | None
    thinking_budget: int | None
    token_budget: int | None
    """`max_tokens`, if the output must finish within it."""
    reasoner_kwargs: dict[str, Any]
    constrain_reasoning: bool
    answer_prefix_length: int

    @property
    def needs_answer(self) -> bool:
        return self.constraint is not None or self.allowed_token_ids is not None

    @property
    def has_rows(self) -> bool:
        return self.needs_answer or self.thinking_budget is not None

    @property
    def start(self) -> int:
        """The index of the first token that is not just prompt."""
        return self.prompt_length - self.answer_prefix_length
