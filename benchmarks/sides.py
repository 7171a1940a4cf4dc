"""The managers under comparison, each driven as its own scheduler would drive it."""

from __future__ import annotations

import os
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol

import numpy as np

from benchmarks.common import started
from benchmarks.traffic import Document, Move
from structured_output import Constraint, StructuredOutputManager
from structured_output.integrations.vllm import VllmStructuredOutputManager

HAS_VLLM = find_spec("vllm") is not None


class Setting(NamedTuple):
    model: str
    """A name or folder with a config and a tokenizer."""
    tokenizer: Any
    batch: int
    drafts: int


class Side(Protocol):
    def start(self, request: int, document: Document) -> None:
        """Returns when the request is ready."""

    def step(self, moves: list[Move]) -> bool:
        """Validates the drafts, builds the dense bitmask and advances. False if a token was refused."""

    def finish(self, request: int) -> None: ...


class Ours:
    def __init__(self, setting: Setting, backend: str, **request_options: Any) -> None:
        self._options = request_options
        self.manager = StructuredOutputManager(setting.tokenizer, backend=backend)
        self._requests: dict[int, Any] = {}

    def start(self, request: int, document: Document) -> None:
        constraint = Constraint(**{document.kind: document.source})
        self._requests[request] = started(self.manager, constraint, str(request), **self._options)

    def step(self, moves: list[Move]) -> bool:
        manager, requests = self.manager, [self._requests[move.request] for move in moves]
        drafts = {
            each.request_id: move.draft for each, move in zip(requests, moves, strict=True) if move.draft
        }
        if drafts:
            valid = manager.validate_all(requests, drafts)
            drafts = {
                name: valid[name] + [-1] * (len(draft) - len(valid[name])) for name, draft in drafts.items()
            }
        self.bitmask = manager.masks(requests, drafts).bitmask
        for request, move in zip(requests, moves, strict=True):
            request.append_output_token_ids(move.sampled)
        return not any(request.error for request in manager.advance_all(requests))

    def finish(self, request: int) -> None:
        self.manager.release(self._requests.pop(request))


def import_vllm() -> None:
    os.environ.update(VLLM_TARGET_DEVICE="cpu", CUDA_VISIBLE_DEVICES="")
    os.environ.update(VLLM_NO_USAGE_STATS="1", VLLM_LOGGING_LEVEL="ERROR")
    import llguidance.hf  # noqa: F401
    import vllm.v1.request
    import vllm.v1.structured_output  # noqa: F401
    import xgrammar  # noqa: F401


def vllm_config(setting: Setting) -> Any:
    from vllm import config

    scheduler = config.SchedulerConfig(
        max_num_seqs=setting.batch, max_num_batched_tokens=8192, max_model_len=1024, is_encoder_decoder=False
    )
    drafts = setting.drafts and config.SpeculativeConfig(
        method="ngram", num_speculative_tokens=setting.drafts
    )
    return config.VllmConfig(
        model_config=config.ModelConfig(setting.model),
        scheduler_config=scheduler,
        speculative_config=drafts or None,
    )


def preload(setting: Setting) -> None:
    """Loads the modules and tokenizers that each side's process would load again. It compiles nothing."""
    StructuredOutputManager(setting.tokenizer).close()
    if HAS_VLLM:
        VllmStructuredOutputManager(vllm_config(setting)).clear_backend()


class Vllm:
    """vLLM's own manager, or with the backend "auto" this one through its adapter."""

    def __init__(self, setting: Setting, backend: str) -> None:
        from vllm.v1.structured_output import StructuredOutputManager as VllmManager

        manager_cls = VllmStructuredOutputManager if backend == "auto" else VllmManager
        self._manager = manager_cls(vllm_config(setting))
        self._backend, self._eos = backend, setting.tokenizer.eos_token_id
        self._requests: dict[str, Any] = {}

    def start(self, request: int, document: Document) -> None:
        from vllm.sampling_params import SamplingParams, StructuredOutputsParams
        from vllm.v1.request import Request

        params = SamplingParams(
            structured_outputs=StructuredOutputsParams(**{document.kind: document.source})
        )
        params.structured_outputs._backend = self._backend
        params.update_from_generation_config({}, self._eos)
        made = self._requests[str(request)] = Request(str(request), [0], params, None)
        self._manager.grammar_init(made)
        made.structured_output_request._grammar.result()

    def step(self, moves: list[Move]) -> bool:
        manager, names = self._manager, [str(move.request) for move in moves]
        drafts = {}
        for name, move in zip(names, moves, strict=True):
            if move.draft:
                valid = manager.trim_spec_tokens(self._requests[name], move.draft)
                drafts[name] = valid + [-1] * (len(move.draft) - len(valid))
        self.bitmask = manager.grammar_bitmask(self._requests, names, drafts)
        accepted = True
        for name, move in zip(names, moves, strict=True):
            self._requests[name].append_output_token_ids(move.sampled)
            accepted &= manager.accept_tokens(self._requests[name], move.sampled)
        return accepted

    def finish(self, request: int) -> None:
        del self._requests[str(request)]


class Bare:
    """An engine in a plain loop, with none of a manager's checks."""

    def __init__(self, setting: Setting, backend: str) -> None:
        import llguidance.hf
        import llguidance.numpy
        import xgrammar

        self._matchers: dict[int, Any] = {}
        shape = (setting.batch * (setting.drafts + 1), (len(setting.tokenizer) + 31) // 32)
        self.bitmask = np.empty(shape, dtype=np.int32)
        self._eos = setting.tokenizer.eos_token_id
        if backend == "xgrammar":
            compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(setting.tokenizer))
            self._compile = lambda schema: xgrammar.GrammarMatcher(compiler.compile_json_schema(schema))
            self._accept = xgrammar.GrammarMatcher.accept_token
            self._fill = xgrammar.GrammarMatcher.fill_next_token_bitmask
        else:
            table, matcher = llguidance.hf.from_tokenizer(setting.tokenizer), llguidance.LLMatcher
            self._compile = lambda schema: matcher(
                table, matcher.grammar_from_json_schema(schema), log_level=0
            )
            self._accept = lambda matcher, token: matcher.try_consume_tokens([token]) == 1
            self._fill = llguidance.numpy.fill_next_token_bitmask

    def start(self, request: int, document: Document) -> None:
        self._matchers[request] = self._compile(document.source)

    def step(self, moves: list[Move]) -> bool:
        accepted = True
        for index, move in enumerate(moves):
            matcher, row, walked = self._matchers[move.request], index * (len(move.draft) + 1), 0
            self._fill(matcher, self.bitmask, row)
            while walked < len(move.draft) and self._accept(matcher, move.draft[walked]):
                walked += 1
                self._fill(matcher, self.bitmask, row + walked)
            if walked:
                matcher.rollback(walked)
            accepted &= all(self._accept(matcher, token) for token in move.sampled if token != self._eos)
        return accepted

    def finish(self, request: int) -> None:
        del self._matchers[request]
