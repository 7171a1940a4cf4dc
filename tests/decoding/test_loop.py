import json
import re
import runpy

import jsonschema
import numpy as np
import pytest
import torch

from structured_output import Constraint, Request, StructuredOutputError, StructuredOutputManager, decoding
from structured_output.decoding import DecodeLoop, Sampling
from tests.decoding.test_runner import GROUPED, tiny_model
from tests.harness import ROOT

PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
    "additionalProperties": False,
}
REPEATS = r"(red|blue)(, (red|blue)){8}"


@pytest.fixture(scope="module")
def tiny(smollm):
    """Random weights, and logits wider than the tokenizer."""
    return tiny_model("llama", vocab_size=len(smollm) + 40, max_position_embeddings=64, **GROUPED)


@pytest.fixture(scope="module")
def manager(smollm):
    with StructuredOutputManager(smollm) as manager:
        yield manager


@pytest.fixture(scope="module")
def wide_manager(smollm, tiny):
    with StructuredOutputManager(smollm, tiny.config.vocab_size) as manager:
        yield manager


def decode(model, manager, requests, sampling=None, **options):
    loop = DecodeLoop(model, manager, **options)
    generations = [loop.add(request, sampling) for request in requests]
    for request in requests:
        manager.wait(request)
    loop.run()
    return generations, loop.statistics


def outputs(generations):
    return [list(generation.request.output_token_ids) for generation in generations]


@pytest.mark.slow
def test_greedy_text_depends_on_neither_drafts_nor_the_batch(real, manager):
    def requests():
        jobs = [
            ("Give the name and age as JSON: Ada Lovelace is 36.", Constraint(json=PERSON)),
            ("Repeat this: The quick brown fox jumps.", None),
            ("Is Paris in France?", Constraint(choice=["Yes", "No"])),
        ]
        return [
            Request(str(number), real.chat_prompt(message), constraint, max_tokens=40 if constraint else 12)
            for number, (message, constraint) in enumerate(jobs)
        ]

    alone, serial = decode(real.model, manager, requests(), max_batch=1, num_drafts=0)
    batched, shared = decode(real.model, manager, requests(), max_batch=3, num_drafts=0)
    drafted, speculative = decode(real.model, manager, requests(), max_batch=2, num_drafts=3)
    assert outputs(alone) == outputs(batched) == outputs(drafted)

    lengths = [len(output) for output in outputs(alone)]
    assert (serial.forward_passes, shared.forward_passes) == (sum(lengths), max(lengths))
    assert 0 < speculative.accepted < speculative.drafted
    jsonschema.validate(json.loads(manager.text(drafted[0].request).answer), PERSON)
    prompt = torch.tensor([alone[1].request.prompt_token_ids])
    by_transformers = real.model.generate(prompt, max_new_tokens=12, do_sample=False)
    assert outputs(alone)[1] == by_transformers[0, prompt.shape[1] :].tolist()


def mixed_requests(tokenizer):
    prompt = tokenizer.encode("red, blue, red, red, blue, blue,")
    return [
        Request("regex", prompt, Constraint(regex=REPEATS)),
        Request("free", prompt[:3], None, max_tokens=6),
        Request("allowed", prompt, None, allowed_token_ids=prompt[:3], max_tokens=9),
        Request("choice", prompt[1:], Constraint(choice=["blue, red", "red, blue"])),
    ]


@pytest.mark.parametrize("forced_tokens", ["off", "draft"])
def test_a_seed_gives_the_same_text_with_drafts_and_in_a_batch(tiny, wide_manager, smollm, forced_tokens):
    def sample(seed, **options):
        sampling = Sampling(temperature=1.5, top_k=40, top_p=0.95, seed=seed)
        return decode(tiny, wide_manager, mixed_requests(smollm), sampling, **options)

    alone, _ = sample(1, max_batch=1, num_drafts=0)
    drafted, statistics = sample(1, max_batch=3, num_drafts=3, forced_tokens=forced_tokens)
    assert outputs(alone) == outputs(drafted) != outputs(sample(2)[0])
    assert 0 < statistics.accepted < statistics.drafted
    assert re.fullmatch(REPEATS, wide_manager.text(drafted[0].request).answer)
    assert [generation.finish_reason for generation in drafted] == ["stop", "length", "length", "stop"]


def test_records_match_decoding_one_token_at_a_time_without_a_cache(tiny, wide_manager, smollm):
    sampling = Sampling(temperature=2.0, top_k=5, seed=0, sampling_masks=True, logprobs=2)
    generations, _ = decode(tiny, wide_manager, mixed_requests(smollm), sampling, num_drafts=3)
    for generation, replay in zip(generations, mixed_requests(smollm), strict=True):
        wide_manager.grammar_init(replay)
        wide_manager.wait(replay)
        records = zip(
            generation.request.output_token_ids, generation.sampling_masks, generation.logprobs, strict=True
        )
        for token, choices, logprobs in records:
            logits = tiny(torch.tensor([replay.all_token_ids]), logits_to_keep=1).logits[0, 0].detach() / 2
            for row in wide_manager.masks([replay]).bitmask:
                logits[np.unpackbits(row.view(np.uint8), bitorder="little")[: len(logits)] == 0] = -torch.inf
            best = logits.argsort(descending=True)[:5].tolist()
            top = {other: float(logits[other]) for other in best if logits[other].isfinite()}
            assert choices == sorted(top)
            assert (logprobs.token, logprobs.rank) == (token, 1 + list(top).index(token))
            assert logprobs.logprob == pytest.approx(
                top[token] - np.logaddexp.reduce([*top.values()]), abs=1e-3
            )
            assert list(logprobs.top) == list(top)[:2]
            replay.append_output_token_ids([token])
            wide_manager.advance(replay)


@pytest.mark.parametrize("forced_tokens", ["draft", "append"])
def test_forced_tokens_save_passes(real, manager, forced_tokens):
    def extract(**options):
        prompt = real.chat_prompt("As JSON: Ada is 36.")
        request = Request("person", prompt, Constraint(json=PERSON, max_whitespace=0), max_tokens=40)
        (generation,), statistics = decode(
            real.model, manager, [request], Sampling(sampling_masks=True), **options
        )
        return generation, statistics

    generation, statistics = extract(forced_tokens=forced_tokens, num_drafts=0)
    tokens = generation.request.output_token_ids
    jsonschema.validate(json.loads(manager.text(generation.request).answer), PERSON)
    assert statistics.forward_passes == len(tokens) - statistics.accepted - statistics.forced < len(tokens)
    assert all(token in choices for token, choices in zip(tokens, generation.sampling_masks, strict=True))


@pytest.mark.slow
def test_drafts_are_on_by_default_and_a_fuller_batch_gets_only_the_surer_ones(real, manager):
    def extract(count):
        prompt = real.chat_prompt("As JSON: Ada Lovelace is 36.")
        requests = [
            Request(str(name), prompt, Constraint(json=PERSON), max_tokens=40) for name in range(count)
        ]
        return decode(real.model, manager, requests)[1]

    alone, together = extract(1), extract(8)
    assert alone.forward_passes < 0.7 * alone.tokens
    assert 0 < together.drafted < 8 * alone.drafted


def test_drafts_do_not_run_past_a_free_requests_own_stop_token(tiny, wide_manager):
    # Only token 7 can be sampled, and the prompt suggests it for several positions.
    request = Request("a", [5, 7, 7, 7, 6, 5], None, stop_token_ids=[7], allowed_token_ids=[7])
    (generation,), _ = decode(tiny, wide_manager, [request], num_drafts=3)
    assert (list(request.output_token_ids), generation.finish_reason) == ([7], "stop")


def test_a_bad_grammar_fails_alone(tiny, wide_manager):
    requests = [
        Request("bad", [5], Constraint(grammar="root ::= missing")),
        Request("good", [5], Constraint(regex="ab")),
    ]
    (bad, good), _ = decode(tiny, wide_manager, requests)
    assert (bad.finish_reason, list(bad.request.output_token_ids)) == ("error", [])
    assert "missing" in str(bad.request.error)
    assert (good.finish_reason, wide_manager.text(good.request).answer) == ("stop", "ab")


def test_the_output_ends_with_the_context(tiny, wide_manager):
    request = Request("a", [5] * 59, None, allowed_token_ids=[5], max_tokens=100)
    (generation,), _ = decode(tiny, wide_manager, [request], num_drafts=8)
    assert (generation.finish_reason, len(request.all_token_ids)) == ("length", 64)


@pytest.mark.parametrize(
    ("request_id", "prompt", "message"),
    [("a", [5], "already"), ("b", [], "0 tokens"), ("b", [5] * 64, "1 to 63"), ("b", [10**6], "outside")],
)
def test_a_request_that_would_break_the_batch_is_refused(tiny, wide_manager, request_id, prompt, message):
    loop = DecodeLoop(tiny, wide_manager)
    first = loop.add(Request("a", [5], None, max_tokens=2))
    with pytest.raises(StructuredOutputError, match=message):
        loop.add(Request(request_id, prompt, None))
    loop.run()
    assert first.finish_reason == "length"


@pytest.mark.parametrize(
    "options", [{"temperature": -1}, {"temperature": np.nan}, {"top_k": -1}, {"top_p": 0}, {"seed": 2**64}]
)
def test_wrong_sampling_options_are_named(options):
    with pytest.raises(StructuredOutputError, match=next(iter(options))):
        Sampling(**options)


@pytest.mark.parametrize("options", [{"max_batch": 0}, {"num_drafts": -1}, {"forced_tokens": "yes"}])
def test_wrong_loop_options_are_named(tiny, wide_manager, options):
    with pytest.raises(StructuredOutputError, match=next(iter(options))):
        DecodeLoop(tiny, wide_manager, **options)


@pytest.mark.slow
def test_the_example_runs(real, monkeypatch, capsys):
    monkeypatch.setattr(decoding, "load_model", lambda name: real)
    runpy.run_path(str(ROOT / "examples" / "decode_loop.py"))
    printed = capsys.readouterr().out
    assert "person (stop)" in printed
    assert re.search(r"city \(stop\): '(Rome|Paris|Madrid)'", printed)
