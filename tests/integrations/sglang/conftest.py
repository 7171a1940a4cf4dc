import pytest
from transformers import AutoTokenizer

from structured_output import StructuredOutputManager
from tests.integrations.sglang.on_a_cpu import load_sglang
from tests.integrations.sglang.scheduler import Scheduler

PADDING = 45
SECOND_EOS = 0


@pytest.fixture(scope="session", autouse=True)
def loaded():
    load_sglang()


@pytest.fixture(scope="session")
def tokenizer():
    """SmolLM2's, with Qwen3's markers added."""
    made = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    made.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
    return made


@pytest.fixture(scope="session")
def serve(tokenizer):
    """Makes a scheduler for a model with two stop tokens and padded logits."""
    model = {"vocab_size": len(tokenizer) + PADDING, "eos_token_ids": {tokenizer.eos_token_id, SECOND_EOS}}
    return lambda **server_args: Scheduler(tokenizer, **model, **server_args)


@pytest.fixture(scope="session")
def scheduler(serve):
    return serve()


@pytest.fixture(scope="session")
def stock(serve):
    return serve(backend="xgrammar")


@pytest.fixture(scope="session")
def reference(tokenizer):
    """A manager that SGLang never touches."""
    with StructuredOutputManager(tokenizer, len(tokenizer) + PADDING, eos_token_ids=[SECOND_EOS]) as manager:
        yield manager
