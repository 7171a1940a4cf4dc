"""The mlx-lm processor, with a real model."""

import json
import re

import jsonschema
import numpy as np
import pytest

from structured_output import Constraint, StructuredOutputError, StructuredOutputManager

mlx_lm = pytest.importorskip("mlx_lm")

import mlx.core as mx  # noqa: E402

from structured_output.integrations.mlx_lm import StructuredOutputLogitsProcessor  # noqa: E402

PET = {
    "type": "object",
    "properties": {"kind": {"enum": ["cat", "dog"]}},
    "required": ["kind"],
    "additionalProperties": False,
}
DIGITS = r" \d\d\d"


@pytest.fixture(scope="module")
def loaded():
    model, tokenizer = mlx_lm.load("HuggingFaceTB/SmolLM2-135M-Instruct")
    model.set_dtype(mx.float32)  # Half precision is slow on a CPU.
    del model.model.layers[4:-2]  # No test needs its answers to make sense.
    return model, tokenizer


@pytest.fixture(scope="module")
def manager(loaded):
    with StructuredOutputManager(loaded[1]) as manager:
        yield manager


def generate(loaded, prompt, processor, **options):
    return mlx_lm.generate(*loaded, prompt, max_tokens=30, logits_processors=[processor], **options)


def test_sampled_json_is_valid(loaded, manager):
    mx.random.seed(0)
    processor = StructuredOutputLogitsProcessor(manager, Constraint(json=PET, max_whitespace=0))
    jsonschema.validate(json.loads(generate(loaded, "A pet:", processor, sampler=mx.random.categorical)), PET)


def test_one_processor_serves_calls_in_turn_a_batch_and_drafts(loaded, manager):
    model, tokenizer = loaded
    processor = StructuredOutputLogitsProcessor(manager, Constraint(regex=DIGITS))
    prompts = ["Posted in", "Count: 301, 302,"]
    alone = [generate(loaded, prompt, processor) for prompt in prompts]
    assert all(re.fullmatch(DIGITS, f" {text.strip()}") for text in alone) and alone[0] != alone[1]

    tokens = [tokenizer.encode(prompt) for prompt in prompts]
    batch = mlx_lm.batch_generate(model, tokenizer, tokens, max_tokens=30, logits_processors=[processor])
    assert [text.strip() for text in batch.texts] == [text.strip() for text in alone]

    def noise(tokens, cache):
        """A draft model whose drafts are mostly rejected."""
        return mx.random.normal((1, tokens.shape[1], len(tokenizer)))

    noise.make_cache, noise.layers = list, []
    assert generate(loaded, prompts[0], processor, draft_model=noise, num_draft_tokens=1) == alone[0]


def test_a_prompt_that_looks_like_another_ones_output_starts_anew(loaded, manager):
    processor = StructuredOutputLogitsProcessor(manager, Constraint(regex=r"\d\d"))
    prompts = [loaded[1].encode(text) for text in ("No. 1", "No. 12")]
    texts = [generate(loaded, prompt, processor) for prompt in prompts]
    texts += mlx_lm.batch_generate(*loaded, prompts, max_tokens=30, logits_processors=[processor]).texts
    assert [len(text) for text in texts] == [2] * 4


def allowed(processor, tokens, logits=None):
    logits = mx.zeros((1, 49200), dtype=mx.bfloat16) if logits is None else logits
    masked = processor(mx.array(tokens), logits)
    assert masked.dtype == logits.dtype
    return set(np.flatnonzero(np.array(mx.isfinite(masked))).tolist())


def test_rows_follow_the_tokens_and_end_in_any_of_the_wrappers_stops(loaded, manager, monkeypatch):
    tokenizer = loaded[1]
    [a], [b], [newline] = map(tokenizer.encode, "ab\n")
    monkeypatch.setattr(tokenizer, "eos_token_ids", {tokenizer.eos_token_id, newline})
    processor = StructuredOutputLogitsProcessor(manager, Constraint(choice=["a"]))
    assert allowed(processor, [5]) == {a}
    assert allowed(processor, [5, a]) == {tokenizer.eos_token_id, newline}
    assert allowed(processor, [5, b]) == {a}  # It cannot be output, so it is a new prompt.
    assert allowed(processor, [7], mx.full((1, 49200), -mx.inf)) == {a}
    processor.reset()
    assert allowed(processor, [5, a]) == {a}


def test_a_bad_constraint_raises_at_once(manager):
    with pytest.raises(StructuredOutputError, match="regex"):
        StructuredOutputLogitsProcessor(manager, Constraint(regex="(a"))
