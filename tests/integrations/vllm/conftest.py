from copy import copy

import pytest
from transformers import AutoConfig, AutoTokenizer

from tests.integrations.byte_tokenizer import byte_tokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DRAFTS = 3


@pytest.fixture(scope="session")
def thinker(tmp_path_factory):
    """A model directory without weights, whose tokenizer is SmolLM2's with Qwen3's markers added."""
    path = tmp_path_factory.mktemp("thinker")
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
    tokenizer.save_pretrained(path)
    AutoConfig.from_pretrained(MODEL, vocab_size=len(tokenizer) + 45).save_pretrained(path)
    return str(path)


@pytest.fixture(scope="session")
def bytewise(tmp_path_factory):
    """The `model` option of `build` for a tokenizer so small that vLLM's own backends compile at once."""
    path = tmp_path_factory.mktemp("bytewise")
    tokenizer = byte_tokenizer()
    tokenizer.save_pretrained(path)
    AutoConfig.from_pretrained(MODEL).save_pretrained(path)
    return {"tokenizer": str(path), "get_vocab_size": lambda: len(tokenizer)}


@pytest.fixture
def plugin(monkeypatch):
    """The plugin, switched on for one test."""
    import vllm
    from vllm.entrypoints.serve.instrumentator import metrics
    from vllm.v1.core.sched.scheduler import Scheduler
    from vllm.v1.engine import core
    from vllm.v1.engine.output_processor import OutputProcessor

    from structured_output.integrations.vllm.plugin import register

    for owner, name in (
        (core, "StructuredOutputManager"),
        (vllm.SamplingParams, "_validate_structured_outputs"),
        (Scheduler, "update_from_output"),
        (OutputProcessor, "process_outputs"),
        (metrics, "attach_router"),
    ):
        monkeypatch.setattr(owner, name, getattr(owner, name))
    monkeypatch.setenv("STRUCTURED_OUTPUT_VLLM", "1")
    monkeypatch.setenv("VLLM_RAY_EXTRA_ENV_VARS_TO_COPY", "MINE")
    register()


@pytest.fixture
def start(monkeypatch):
    """Starts a `vllm.LLM`, and gives it with its engine core."""
    import vllm
    from vllm.platforms import current_platform

    from tests.integrations.vllm.executors import ScriptedExecutor

    started = []

    def start(model, executor=ScriptedExecutor, overlapped=False, **options):
        check = type(current_platform).check_and_update_config

        def keep_async(config):  # The CPU platform switches it off.
            check(config)
            config.scheduler_config.async_scheduling = overlapped

        monkeypatch.setattr(type(current_platform), "check_and_update_config", staticmethod(keep_async))
        llm = vllm.LLM(
            model, distributed_executor_backend=executor, max_model_len=128, block_size=16, **options
        )
        started.append(llm.llm_engine.engine_core.engine_core)
        return llm, started[-1]

    yield start
    for core in started:
        core.structured_output_manager.clear_backend()


@pytest.fixture(scope="session")
def base_config(thinker):
    from vllm import EngineArgs

    drafts = {"method": "ngram", "num_speculative_tokens": DRAFTS, "prompt_lookup_max": 3}
    return EngineArgs(thinker, max_model_len=512, speculative_config=drafts).create_engine_config()


@pytest.fixture(scope="session")
def tokenizer(base_config):
    from vllm.tokenizers import cached_tokenizer_from_config

    return cached_tokenizer_from_config(base_config.model_config)


@pytest.fixture
def build(base_config):
    """Builds the plugin's manager, or another. `options` are vLLM's, and `ours` the plugin's."""
    from vllm.config import StructuredOutputsConfig

    from structured_output.integrations.vllm import VllmStructuredOutputManager

    built = []

    def build(manager_cls=None, launcher="external_launcher", model=None, ours=None, **options):
        config = copy(base_config)
        config.structured_outputs_config = StructuredOutputsConfig(**options)
        config.parallel_config, config.model_config = copy(config.parallel_config), copy(config.model_config)
        config.parallel_config.distributed_executor_backend = launcher
        config.additional_config = {} if ours is None else {"structured_output": ours}
        vars(config.model_config).update(model or {})
        built.append((manager_cls or VllmStructuredOutputManager)(config))
        return built[-1]

    yield build
    for manager in built:
        manager.clear_backend()


@pytest.fixture
def admit(tokenizer):
    from vllm.sampling_params import StructuredOutputsParams

    from tests.integrations.vllm.driving import admitted

    def admit(manager, prompt="Hi", sampling=None, request=None, **constraint):
        structured = StructuredOutputsParams(**constraint)
        return admitted(manager, tokenizer, tokenizer.encode(prompt), structured, sampling, **request or {})

    return admit
