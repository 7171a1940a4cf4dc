"""A request, as a scheduler sees it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any, SupportsIndex

from structured_output._core import ints_of
from structured_output.compiling.program import Program
from structured_output.constraint import Constraint
from structured_output.errors import StructuredOutputError, whole_number
from structured_output.step.handle import Handle
from structured_output.step.options import RequestOptions
from structured_output.step.record import Record
from structured_output.step.services import Services
from structured_output.step.state import RequestState
from structured_output.tokens.vocabulary import as_ints, token_ids


class Status(Enum):
    COMPILING = "compiling"
    READY = "ready"
    FINISHED = "finished"
    FAILED = "failed"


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
        self.constraint = constraint
        stops = () if stop_token_ids is None else stop_token_ids
        self.stop_token_ids = frozenset(token_ids(stops, "stop_token_ids"))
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
        if not (reasoner_kwargs is None or isinstance(reasoner_kwargs, Mapping)):
            raise StructuredOutputError(f"reasoner_kwargs must be a dict, not {reasoner_kwargs!r}")
        self.reasoner_kwargs = dict(reasoner_kwargs or {})
        self.constrain_reasoning = constrain_reasoning
        self.answer_prefix_length = _count("answer_prefix_length", answer_prefix_length, 0) or 0
        if self.answer_prefix_length > len(self.prompt_token_ids):
            raise StructuredOutputError("answer_prefix_length is longer than the prompt")
        self._handle = Handle(self.prompt_token_ids, Record())
        if constrain_reasoning or answer_prefix_length:
            self._handle.reasoning_ended = True
        self._has_rows = not (constraint is None and allowed_token_ids is None and thinking_budget is None)

    @property
    def structured_output_request(self) -> Handle | None:
        """None if there is nothing to constrain."""
        return self._handle if self._has_rows else None

    @property
    def all_token_ids(self) -> list[int]:
        return self._handle.tokens

    @all_token_ids.setter
    def all_token_ids(self, tokens: list[int]) -> None:
        self._handle.tokens[:] = tokens

    @property
    def output_token_ids(self) -> list[int]:
        return self.all_token_ids[len(self.prompt_token_ids) :]

    @property
    def error(self) -> StructuredOutputError | None:
        state = self._handle.poll()
        return state.record.error if state else None

    @property
    def backend(self) -> str | None:
        """The backend that serves the constraint, once it is compiled."""
        return program.backend if (program := self._program) else None

    @property
    def unenforced(self) -> list[str]:
        """JSON pointers of the keywords that are checked at the stop token instead of by masks."""
        return list(program.unenforced) if (program := self._program) else []

    @property
    def steered(self) -> bool:
        """Whether `finish_within_budget` has taken a choice away from the model."""
        if (state := self._handle.state) is None:
            return False
        with state.services.lock:  # A step on another thread may stand at a draft.
            return state.course.is_steered

    @property
    def _program(self) -> Program | None:
        state = self._handle.poll()
        return state.program if state else None

    def append_output_token_ids(self, token_ids: int | Iterable[int]) -> None:
        try:
            ids = ints_of(token_ids) if type(token_ids) is list else _as_list(token_ids)
        except TypeError:
            ids = _as_list(token_ids)  # Raises with a clear message.
        self._handle.tokens.extend(ids)

    def __repr__(self) -> str:
        return f"Request({self.request_id!r}, {self.constraint!r})"


def handle_of(request: Request, services: Services) -> Handle:
    if not isinstance(request, Request):
        raise StructuredOutputError(f"expected a Request, not a {type(request).__name__}")
    owner = request._handle.services
    if owner is not None and owner is not services:
        problem = "belongs to another manager; move a copy of it with pickle or copy.deepcopy"
        raise StructuredOutputError(f"request {request.request_id!r} {problem}")
    return request._handle


def start(request: Request, services: Services) -> None:
    """Does nothing to a request that has been started."""
    with services.start_lock:
        handle, vocabulary = handle_of(request, services), services.vocabulary
        if handle.services is not None:
            return
        vocabulary.check_ids(request.stop_token_ids, "stop_token_ids", vocabulary.width)
        vocabulary.check_ids(request.allowed_token_ids or frozenset(), "allowed_token_ids")
        options = RequestOptions(
            len(request.prompt_token_ids),
            request.constraint,
            request.stop_token_ids,
            request.allowed_token_ids,
            request.thinking_budget,
            request.max_tokens if request.finish_within_budget else None,
            request.reasoner_kwargs,
            request.constrain_reasoning,
            request.answer_prefix_length,
        )
        handle.start(services, options)


def state_of(request: Request, services: Services) -> RequestState:
    """Raises unless the request is past compiling. A free request needs no `grammar_init`."""
    handle = handle_of(request, services)
    if not request._has_rows:
        start(request, services)
    state = handle.poll()
    if state is None:
        problem = "is still compiling" if handle.services else "has not been passed to grammar_init"
        raise StructuredOutputError(f"request {request.request_id!r} {problem}")
    return state


def _as_list(values: Any) -> list[int]:
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, str) or not isinstance(values, Iterable | SupportsIndex):
        raise StructuredOutputError(f"expected token ids, not a {type(values).__name__}")
    return as_ints(values if isinstance(values, Iterable) else [values])


def _count(name: str, value: int | None, least: int) -> int | None:
    return None if value is None else whole_number(name, value, least)
