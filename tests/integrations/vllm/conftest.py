import importlib.util
import os

import pytest
import torch
from transformers import AutoConfig, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

if importlib.util.find_spec("vllm"):
    os.environ.update(
        VLLM_TARGET_DEVICE="cpu",
        CUDA_VISIBLE_DEVICES="",
        VLLM_ENABLE_V1_MULTIPROCESSING="0",
        VLLM_NO_USAGE_STATS="1",
        DO_NOT_TRACK="1",
        VLLM_HOST_IP="127.0.0.1",
        VLLM_LOOPBACK_IP="127.0.0.1",
        OMP_NUM_THREADS="1",
    )
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def thinker(tmp_path_factory):
    """A model directory without weights, whose tokenizer is SmolLM2's with Qwen3's markers added."""
    path = tmp_path_factory.mktemp("thinker")
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
    tokenizer.save_pretrained(path)
    AutoConfig.from_pretrained(MODEL, vocab_size=len(tokenizer) + 45).save_pretrained(path)
    return str(path)


@pytest.fixture
def plugin(monkeypatch):
    """The plugin, switched on for one test."""
    import vllm
    from vllm.v1.engine import core

    from structured_output.integrations.vllm.plugin import register

    for owner, name in (
        (core, "StructuredOutputManager"),
        (vllm.SamplingParams, "_validate_structured_outputs"),
    ):
        monkeypatch.setattr(owner, name, getattr(owner, name))
    monkeypatch.setenv("STRUCTURED_OUTPUT_VLLM", "1")
    register()
