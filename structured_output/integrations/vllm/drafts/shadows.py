"""A worker's own copy of each request, from which it makes drafts.

The engine's manager is in another process, and under async scheduling it learns of a token too late. So the
worker follows the requests with a manager of its own. That one only proposes. The engine's masks still
decide, so a copy that goes astray costs passes and cannot change an output.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import Any

import torch
from vllm.distributed import get_tp_group

from structured_output.errors import StructuredOutputError
from structured_output.integrations.vllm.options import (
    engine_options,
    options_for,
    served_constraint,
    tokenizer_of,
)
from structured_output.integrations.vllm.reasoning import ParserContext, parser_class, reasoner_for
from structured_output.integrations.vllm.stock_backend import AutoChoice
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request, Status

NO_DRAFT = -1
# A step waits this long for its new requests' compiles. A slower one gets no drafts until it is done.
_PATIENCE_SECONDS = 0.01

logger = logging.getLogger("vllm.structured_output")


class Shadows:
    """With several ranks, the first makes the drafts and sends them to the others."""

    def __init__(self, vllm_config: Any, device: torch.device, req_states: Any) -> None:
        self._device = device
        self._states = req_states
        self._count: int = vllm_config.speculative_config.num_speculative_tokens
        self._group = get_tp_group() if vllm_config.parallel_config.tensor_parallel_size > 1 else None
        self._is_first_rank = self._group is None or self._group.is_first_rank
        self._config = vllm_config.structured_outputs_config
        self._options = engine_options(vllm_config.additional_config)
        self._parser_cls = parser_class(self._config)
        tokenizer = tokenizer_of(vllm_config.model_config)
        self._auto_choice = AutoChoice(tokenizer)
        width = vllm_config.model_config.get_vocab_size()
        self.manager = StructuredOutputManager(tokenizer, width, **self._options.manager)
        self.stop_token = min(self.manager.eos_token_ids)
        self._requests: dict[str, Request] = {}
        self._newest: Request | None = None

    def add(self, data: Any) -> None:
        """`data` is vLLM's `NewRequestData`. After a preemption it comes again, with the output so far."""
        if not self._is_first_rank:
            return
        prompt = data.prefill_token_ids[: data.prompt_len]
        try:
            request = self._new_request(data.req_id, prompt, data.sampling_params)
            self.manager.grammar_init(request)
        except StructuredOutputError as error:
            request = self._unconstrained(data.req_id, prompt, error)
        request.append_output_token_ids(data.prefill_token_ids[data.prompt_len :])
        self._requests[data.req_id] = request
        if request.constraint is not None:
            self._newest = request

    def remove(self, request_ids: Iterable[str]) -> None:
        for request_id in request_ids:
            self._requests.pop(request_id, None)

    def clear(self) -> None:
        self._requests.clear()

    def close(self) -> None:
        self.manager.close()

    def no_drafts(self, batch: Any) -> torch.Tensor:
        return torch.full((batch.num_reqs, self._count), NO_DRAFT, dtype=torch.int64, device=self._device)

    def propose(self, batch: Any, num_sampled: torch.Tensor, least_chance: float) -> torch.Tensor:
        """A row for each request of vLLM's `InputBatch`, padded with `NO_DRAFT`."""
        if self._is_first_rank:
            requests = self._advance(batch.req_ids, self._sampled(batch, num_sampled))
            proposed = self.manager.propose(requests, self._count, least_chance=least_chance)
            padding = [NO_DRAFT] * self._count
            rows = [[*proposed.get(name, ()), *padding][: self._count] for name in batch.req_ids]
            drafts = torch.tensor(rows, dtype=torch.int64).to(self._device)
        else:
            drafts = self.no_drafts(batch)
        if self._group is not None:
            self._group.broadcast(drafts, src=0)
        return drafts

    def _new_request(self, request_id: str, prompt: list[int], params: Any) -> Request:
        if params is None or params.structured_outputs is None:
            return Request(request_id, prompt)
        options = options_for(params, self._config, self._options.defaults)
        constraint = served_constraint(params.structured_outputs, options, self._config, self._auto_choice)
        request = Request(request_id, prompt, constraint, stop_token_ids=params.all_stop_token_ids)
        # A worker is not told what the front end made of the prompt, so the parser reads it.
        context = ParserContext(prompt, request.all_token_ids, unseen=0, arguments={})
        handle: Any = request.structured_output_request
        handle.reasoner = reasoner_for(self._parser_cls, self.manager.tokenizer, context, None)
        return request

    def _unconstrained(
        self, request_id: str, tokens: list[int], cause: StructuredOutputError | None
    ) -> Request:
        logger.debug("Request %s gets drafts from its own text only: %s", request_id, cause)
        return Request(request_id, tokens)

    def _sampled(self, batch: Any, num_sampled: torch.Tensor) -> list[list[int]]:
        """Each request's new tokens, in one copy from the device. It waits for the pass to end."""
        slots = batch.idx_mapping.long()
        history = self._states.all_token_ids.gpu
        first = self._states.total_len.gpu[slots] - num_sampled
        offsets = torch.arange(self._count + 1, device=self._device)
        positions = (first[:, None] + offsets).clamp(0, history.shape[1] - 1)
        rows = torch.cat([num_sampled[:, None], history[slots[:, None], positions]], dim=1).tolist()
        return [tokens[:count] for count, *tokens in rows]

    def _advance(self, request_ids: list[str], sampled: list[list[int]]) -> list[Request]:
        """Gives the requests that can have drafts."""
        manager = self.manager
        if self._newest is not None:
            manager.wait(self._newest, _PATIENCE_SECONDS)
            self._newest = None
        ready = []
        for request_id, tokens in zip(request_ids, sampled, strict=True):
            request = self._requests.get(request_id)
            if request is None or not tokens:  # It is in the middle of its prefill.
                continue
            # The final check is the engine's, and under ignore_eos the output goes on.
            stops = request.stop_token_ids | manager.eos_token_ids
            request.all_token_ids.extend(token for token in tokens if token not in stops)
            if manager.status(request) is Status.COMPILING:
                continue
            if not manager.advance(request):
                request = self._unconstrained(request_id, request.all_token_ids, request.error)
                self._requests[request_id] = request
            ready.append(request)
        return ready
