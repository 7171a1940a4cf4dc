"""One request's way of drawing a token from masked logits."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch

from structured_output.errors import StructuredOutputError
from structured_output.sampling import keep_top

_COLDEST = 1e-6  # Far below this, a temperature rounds to 0 in float32.


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How to sample, and what to record about each token."""

    temperature: float = 0.0  # 0 is greedy.
    top_k: int = 0
    top_p: float = 1.0
    seed: int | None = None
    sampling_masks: bool = False
    logprobs: int | None = None  # How many of the most likely tokens to record.

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise StructuredOutputError(f"temperature must be finite and at least 0, not {self.temperature}")
        if not 0 < self.top_p <= 1:
            raise StructuredOutputError(f"top_p must be above 0 and at most 1, not {self.top_p}")
        for name in ("top_k", "seed", "logprobs"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and 0 <= value < 2**63):
                raise StructuredOutputError(f"{name} must be an integer from 0 to 2**63 - 1, not {value}")


class Sampler:
    """Uses its own generator, once a token, so neither the batch nor drafts change a seed's text."""

    def __init__(self, sampling: Sampling, device: torch.device) -> None:
        self._sampling = sampling
        self._generator = torch.Generator(device)
        self._generator.manual_seed(self._generator.seed() if sampling.seed is None else sampling.seed)

    def draw(self, row: torch.Tensor) -> int:
        """Leaves in `row` the logits that the token was drawn from."""
        temperature = self._sampling.temperature
        if temperature:
            row /= max(temperature, _COLDEST)
        keep_top(row[None], self._sampling.top_k, self._sampling.top_p)
        if not temperature:
            return int(row.argmax())
        return int(torch.multinomial(row.softmax(dim=0), 1, generator=self._generator))
