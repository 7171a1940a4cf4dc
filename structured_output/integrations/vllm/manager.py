"""The five calls that vLLM's engine core and scheduler make."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from structured_output.errors import StructuredOutputError
from structured_output.integrations.vllm.failures import stop_reason_for
from structured_output.integrations.vllm.options import constraint_for, engine_options, options_for
from structured_output.integrations.vllm.session import Compiling, Session
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request

TESTED_VERSION = "0.35.0"

# A child of vLLM's logger, so that it prints with the server's other messages.
logger = logging.getLogger("vllm.structured_output")


class VllmStructuredOutputManager:
    """Takes the place of `vllm.v1.structured_output.StructuredOutputManager`."""

    def __init__(self, vllm_config: Any) -> None:
        import vllm

        if vllm.__version__.partition("+")[0] != TESTED_VERSION:
            logger.warning(
                "structured-output has been tested with vLLM %s only, and this is vLLM %s. It relies on "
                "vLLM's internals, so it may fail or give wrong masks.",
                TESTED_VERSION,
                vllm.__version__,
            )
        if vllm.envs.VLLM_USE_RUST_FRONTEND:
            logger.warning(
                "With VLLM_USE_RUST_FRONTEND, structured-output cannot add its lines to /metrics, an output "
                "that ends at a stop string gets no final check, and the front end still refuses the "
                "schemas that vLLM's own backends cannot serve."
            )
        self._config = config = vllm_config.structured_outputs_config
        if config.backend == "outlines":
            raise StructuredOutputError(
                "structured-output has no outlines backend; use auto, xgrammar or guidance"
            )
        self._max_drafts: int = vllm_config.num_speculative_tokens
        self._parser_cls = _parser_class(config)
        self._max_length: int = vllm_config.model_config.max_model_len
        transfer = vllm_config.kv_transfer_config
        self._only_prefills = transfer is not None and transfer.kv_role == "kv_producer"
        self._has_seen_turns = False
        manager_options, self._defaults = engine_options(vllm_config.additional_config)
        self._manager: StructuredOutputManager | None = None
        try:
            self._manager = _build_manager(vllm_config, manager_options)
        except StructuredOutputError as error:
            # vLLM builds a manager for every model, also one that will never be asked for a constraint.
            self._unavailable = str(error)
            logger.warning("Requests for structured output will fail: %s", error)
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
        params = request.sampling_params
        try:
            options = options_for(params, self._config, self._defaults)
            # A disaggregated prefill is asked for one token. The engine that decodes has the client's budget.
            is_prefill = self._only_prefills or (request.kv_transfer_params or {}).get("do_remote_decode")
            output = Request(
                request.request_id,
                (),
                constraint_for(structured.params, options),
                stop_token_ids=params.all_stop_token_ids,
                allowed_token_ids=params.allowed_token_ids,
                max_tokens=max(min(request.max_tokens, self._max_length - request.num_prompt_tokens), 1),
                finish_within_budget=options.get("finish_within_budget", False) and not is_prefill,
            )
            self.manager.grammar_init(output)
            session = Session(self.manager, output, self._parser_cls, request)
            self._has_seen_turns |= request.resumable
            # A step reads our own attribute: vLLM's `grammar` is a property that costs as much as a row.
            structured.session, structured.grammar = session, Compiling(self.manager, session)
        except StructuredOutputError as error:
            structured.grammar = StructuredOutputError(str(error))  # The traceback would hold the request.

    def trim_spec_tokens(self, request: Any, spec_tokens: list[int]) -> list[int]:
        """The acceptable drafts and the first refused one.

        That one is left for its mask to reject: dropping a draft for its value would bias rejection sampling.
        """
        if (structured := request.structured_output_request) is None:
            return spec_tokens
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
        """`num_speculative_tokens + 1` rows for each request, however many drafts it has."""
        if not structured_output_request_ids:
            return None
        batch = [requests[request_id] for request_id in structured_output_request_ids]
        for request in batch if self._has_seen_turns else ():
            request.structured_output_request.session.follow_turns(request)
        outputs = [request.structured_output_request.session.output for request in batch]
        padded, size = {}, self._max_drafts
        for request_id in structured_output_request_ids if size else ():
            drafts = scheduled_spec_decode_tokens.get(request_id, ())
            padded[request_id] = drafts if len(drafts) == size else [*drafts, *[-1] * size][:size]
        return self.manager.masks(outputs, padded).bitmask

    def accept_tokens(self, request: Any, new_token_ids: list[int]) -> bool:
        """The tokens are already appended to `request`. False makes vLLM end it with an error."""
        if (structured := request.structured_output_request) is None or not new_token_ids:
            return True
        if (error := structured.session.accept(request, new_token_ids)) is not None:
            logger.error("Structured output failed for request %s: %s", request.request_id, error)
            request.stop_reason = stop_reason_for(error)
        return error is None

    def clear_backend(self) -> None:
        if self._manager is not None:
            self._manager.close()


def _build_manager(vllm_config: Any, options: Mapping[str, Any]) -> StructuredOutputManager:
    from vllm.tokenizers import cached_tokenizer_from_config

    model = vllm_config.model_config
    if model.skip_tokenizer_init:
        raise StructuredOutputError("structured output needs a tokenizer, but skip_tokenizer_init is set")
    return StructuredOutputManager(
        cached_tokenizer_from_config(model_config=model),
        model.get_vocab_size(),
        vllm_config.structured_outputs_config.backend,
        # There each rank runs its own scheduler, and all must admit a request at the same step.
        synchronous=vllm_config.parallel_config.distributed_executor_backend == "external_launcher",
        **options,
    )


def _parser_class(config: Any) -> Any:
    from vllm.reasoning import ReasoningParserManager

    if config.reasoning_parser_plugin:
        ReasoningParserManager.import_reasoning_parser(config.reasoning_parser_plugin)
    if not config.reasoning_parser or config.enable_in_reasoning:
        return None
    return ReasoningParserManager.get_reasoning_parser(config.reasoning_parser)
