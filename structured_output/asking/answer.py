"""What a model answered."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from structured_output.errors import StructuredOutputError
from structured_output.manager import StructuredOutputManager
from structured_output.overruling import Note
from structured_output.step.request import Request

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Answer(Generic[T_co]):
    text: str
    finish_reason: Literal["stop", "length", "error"]
    error: StructuredOutputError | None = None
    """Why there is no value."""
    reasoning: str = ""
    steered: bool = False
    overruled: list[Note] = field(default_factory=list)
    _value: Any = field(default=None, repr=False)
    probabilities: dict[str, float] = field(default_factory=dict)
    """Of each choice, most likely first, if the answer was chosen from a list."""

    @property
    def value(self) -> T_co:
        """Raises `error` if there is none, so that a caller never holds half an answer unawares."""
        if self.error is not None:
            raise self.error
        value: T_co = self._value
        return value


def refused(error: StructuredOutputError) -> Answer[Any]:
    """The answer to a prompt that could not be run."""
    return Answer("", "error", error)


def is_refused(answer: Answer[Any]) -> bool:
    return answer.error is not None and answer.error.kind == "call"


def unless_refused(answer: Answer[T_co]) -> Answer[T_co]:
    """With one prompt, a bad one is a wrong call."""
    if answer.error is not None and is_refused(answer):
        raise answer.error
    return answer


def answer_of(
    manager: StructuredOutputManager,
    request: Request,
    finish_reason: Literal["stop", "length", "error"],
    overruled: list[Note],
) -> Answer[Any]:
    reasoning, text = manager.text(request)
    value, error = None, None
    if finish_reason == "length":
        error = _truncated(request)
    elif request.error is not None:
        finish_reason = "error"
        problem = f"the output failed after {len(request.output_token_ids)} tokens: {request.error}"
        error = StructuredOutputError(problem, kind=request.error.kind)
    else:
        try:
            value = text if request.constraint is None else request.constraint.parse(text)
        except StructuredOutputError as refusal:  # A type's own validators run only here.
            finish_reason, error = "error", refusal
    return Answer(text, finish_reason, error, reasoning, request.steered, overruled, value)


def _truncated(request: Request) -> StructuredOutputError:
    length, constraint = len(request.output_token_ids), request.constraint
    advice = "; raise max_tokens (--max-tokens)"
    if request.max_tokens is None or length < request.max_tokens:
        advice = ": the model's context is full"
    # A call that was steered to its end is valid, and would be run with arguments that were cut off.
    elif (
        constraint and constraint.kind not in ("tools", "structural_tag") and not request.finish_within_budget
    ):
        advice += ", or settle for less with finish_within_budget (--finish-within-budget)"
    return StructuredOutputError(f"the output was truncated at {length} tokens{advice}", kind="limit")
