import copy

import pytest

from structured_output.decoding import DecodeLoop, Model, load_model
from tests.decoding.test_runner import GROUPED, tiny_model


@pytest.fixture(scope="session")
def real():
    return load_model("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="module")
def model(real):
    with Model(real.model, real.tokenizer) as model:
        yield model


@pytest.fixture(scope="module")
def tiny(smollm):
    weights = tiny_model("llama", vocab_size=len(smollm), max_position_embeddings=256, **GROUPED)
    with Model(weights, copy.copy(smollm), batch_size=2) as model:
        yield model


@pytest.fixture
def prompts_seen(tiny, monkeypatch):
    seen, add = [], DecodeLoop.add

    def noting(loop, request, sampling):
        seen.append(tiny.tokenizer.decode(request.prompt_token_ids))
        return add(loop, request, sampling)

    monkeypatch.setattr(DecodeLoop, "add", noting)
    return seen
