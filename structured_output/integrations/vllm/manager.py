"""The five calls that vLLM's engine core and scheduler make."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from structured_output.errors import StructuredOutputError
from structured_output.integrations.stock.handover import is_guard
from structured_output.integrations.vllm.admission import Admission
from structured_output.integrations.vllm.failures import stop_reason_for
from structured_output.integrations.vllm.fallback import Served, VllmFallback
from structured_output.integrations.vllm.options import (
    engine_options,
    may_fall_back,
    options_for,
    served_constraint,
    tokenizer_of,
)
from structured_output.integrations.vllm.reasoning import parser_class
from structured_output.integrations.vllm.session import Session
from structured_output.integrations.vllm.steering import STEERED
from structured_output.integrations.vllm.stock_backend import AutoChoice
from structured_output.kernels.plan import word_count
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request

SUPPORTED_VERSIONS = ("0.34", "0.35", "0.36")
SUPPORTED_RANGE = f"{SUPPORTED_VERSIONS[0]} to {SUPPORTED_VERSIONS[-1]}"

# A child of vLLM's logger, so that it prints with the server's other messages.
logger = logging.getLogger("vllm.structured_output")


class VllmStructuredOutputManager:
    """Takes the place of `vllm.v1.structured_output.StructuredOutputManager`."""

    def __init__(self, vllm_config: Any) -> None:
        import vllm

        if ".".join(vllm.__version__.split(".")[:2]) not in SUPPORTED_VERSIONS:
            logger.warning(
                "structured-output supports vLLM %s, and this is vLLM %s. It relies on "
                "vLLM's internals, so it may fail or give wrong masks.",
                SUPPORTED_RANGE,
                vllm.__version__,
            )
        if vllm.envs.VLLM_USE_RUST_FRONTEND:
            logger.warning(
                "With VLLM_USE_RUST_FRONTEND, structured-output cannot add its lines to /metrics, an output "
                "that ends at a stop string gets no final check, and the front end still refuses the "
                "schemas that vLLM's own backends cannot serve."
            )
        self._config = config = vllm_config.structured_outputs_config
        # From 0.36, an engine that only prefills may make drafts and verify none.
        self._max_drafts: int = getattr(
            vllm_config, "num_spec_tokens_for_verification", vllm_config.num_speculative_tokens
        )
        self._words: int = word_count(vllm_config.model_config.get_vocab_size())
        self._parser_cls = parser_class(config)
        self._max_length: int = vllm_config.model_config.max_model_len
        transfer = vllm_config.kv_transfer_config
        self._only_prefills = transfer is not None and transfer.kv_role == "kv_producer"
        self._has_seen_turns = False
        self._options = engine_options(vllm_config.additional_config)
        # There each rank runs its own scheduler, and all must admit a request at the same step.
        synchronous = vllm_config.parallel_config.distributed_executor_backend == "external_launcher"
        self.fallback = VllmFallback(vllm_config, synchronous=synchronous)
        self._manager: StructuredOutputManager | None = None
        try:
            tokenizer = tokenizer_of(vllm_config.model_config)
            self._auto_choice = AutoChoice(tokenizer)
            self._manager = StructuredOutputManager(
                tokenizer,
                vllm_config.model_config.get_vocab_size(),
                config.backend if config.backend in ("xgrammar", "guidance") else "auto",
                synchronous=synchronous,
                **self._options.manager,
            )
        except StructuredOutputError as error:
            # vLLM builds a manager for every model, also one that will never be asked for a constraint.
            self._unavailable = str(error)
            logger.warning("structured-output cannot serve this model: %s", error)
        else:
            logger.info("Structured outputs are served by structured-output.")

    @property
    def manager(self) -> StructuredOutputManager:
        """The manager underneath, for its `stats()`."""
        if self._manager is None:
            raise StructuredOutputError(self._unavailable)
        return self._manager

    def grammar_init(self, request: Any) -> None:
        """Starts the compile. The scheduler finds any error in the request's `grammar`."""
        structured = request.structured_output_request
        if structured is None:
            return
        try:
            options = options_for(request.sampling_params, self._config, self._options.defaults)
        except StructuredOutputError as error:
            structured.grammar = StructuredOutputError(str(error))  # The traceback would hold the request.
            return
        ours: Session | StructuredOutputError
        try:
            # A step reads our own attribute: vLLM's `grammar` is a property that costs as much as a row.
            ours = structured.session = self._start(request, options)
        except StructuredOutputError as error:
            ours = StructuredOutputError(str(error), kind=error.kind)
        fall_back = partial(self._fall_back, request.request_id, request.sampling_params, options)
        structured.grammar = Admission(structured, ours, fall_back)

    def _start(self, request: Any, options: Mapping[str, Any]) -> Session:
        manager, params = self.manager, request.sampling_params
        constraint = served_constraint(
            request.structured_output_request.params, options, self._config, self._auto_choice
        )
        # A disaggregated prefill is asked for one token. The engine that decodes has the client's budget.
        is_prefill = self._only_prefills or (request.kv_transfer_params or {}).get("do_remote_decode")
        output = Request(
            request.request_id,
            (),
            constraint,
            stop_token_ids=params.all_stop_token_ids,
            allowed_token_ids=params.allowed_token_ids,
            max_tokens=max(min(request.max_tokens, self._max_length - request.num_prompt_tokens), 1),
            finish_within_budget=options.get("finish_within_budget", False) and not is_prefill,
        )
        manager.grammar_init(output)
        self._has_seen_turns |= request.resumable
        return Session(manager, output, self._parser_cls, request)

    def _fall_back(
        self, request_id: str, params: Any, options: Mapping[str, Any], refusal: StructuredOutputError
    ) -> Future[Served] | None:
        if not may_fall_back(options) or is_guard(refusal, self._options.chosen_limits):
            return None
        return self.fallback.start(request_id, params, str(refusal))

    def trim_spec_tokens(self, request: Any, spec_tokens: list[int]) -> list[int]:
        """The acceptable drafts and the first refused one.

        That one is left for its mask to reject: dropping a draft for its value would bias rejection sampling.
        """
        if (structured := request.structured_output_request) is None:
            return spec_tokens
        if structured.session is None:
            return list(structured.stock_manager.trim_spec_tokens(request, spec_tokens))
        if self._has_seen_turns:
            structured.session.follow_turns(request)
        count = len(self.manager.validate_tokens(structured.session.output, spec_tokens))
        # A -1 is padding, or an async scheduler's placeholder.
        is_draft = count < len(spec_tokens) and spec_tokens[count] >= 0
        return spec_tokens[: count + is_draft]

    def grammar_bitmask(
        self,
        requests: Mapping[str, Any],
        structured_output_request_ids: Sequence[str],
        scheduled_spec_decode_tokens: Mapping[str, list[int]],
    ) -> NDArray[np.int32] | None:
        """Each request has a row for each draft that the engine can verify, and one more."""
        names, drafts = structured_output_request_ids, scheduled_spec_decode_tokens
        if not names:
            return None
        if self.fallback.served and any(_stock_manager_of(requests[name]) for name in names):
            return self._mixed_rows(requests, names, drafts)
        return self._rows(requests, names, drafts)

    def _rows(
        self, requests: Mapping[str, Any], names: Sequence[str], scheduled: Mapping[str, list[int]]
    ) -> NDArray[np.int32]:
        batch = [requests[name] for name in names]
        for request in batch if self._has_seen_turns else ():
            request.structured_output_request.session.follow_turns(request)
        outputs = [request.structured_output_request.session.output for request in batch]
        padded, size = {}, self._max_drafts
        for name in names if size else ():
            drafts = scheduled.get(name, ())
            padded[name] = drafts if len(drafts) == size else [*drafts, *[-1] * size][:size]
        return self.manager.masks(outputs, padded).bitmask

    def _mixed_rows(
        self, requests: Mapping[str, Any], names: Sequence[str], drafts: Mapping[str, list[int]]
    ) -> NDArray[np.int32]:
        """The rows of a batch in which vLLM's own managers serve some requests."""
        places_by_owner: dict[Any, list[int]] = {}
        for place, name in enumerate(names):
            places_by_owner.setdefault(_stock_manager_of(requests[name]), []).append(place)
        height = self._max_drafts + 1
        blocks = np.zeros((len(names), height, self._words), dtype=np.int32)
        for owner, places in places_by_owner.items():
            fill = self._rows if owner is None else owner.grammar_bitmask
            # In vLLM 0.34, a backend's rows may be as wide as the tokenizer and not as the logits.
            rows = fill(requests, [names[place] for place in places], drafts)[:, : self._words]
            blocks[places, :, : rows.shape[1]] = rows.reshape(len(places), height, -1)
        return blocks.reshape(-1, self._words)

    def accept_tokens(self, request: Any, new_token_ids: list[int]) -> bool:
        """The tokens are already appended to `request`. False makes vLLM end it with an error."""
        if (structured := request.structured_output_request) is None or not new_token_ids:
            return True
        if (session := structured.session) is None:
            return bool(structured.stock_manager.accept_tokens(request, new_token_ids))
        if (error := session.accept(request, new_token_ids)) is not None:
            logger.error("Structured output failed for request %s: %s", request.request_id, error)
            request.stop_reason = stop_reason_for(error)
        elif session.output.finish_within_budget and session.output.steered:
            request.stop_reason = STEERED
        return error is None

    def clear_backend(self) -> None:
        self.fallback.close()
        if self._manager is not None:
            self._manager.close()


def _stock_manager_of(request: Any) -> Any:
    """None for a request that this library serves."""
    structured = request.structured_output_request
    return structured.stock_manager if structured.session is None else None
