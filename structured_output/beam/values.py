"""What a beam search takes and what it returns."""

from __future__ import annotations

from dataclasses import dataclass
from math import isfinite
from numbers import Integral, Real
from typing import Literal

from structured_output.errors import StructuredOutputError
from structured_output.step.request import Request

FinishReason = Literal["stop", "length", "abort", "error"]


@dataclass(frozen=True, kw_only=True)
class BeamOptions:
    """`max_tokens`, further stop ids and `allowed_token_ids` are options of the `Request`."""

    width: int = 4
    temperature: float = 1.0
    """Rescales the model's distribution before the mask. 0 leaves it as it is, like 1."""
    length_penalty: float = 1.0
    """A result's score is its cumulative log-probability over its length to this power."""
    ignore_eos: bool = False
    keep_stop_token: bool = False
    skip_special_tokens: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.width, Integral) or self.width < 1:
            raise StructuredOutputError(
                f"the beam width must be a whole number, 1 or more, not {self.width!r}"
            )
        if not isinstance(self.temperature, Real) or not isfinite(self.temperature) or self.temperature < 0:
            raise StructuredOutputError(f"temperature must be a number, 0 or more, not {self.temperature!r}")
        if not isinstance(self.length_penalty, Real) or not abs(self.length_penalty) <= 32:
            raise StructuredOutputError(
                f"length_penalty must be a number from -32 to 32, not {self.length_penalty!r}"
            )


@dataclass(frozen=True, kw_only=True)
class BeamResult:
    text: str
    token_ids: list[int]
    logprobs: list[float]
    """One for each step, so also for a stop token that is not kept."""
    cumulative_logprob: float
    score: float
    finish_reason: FinishReason
    stop_reason: int | None
    """The stop token, if the finish reason is "stop"."""
    error: Exception | None
    request: Request
    """The beam's own fork. `manager.text(request)` splits the reasoning from the answer."""
