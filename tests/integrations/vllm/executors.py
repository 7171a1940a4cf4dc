"""Workers for vLLM's engine core on a machine where its own have no kernels."""

from concurrent.futures import Future
from typing import NamedTuple

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.executor.abstract import Executor
from vllm.v1.kv_cache_interface import AttentionSpec
from vllm.v1.outputs import DraftTokenIds, ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

from structured_output.decoding.runner import Chunk, Runner
from structured_output.integrations.vllm.metrics import WORKER_CALL
from tests.integrations.vllm.drafting_runner import DraftingRunner


class Sample(NamedTuple):
    request_id: str
    output: list[int]
    """The tokens before this one."""
    row: np.ndarray
    is_after_draft: bool


def flags(row):
    return np.unpackbits(row.view(np.uint8), bitorder="little").astype(bool)


class Worker(Executor):
    """Keeps its own copy of each request's tokens, and applies the bitmask with vLLM's stride."""

    def _init_executor(self):
        self.tokens, self.prompt_lengths, self.drafts, self.samples = {}, {}, {}, []
        config = self.vllm_config
        self.stride = getattr(config, "num_spec_tokens_for_verification", config.num_speculative_tokens) + 1
        self.width = self.model_config.get_vocab_size()
        self.model_runner = DraftingRunner(config)

    @classmethod
    def supports_async_scheduling(cls):
        return True

    def check_health(self):
        return None

    def collective_rpc(self, method, timeout=None, args=(), kwargs=None, non_block=False):
        if method == WORKER_CALL:
            return [getattr(WorkerBase, method)(self)]
        spec = AttentionSpec(block_size=16, num_kv_heads=1, head_size=8, dtype=torch.float32)
        answers = {
            "get_kv_cache_layer_configs": {"layer": FullAttentionManager.layer_config(spec)},
            "determine_available_memory": 1 << 20,
            "get_supported_tasks": ("generate",),
            "get_supported_kv_cache_layouts": ["LBHNC"],
            "compile_or_warm_up_model": CompilationTimes(0, 0),
        }
        return [answers.get(method)]

    def execute_model(self, scheduler_output, non_block=False):
        self.step = scheduler_output
        self.model_runner.update_requests(scheduler_output)
        cached = scheduler_output.scheduled_cached_reqs
        self.computed = dict(zip(cached.req_ids, cached.num_computed_tokens, strict=True))
        for new in scheduler_output.scheduled_new_reqs:
            self.tokens[new.req_id] = list(new.prefill_token_ids)
            self.prompt_lengths[new.req_id] = len(new.prompt_token_ids)
            self.computed[new.req_id] = new.num_computed_tokens
            self.drafts[new.req_id] = []
        return done(None if scheduler_output.num_scheduled_tokens else ModelRunnerOutput([]), non_block)

    def sample_tokens(self, grammar_output, non_block=False):
        blocks = {}
        if grammar_output is not None:
            names = grammar_output.structured_output_request_ids
            assert grammar_output.grammar_bitmask.shape == (len(names) * self.stride, -(-self.width // 32))
            blocks = dict(zip(names, np.split(grammar_output.grammar_bitmask, len(names)), strict=True))
        names = list(self.step.num_scheduled_tokens)
        sampled = [self._sample(name, blocks.get(name)) for name in names]
        if self.model_runner.speculator is not None:
            self.drafts |= self.model_runner.propose(names, sampled)
        return done(ModelRunnerOutput(names, sampled), non_block)

    def take_draft_token_ids(self):
        return DraftTokenIds(list(self.drafts), [list(drafts) for drafts in self.drafts.values()])

    def _sample(self, name, block):
        tokens, start = self.tokens[name], len(self.tokens[name])
        if self.computed[name] + self.step.num_scheduled_tokens[name] < start:
            return []
        # As in vLLM's model runner, the scheduler says how many drafts there are, and never which.
        drafts = self.drafts[name][: len(self.step.scheduled_spec_decode_tokens.get(name, []))]
        for position, draft in enumerate([*drafts, None]):
            logits = self.logits(name, tokens)
            if block is not None:
                output = tokens[self.prompt_lengths[name] :]
                self.samples.append(Sample(name, output, block[position].copy(), position > 0))
                logits = np.where(flags(block[position])[: self.width], logits, -np.inf)
            tokens.append(int(logits.argmax()))
            if tokens[-1] != draft:
                break
        self.drafts[name] = self.draft(name, tokens)
        return tokens[start:]

    def draft(self, name, tokens):
        return []


class TransformersExecutor(Worker):
    """Greedy decoding with the real weights."""

    def _init_executor(self):
        super()._init_executor()
        self.model = AutoModelForCausalLM.from_pretrained(self.model_config.model, dtype=torch.float32)
        self.runner = Runner(self.model)
        self.cached = (None, 0)

    def logits(self, name, tokens):
        """It keeps the KV cache of the request that it served last."""
        start = self.cached[1] if self.cached[0] == name and self.cached[1] < len(tokens) else 0
        self.cached = (name, len(tokens))
        return self.runner.forward([Chunk(name, start, tokens[start:], [len(tokens) - start - 1])])[0].numpy()


class ScriptedExecutor(Worker):
    """A model that wants to write `scripts[prompt]`, and noise after it. Its drafts are often wrong."""

    def _init_executor(self):
        super()._init_executor()
        self.scripts = {}
        self.random = np.random.default_rng(0)

    def _wanted(self, name, tokens):
        start = self.prompt_lengths[name]
        return self.scripts.get(tuple(tokens[:start]), [])[len(tokens) - start :]

    def logits(self, name, tokens):
        logits = self.random.random(self.width)
        logits[self._wanted(name, tokens)[:1]] = 2
        return logits

    def draft(self, name, tokens):
        drafts = self._wanted(name, tokens)[: self.random.integers(self.stride + 2)][: self.stride - 1]
        return [
            int(self.random.integers(self.width)) if self.random.random() < 0.2 else token for token in drafts
        ]


class ObedientExecutor(Worker):
    """A model that wants to write what its prompt has between « and ». If kept from that, it wants to end."""

    def _init_executor(self):
        super()._init_executor()
        self.tokenizer = AutoTokenizer.from_pretrained(self.model_config.model)
        self.endings = np.zeros(self.width)
        for rank, text in enumerate(["\n", "1", '"', "]", "}", "</tool_call>", self.tokenizer.eos_token], 1):
            self.endings[self.tokenizer.encode(text)] = rank

    def logits(self, name, tokens):
        start = self.prompt_lengths[name]
        wanted = self.tokenizer.decode(tokens[:start]).split("«")[1].split("»")[0]
        # The marker itself would end the reasoning in the prompt.
        script = self.tokenizer.encode(wanted.replace("¶", "</think>"))
        logits, written = self.endings.copy(), len(tokens) - start
        if tokens[start:] == script[:written]:
            logits[script[written : written + 1]] = 99
        return logits


def done(value, non_block):
    if not non_block:
        return value
    future = Future()
    future.set_result(value)
    return future
