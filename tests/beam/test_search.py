import asyncio
import re
import runpy
import threading

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from structured_output import Constraint, Request, StructuredOutputError, StructuredOutputManager
from structured_output.beam import BeamOptions, TransformersEngine, beam_search, beam_search_sync
from tests.harness import ROOT

EOS = 50256
WORDS = [" cat", " car", " dog"]
PROMPT = [40, 423, 257]  # "I have a"


@pytest.fixture(scope="module")
def model():
    return AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")


@pytest.fixture(scope="module")
def manager(gpt2):
    with StructuredOutputManager(gpt2) as manager:
        yield manager


class NoiseEngine:
    """A fixed random distribution for each prefix. `favourites` get a bonus."""

    def __init__(self, favourites=(), bonus=12.0):
        self.favourites, self.bonus, self.calls = list(favourites), bonus, []

    def row(self, prefix):
        logits = 2 * np.random.default_rng(prefix).random(EOS + 1)
        logits[self.favourites] += self.bonus
        return logits - np.log(np.exp(logits).sum())

    async def __call__(self, prefixes):
        self.calls.append(prefixes)
        return [self.row(prefix) for prefix in prefixes]


def search(engine, manager, constraint=None, request=None, abort=None, **options):
    request = Request("r", PROMPT, constraint, **{"max_tokens": 8} | (request or {}))
    return beam_search_sync(engine, manager, request, BeamOptions(**options), abort=abort)


def spellings(tokenizer, text):
    """Every sequence of tokens that spells `text`."""
    if not text:
        yield []
    for size in range(1, len(text) + 1):
        token = tokenizer.convert_tokens_to_ids(text[:size].replace(" ", "Ġ"))
        if token != tokenizer.unk_token_id:
            yield from ([token, *rest] for rest in spellings(tokenizer, text[size:]))


@pytest.mark.parametrize("backend", ["xgrammar", "guidance"])
@pytest.mark.parametrize(("temperature", "length_penalty"), [(1, 0), (0.5, 1)])
def test_a_wide_search_equals_brute_force(model, gpt2, backend, temperature, length_penalty):
    expected = []
    for tokens in (tokens for word in WORDS for tokens in spellings(gpt2, word)):
        with torch.no_grad():
            logits = model(torch.tensor([PROMPT + tokens])).logits[0, len(PROMPT) - 1 :]
        steps = (logits / temperature).log_softmax(-1)[range(len(tokens) + 1), [*tokens, EOS]].tolist()
        expected.append((sum(steps) / len(steps) ** length_penalty, tokens, steps))
    expected.sort(reverse=True)
    with StructuredOutputManager(gpt2, backend=backend) as manager:
        options = {"width": 32, "temperature": temperature, "length_penalty": length_penalty}
        results = search(TransformersEngine(model), manager, Constraint(choice=WORDS), **options)
    assert len(expected) > 20
    assert [result.token_ids for result in results] == [tokens for _, tokens, _ in expected]
    for result, (score, tokens, steps) in zip(results, expected, strict=True):
        assert result.logprobs == pytest.approx(steps, abs=2e-3)
        assert (result.cumulative_logprob, result.score) == pytest.approx((sum(steps), score), abs=5e-3)
        assert (result.text, result.finish_reason, result.stop_reason) == (gpt2.decode(tokens), "stop", EOS)


@pytest.mark.parametrize("length_penalty", [-1, 0, 1, 2])
def test_stopping_early_loses_no_result(manager, gpt2, length_penalty):
    (seven,) = gpt2.encode("7")
    engine = NoiseEngine([seven, EOS])
    expected = []
    for count in range(12):
        tokens = [seven] * count + [EOS]
        total = sum(engine.row(PROMPT + tokens[:at])[token] for at, token in enumerate(tokens))
        expected.append((total / len(tokens) ** length_penalty, count))
    request = {"max_tokens": 12, "allowed_token_ids": [seven, EOS]}
    results = search(engine, manager, Constraint(regex="7*"), request, width=3, length_penalty=length_penalty)
    assert [len(result.text) for result in results] == [count for _, count in sorted(expected)[:-4:-1]]
    assert length_penalty > 0 or len(engine.calls) < 12


def test_the_mask_comes_before_the_top_candidates_and_beams_go_together(manager):
    engine = NoiseEngine(range(1000, 30_000), bonus=30)
    results = search(engine, manager, Constraint(regex=r"[!#%]\|[!#%]"), width=3)
    assert len({result.text for result in results}) == 3
    assert all(re.fullmatch(r"[!#%]\|[!#%]", result.text) for result in results)
    assert [len(prefixes) for prefixes in engine.calls] == [1, 3, 3, 3]


def test_width_one_without_a_constraint_is_greedy(manager, model):
    (result,) = search(TransformersEngine(model), manager, width=1)
    greedy = model.generate(torch.tensor([PROMPT]), max_new_tokens=8, pad_token_id=EOS)
    assert (result.token_ids, result.finish_reason) == (greedy[0, len(PROMPT) :].tolist(), "length")


@pytest.mark.parametrize(
    ("stop", "options", "text"),
    [
        (EOS, {}, "7"),
        (EOS, {"keep_stop_token": True}, "7"),
        (EOS, {"keep_stop_token": True, "skip_special_tokens": False}, "7<|endoftext|>"),
        (0, {}, "7"),
        (0, {"keep_stop_token": True}, "7!"),
    ],
)
def test_stop_tokens(manager, stop, options, text):
    request = {"stop_token_ids": [0, 1]}
    (result,) = search(NoiseEngine([stop]), manager, Constraint(regex="7"), request, width=1, **options)
    assert (result.text, result.finish_reason, result.stop_reason) == (text, "stop", stop)
    assert (len(result.token_ids), len(result.logprobs)) == (1 + bool(options), 2)


def test_a_free_beam_stops_too(manager):
    best = search(NoiseEngine([0]), manager, None, {"stop_token_ids": [0]}, width=2)[0]
    assert (best.token_ids, best.stop_reason) == ([], 0)


def test_ignore_eos(manager):
    (result,) = search(NoiseEngine([EOS]), manager, Constraint(regex="7"), width=1, ignore_eos=True)
    assert (result.text, result.token_ids[1:], result.finish_reason) == ("7", [EOS] * 7, "length")
    results = search(
        NoiseEngine(), manager, None, {"allowed_token_ids": [5, EOS], "max_tokens": 2}, ignore_eos=True
    )
    assert sorted(result.token_ids for result in results) == [[5, 5], [5, EOS], [EOS, 5], [EOS, EOS]]


def test_a_complete_output_ranks_before_a_truncated_one(manager, gpt2):
    engine = NoiseEngine(gpt2.encode("1"))
    first, *others = search(
        engine, manager, Constraint(regex="7|1{99}"), {"allowed_token_ids": [16, 22, EOS]}
    )
    assert (first.text, first.finish_reason) == ("7", "stop")
    assert [(other.text, other.finish_reason) for other in others] == [("1" * 8, "length")]
    assert others[0].score > first.score


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda rows: 1 / 0, "division by zero"),
        (lambda rows: rows[1:], "must return 4 rows"),
        (lambda rows: np.array(rows) * np.nan, "NaN"),
        (lambda rows: np.array(rows) - np.inf, "no probability"),
    ],
)
def test_an_engine_error_ends_the_search(manager, answer, message):
    noise = NoiseEngine()

    async def engine(prefixes):
        rows = await noise(prefixes)
        return answer(rows) if len(noise.calls) == 3 else rows

    (result,) = search(engine, manager, Constraint(regex="[a-z]{99}"))
    assert result.finish_reason == "error" and message in str(result.error)


@pytest.mark.parametrize(
    ("regex", "allowed", "message"), [("(a", None, "regex"), ("a", [5], "allowed_token_ids")]
)
def test_a_bad_constraint_gives_an_error_result(manager, regex, allowed, message):
    (result,) = search(NoiseEngine(), manager, Constraint(regex=regex), {"allowed_token_ids": allowed})
    assert result.finish_reason == "error" and message in str(result.error)


@pytest.mark.parametrize("by_engine", [False, True])
def test_an_abort_returns_the_beams_so_far(manager, by_engine):
    noise, abort, constraint = NoiseEngine(), threading.Event(), Constraint(regex="[a-z]{99}")

    async def engine(prefixes):
        if len(noise.calls) == 2:
            return None
        if len(noise.calls) == 1 and not by_engine:
            abort.set()
        return await noise(prefixes)

    results = search(engine, manager, constraint, abort=abort)
    expected = search(NoiseEngine(), manager, constraint, {"max_tokens": 2})
    assert [result.token_ids for result in results] == [result.token_ids for result in expected]
    assert [result.finish_reason for result in results] == ["abort"] * 4


def test_searches_share_a_loop_an_engine_and_a_request(manager, model):
    engine, request = TransformersEngine(model), Request("r", PROMPT, Constraint(choice=WORDS), max_tokens=6)

    async def main():
        together = await asyncio.gather(*(beam_search(engine, manager, request) for _ in range(2)))
        return [*together, beam_search_sync(engine, manager, request)]

    first, second, third = ([result.token_ids for result in results] for results in asyncio.run(main()))
    assert first == second == third and len(first) == 4
    assert request.output_token_ids == []


def test_wrong_calls(manager):
    for name, value in ("width", 0), ("width", 1.5), ("temperature", -1), ("length_penalty", float("nan")):
        with pytest.raises(StructuredOutputError, match=name):
            BeamOptions(**{name: value})
    with pytest.raises(StructuredOutputError, match="max_tokens"):
        beam_search_sync(NoiseEngine(), manager, Request("r", PROMPT))


@pytest.mark.slow
def test_the_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "beam_search.py"))
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 3 and lines[0].startswith(" 1945. (stop")
