import random

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from structured_output import StructuredOutputError
from structured_output.decoding.runner import Chunk, Runner

SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.5}
GROUPED = SMALL | {"num_key_value_heads": 1, "intermediate_size": 32, "head_dim": 8}
MIXED = {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}


def tiny_model(model_type, attention=None, vocab_size=50, **options):
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        model_type, vocab_size=vocab_size, bos_token_id=0, eos_token_id=0, **options
    )
    return AutoModelForCausalLM.from_config(config, attn_implementation=attention).eval()


@pytest.mark.parametrize(
    ("model_type", "attention", "options"),
    [
        ("llama", "sdpa", GROUPED),
        ("llama", "eager", GROUPED),
        ("gpt2", "sdpa", SMALL),
        ("qwen3", "sdpa", GROUPED),
        ("mistral", "sdpa", GROUPED | {"sliding_window": 4}),
        ("gemma3_text", "sdpa", GROUPED | MIXED),
    ],
)
def test_packed_passes_give_the_logits_of_each_request_alone(model_type, attention, options):
    model = tiny_model(model_type, attention, **options)
    runner, rng = Runner(model), random.Random(0)
    cached = {}
    for _ in range(15):
        # Requests join, leave, come back under the same id, and take back rejected drafts.
        cached = {name: cached.get(name, []) for name in rng.sample("abcd", rng.randint(2, 4))}
        chunks, expected = [], []
        for name, tokens in cached.items():
            start = max(0, len(tokens) - rng.randint(0, 2))
            new = rng.choices(range(50), k=rng.randint(1, 6))
            tokens[start:] = new
            logits_after = rng.choices(range(len(new)), k=2)
            chunks.append(Chunk(name, start, new, logits_after))
            expected.append(model(torch.tensor([tokens])).logits[0, start:][logits_after])
        torch.testing.assert_close(runner.forward(chunks), torch.cat(expected), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("model_type", "options"),
    [("bloom", SMALL), ("mamba", SMALL), ("lfm2", GROUPED | {"layer_types": ["conv", "full_attention"]})],
)
def test_models_that_would_mix_up_packed_requests_are_refused(model_type, options):
    with pytest.raises(StructuredOutputError, match="full or sliding attention"):
        Runner(tiny_model(model_type, **options))
