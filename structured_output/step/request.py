"""A request, and the state that the manager keeps for it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import Enum
from math import inf
from numbers import Integral
from typing import TYPE_CHECKING, Any, SupportsIndex

from structured_output.constraints.constraint import Constraint
from structured_output.errors import StructuredOutputError
from structured_output.tokens.vocabulary import as_ints, token_ids

if TYPE_CHECKING:
    from structured_output.step.gate import Gate
    from structured_output.step.grammar import Grammar
    from structured_output.step.startup import Startup
    from structured_output.step.steering import Steering


class Status(Enum):
    COMPILING = "compiling"
    READY = "ready"
    FINISHED = "finished"
    FAILED = "failed"


class RequestState:
    """Users may read `grammar`, and read or assign the three reasoning attributes."""

    def __init__(self, prompt_length: int) -> None:
        self.reasoner: Any = None
        self.reasoning_ended: bool | None = None
        self.reasoning_end_token_index: int | None = None
        self.startup: Startup | None = None
        """Set from `grammar_init` until the compile's outcome is taken."""
        self.ready: Grammar | None = None
        self.gate: Gate | None = None
        self.steering: Steering | None = None
        self.consumed = prompt_length
        """How many of the request's tokens `advance` has seen."""
        self.plain_until: float = inf
        """Below this many tokens, the token budget cannot change a row."""

    @property
    def unconsumed(self) -> int:
        """The index of the first token that `advance` has yet to give to the grammar."""
        last = self.reasoning_end_token_index
        return self.consumed if last is None else max(self.consumed, last + 1)

    @property
    def grammar(self) -> Grammar | None:
        """None while compiling. After a failed compile, a grammar that accepts nothing."""
        startup = self.startup
        if startup is not None:
            startup.poll(self)
        return self.ready


class Request:
    def __init__(
        self,
        request_id: str,
        prompt_token_ids: Iterable[int],
        constraint: Constraint | None = None,
        *,
        stop_token_ids: Iterable[int] = (),
        allowed_token_ids: Iterable[int] | None = None,
        thinking_budget: int | None = None,
        max_tokens: int | None = None,
        finish_within_budget: bool = False,
        reasoner_kwargs: Mapping[str, Any] | None = None,
        constrain_reasoning: bool = False,
        answer_prefix_length: int = 0,
    ) -> None:
        if constraint is not None and not isinstance(constraint, Constraint):
            raise StructuredOutputError(f"expected a Constraint or None, not a {type(constraint).__name__}")
        self.request_id = request_id
        self.prompt_token_ids = _as_list(prompt_token_ids)
        self.all_token_ids = self.prompt_token_ids[:]
        self.constraint = constraint
        self.stop_token_ids = frozenset(token_ids(stop_token_ids or (), "stop_token_ids"))
        self.allowed_token_ids: frozenset[int] | None = None
        if allowed_token_ids is not None:
            self.allowed_token_ids = frozenset(token_ids(allowed_token_ids, "allowed_token_ids"))
            if not self.allowed_token_ids:
                raise StructuredOutputError("allowed_token_ids is empty; pass None to allow every token")
        self.thinking_budget = _count("thinking_budget", thinking_budget, 0)
        self.max_tokens = _count("max_tokens", max_tokens, 1)
        if finish_within_budget and max_tokens is None:
            raise StructuredOutputError("finish_within_budget needs max_tokens")
        self.finish_within_budget = finish_within_budget
        self.reasoner_kwargs = dict(reasoner_kwargs or {})
        self.constrain_reasoning = constrain_reasoning
        self.answer_prefix_length = _count("answer_prefix_length", answer_prefix_length, 0) or 0
        if self.answer_prefix_length > len(self.prompt_token_ids):
            raise StructuredOutputError("answer_prefix_length is longer than the prompt")
        self._state = RequestState(len(self.prompt_token_ids))
        if constrain_reasoning or answer_prefix_length:
            self._state.reasoning_ended = True
        self._has_rows = not (constraint is None and allowed_token_ids is None and thinking_budget is None)

    @property
    def structured_output_request(self) -> RequestState | None:
        """None if there is nothing to constrain."""
        return self._state if self._has_rows else None

    @property
    def output_token_ids(self) -> list[int]:
        return self.all_token_ids[len(self.prompt_token_ids) :]

    @property
    def error(self) -> StructuredOutputError | None:
        grammar = self._state.grammar
        return grammar.error if grammar else None

    @property
    def backend(self) -> str | None:
        """The backend that serves the constraint, once it is compiled."""
        grammar = self._state.grammar
        return grammar.replay.program.backend.name if grammar and grammar.replay else None

    @property
    def unenforced(self) -> list[str]:
        """JSON pointers of the keywords that are checked at the stop token instead of by masks."""
        grammar = self._state.grammar
        return list(grammar.replay.program.unenforced) if grammar and grammar.replay else []

    @property
    def steered(self) -> bool:
        """Whether `finish_within_budget` has taken a choice away from the model."""
        return self._state.steering is not None and self._state.steering.has_steered

    def append_output_token_ids(self, token_ids: int | Iterable[int]) -> None:
        self.all_token_ids += token_ids if type(token_ids) is list else _as_list(token_ids)

    def _is_plain(self, reasoner_cls: Any, drafts: int) -> bool:
        """Whether the grammar alone decides the next rows, with no reasoning or budget in play."""
        state = self._state
        return len(self.all_token_ids) + drafts < state.plain_until and (
            state.reasoning_ended
            or (reasoner_cls is None and state.reasoner is None and self.thinking_budget is None)
            or not self._has_rows
        )

    def __repr__(self) -> str:
        return f"Request({self.request_id!r}, {self.constraint!r})"


def _as_list(values: Any) -> list[int]:
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, str) or not isinstance(values, Iterable | SupportsIndex):
        raise StructuredOutputError(f"expected token ids, not a {type(values).__name__}")
    return as_ints(values if isinstance(values, Iterable) else [values])


def _count(name: str, value: int | None, least: int) -> int | None:
    if value is not None and (not isinstance(value, Integral) or value < least):
        raise StructuredOutputError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return value
