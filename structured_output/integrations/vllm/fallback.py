"""vLLM's own managers, for the requests that we cannot serve."""

from __future__ import annotations

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from inspect import unwrap
from threading import Lock
from types import SimpleNamespace
from typing import Any, NamedTuple

from structured_output.integrations.stock.deep_stack import on_a_deep_stack

_THREADS = 2

logger = logging.getLogger("vllm.structured_output")


def _validated(params: Any, model_config: Any, config: Any, tokenizer: Any) -> Any:
    """A copy of the `StructuredOutputsParams` that names its `_backend`. Raises if vLLM refuses them."""
    from vllm import SamplingParams

    sampling_params = SamplingParams()
    sampling_params.structured_outputs = validated = copy(params)
    validated._backend = None
    validate = unwrap(SamplingParams._validate_structured_outputs)  # The plugin has wrapped it.
    on_a_deep_stack(lambda: validate(sampling_params, model_config, config, tokenizer), _size(params))
    return validated


def _size(params: Any) -> int:
    return len(str(params.json or params.regex or params.grammar or params.structural_tag or params.choice))


class Served(NamedTuple):
    manager: Any
    """vLLM's own manager, which takes all of the scheduler's calls for this request."""
    grammar: Any


class VllmFallback:
    """It builds nothing until a request needs it."""

    def __init__(self, vllm_config: Any, *, synchronous: bool) -> None:
        self._config = vllm_config
        self._synchronous = synchronous
        self._threads = ThreadPoolExecutor(_THREADS, "structured-output-fallback")
        self._managers: dict[str, Any] = {}
        """One for each backend, since a manager of vLLM 0.34 cannot mix them."""
        self._lock = Lock()
        self.served = 0

    def start(self, request_id: str, sampling_params: Any, refusal: str) -> Future[Served]:
        """`refusal` is our reason, for the log. The future has an exception if vLLM refuses too."""
        future = self._threads.submit(self._serve, request_id, sampling_params, refusal)
        if self._synchronous:
            future.exception()
        return future

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for manager in self._managers.values():
            manager.clear_backend()
        self._managers.clear()

    def _serve(self, request_id: str, sampling_params: Any, refusal: str) -> Served:
        served = self._compile(request_id, sampling_params)
        with self._lock:
            self.served += 1
        logger.warning("vLLM's own backend serves request %s, with no final check: %s", request_id, refusal)
        return served

    def _compile(self, request_id: str, sampling_params: Any) -> Served:
        from vllm.tokenizers import cached_tokenizer_from_config
        from vllm.v1.structured_output.request import StructuredOutputRequest

        model, options = self._config.model_config, self._config.structured_outputs_config
        tokenizer = cached_tokenizer_from_config(model_config=model)
        params = _validated(sampling_params.structured_outputs, model, options, tokenizer)
        # The scheduler is polling the real request, so vLLM's manager gets a stand-in.
        structured = StructuredOutputRequest(params=params)
        request = SimpleNamespace(
            request_id=request_id, sampling_params=copy(sampling_params), structured_output_request=structured
        )
        request.sampling_params.structured_outputs = params
        manager = self._manager_for(params._backend)
        on_a_deep_stack(lambda: manager.grammar_init(request), _size(params))
        if isinstance(structured.grammar, Exception):
            raise structured.grammar
        return Served(manager, structured.grammar)

    def _manager_for(self, backend: str) -> Any:
        from vllm.v1.structured_output import StructuredOutputManager

        with self._lock:
            if backend not in self._managers:
                self._managers[backend] = StructuredOutputManager(self._config)
                self._managers[
                    backend
                ]._use_async_grammar_compilation = False  # Its threads' stacks are small.
            return self._managers[backend]
