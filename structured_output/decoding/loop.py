"""The scheduler. Each step: admit, draft, mask, run the model, sample, advance."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any, Literal

import torch

from structured_output.decoding.generation import Generation
from structured_output.decoding.runner import Chunk, Runner, context_length
from structured_output.decoding.sampler import Sampling
from structured_output.errors import StructuredOutputError
from structured_output.manager import StructuredOutputManager
from structured_output.overruling import Ban, bans_in
from structured_output.step.request import Request, Status

MOST_DRAFTS = 16
_COMPILE_POLL_SECONDS = 0.001
# What one more token adds to a pass, as a share of a pass with one token. On a CPU, nine cost twice one.
_TOKEN_COST_ON_CPU = 1 / 8
_TOKEN_COST_ELSEWHERE = 1 / 64


@dataclass
class Statistics:
    """Totals since the loop was built."""

    forward_passes: int = 0
    tokens: int = 0
    drafted: int = 0  # Draft tokens that went to the model.
    accepted: int = 0
    forced: int = 0  # Tokens appended without sampling.


class DecodeLoop:
    """Continuous batching over a transformers model. Constrained and free requests share each pass."""

    def __init__(
        self,
        model: Any,
        manager: StructuredOutputManager,
        *,
        max_batch: int = 8,
        num_drafts: int = MOST_DRAFTS,
        forced_tokens: Literal["off", "draft", "append"] = "off",
    ) -> None:
        if max_batch < 1:
            raise StructuredOutputError(f"max_batch must be at least 1, not {max_batch}")
        if num_drafts < 0:
            raise StructuredOutputError(f"num_drafts must not be negative, but is {num_drafts}")
        if forced_tokens not in ("off", "draft", "append"):
            raise StructuredOutputError(f"forced_tokens must be off, draft or append, not {forced_tokens!r}")
        self.statistics = Statistics()
        self._manager = manager
        self._runner = Runner(model)
        self.model = model
        self.max_batch = max_batch
        self.context_length = context_length(model)
        self._num_drafts = num_drafts
        self._forced_tokens = forced_tokens
        self._waiting: dict[str, Generation] = {}
        self._running: dict[str, Generation] = {}

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def add(self, request: Request, sampling: Sampling | None = None) -> Generation:
        """Queue a request and start compiling its constraint. The result fills in as the loop runs."""
        if request.request_id in self._waiting or request.request_id in self._running:
            raise StructuredOutputError(f"request {request.request_id!r} is already in the loop")
        limit = self._runner.room_after(request.prompt_token_ids)
        if request.max_tokens is not None:
            limit = min(limit, request.max_tokens)
        generation = Generation(request, sampling or Sampling(), limit, self.model.device)
        self._manager.grammar_init(request)
        self._waiting[request.request_id] = generation
        return generation

    def run(self) -> None:
        while self.busy:
            self.step()

    def step(self) -> list[Generation]:
        """At most one forward pass. Returns the generations that it finished."""
        self._admit()
        if self._forced_tokens == "append":
            for generation in self._running.values():
                self._append_forced(generation)
        if batch := {key: each for key, each in self._running.items() if not each.finish_reason}:
            self._decode(batch)
        finished = [generation for generation in self._running.values() if generation.finish_reason]
        for generation in finished:
            self._manager.release(generation.request)
            del self._running[generation.request.request_id]
        return finished

    def _admit(self) -> None:
        """A request that is still compiling holds up no other. The loop waits only with nothing to run."""
        for request_id, generation in list(self._waiting.items()):
            if len(self._running) == self.max_batch:
                break
            if self._manager.status(generation.request) is not Status.COMPILING:
                self._running[request_id] = self._waiting.pop(request_id)
                self._check_finished(generation)
        if self._waiting and not self._running:
            time.sleep(_COMPILE_POLL_SECONDS)

    def _decode(self, batch: dict[str, Generation]) -> None:
        drafts = self._drafts(batch)
        masks = self._manager.masks([generation.request for generation in batch.values()], drafts)

        first_rows, height = {}, 0
        for request_id in batch:
            first_rows[request_id] = height
            height += len(drafts[request_id]) + 1
        logits = self._runner.forward([_chunk(batch[request_id], drafts[request_id]) for request_id in batch])
        # On a GPU the pass is still running here. `prepare` reads no logits, so its work hides behind it.
        prepared = masks.prepare(first_rows, like=logits)
        self.statistics.forward_passes += 1
        unmasked = logits.clone()
        prepared.apply(logits)
        bans = bans_in(unmasked, logits)

        for request_id, generation in batch.items():
            if request_id in masks.failed:
                generation.finish_reason = "error"
            else:
                rows = slice(first_rows[request_id], None)
                self._sample(generation, logits[rows], drafts[request_id], bans[rows])

    def _drafts(self, batch: dict[str, Generation]) -> dict[str, list[int]]:
        requests = [generation.request for generation in batch.values()]
        least_chance = _chance_that_pays(self.model.device, len(batch))
        drafts = self._manager.propose(requests, self._num_drafts, least_chance=least_chance)
        for request_id, generation in batch.items():
            draft = drafts[request_id]
            if self._forced_tokens == "draft":
                draft = max(draft, self._manager.forced_tokens(generation.request), key=len)
            drafts[request_id] = draft[: generation.room - 1]
            self.statistics.drafted += len(drafts[request_id])
        return drafts

    def _sample(
        self, generation: Generation, logits: torch.Tensor, drafts: list[int], bans: list[Ban | None]
    ) -> None:
        """Every token is sampled from the model. A draft that matches it only makes the next row usable."""
        sampled = []
        for row, draft in enumerate([*drafts, None]):
            token = generation.sampler.draw(logits[row])
            sampled.append(token)
            self._append(generation, token)
            self.statistics.accepted += token == draft
            if token != draft or generation.finish_reason:
                break
        generation.record_sampled(logits[: len(sampled)], sampled, bans[: len(sampled)])
        generation.cached = len(generation.request.all_token_ids) - 1

    def _append_forced(self, generation: Generation) -> None:
        if generation.finish_reason:
            return
        for token in self._manager.forced_tokens(generation.request):
            self._append(generation, token)
            generation.record_forced(token)
            self.statistics.forced += 1
            if generation.finish_reason:
                break

    def _append(self, generation: Generation, token: int) -> None:
        generation.request.append_output_token_ids([token])
        self._manager.advance(generation.request)
        self.statistics.tokens += 1
        self._check_finished(generation)

    def _check_finished(self, generation: Generation) -> None:
        status = self._manager.status(generation.request)
        if status is Status.FAILED:
            generation.finish_reason = "error"
        elif status is Status.FINISHED:
            generation.finish_reason = "stop"
        elif generation.room <= 0:
            generation.finish_reason = "length"


def _chance_that_pays(device: torch.device, batch_size: int) -> float:
    """A draft token costs its share of this pass. If it is right, it saves its request's share of another."""
    cost = _TOKEN_COST_ON_CPU if device.type == "cpu" else _TOKEN_COST_ELSEWHERE
    pass_without_drafts = 1 + cost * (batch_size - 1)
    return cost / (pass_without_drafts / batch_size)


def _chunk(generation: Generation, drafts: list[int]) -> Chunk:
    """There is a row of logits after the latest token, and one after each draft."""
    new = generation.request.all_token_ids[generation.cached :]
    logits_after = list(range(len(new) - 1, len(new) + len(drafts)))
    return Chunk(generation.request.request_id, generation.cached, new + drafts, logits_after)
