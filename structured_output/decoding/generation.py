"""A request's progress through the decode loop, and its result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import torch

from structured_output.decoding.sampler import Sampler, Sampling
from structured_output.overruling import Ban
from structured_output.sampling import Logprobs, sampling_masks, top_logprobs
from structured_output.step.request import Request


class Generation:
    """`sampling_masks` and `logprobs` have an entry for each output token, if `Sampling` asked for them."""

    def __init__(self, request: Request, sampling: Sampling, limit: int, device: torch.device) -> None:
        self.request = request
        self.finish_reason: Literal["stop", "length", "error"] | None = None
        self.sampling_masks: list[list[int]] = []
        self.logprobs: list[Logprobs] = []
        self.bans: dict[int, Ban] = {}  # By the index of the output's token.
        self.sampler = Sampler(sampling, device)
        self.cached = 0  # How many of the request's tokens are in the KV cache.
        self._sampling = sampling
        self._limit = limit

    @property
    def room(self) -> int:
        """How many more tokens the output may take."""
        return self._limit - len(self.request.output_token_ids)

    def record_sampled(self, logits: torch.Tensor, tokens: Sequence[int], bans: Sequence[Ban | None]) -> None:
        first = len(self.request.output_token_ids) - len(tokens)
        self.bans |= {index: ban for index, ban in enumerate(bans, first) if ban is not None}
        if self._sampling.sampling_masks:
            self.sampling_masks += sampling_masks(logits).to_nested_list()
        if self._sampling.logprobs is not None:
            self.logprobs += top_logprobs(logits, tokens, self._sampling.logprobs).to_nested_list()

    def record_forced(self, token: int) -> None:
        """No other token could have been appended, so this one had probability 1."""
        if self._sampling.sampling_masks:
            self.sampling_masks.append([token])
        if self._sampling.logprobs is not None:
            self.logprobs.append(Logprobs(token, 0.0, 1, {token: 0.0} if self._sampling.logprobs else {}))
