"""The adapter's calls one by one, on vLLM's own configs, requests and reasoning parsers."""

import json
import random
import time

import numpy as np
import pytest

pytest.importorskip("vllm")

import vllm
from vllm.sampling_params import StructuredOutputsParams
from vllm.v1.request import Request, RequestStatus
from vllm.v1.structured_output import StructuredOutputManager as StockManager

from structured_output import StructuredOutputError
from structured_output.integrations.vllm import manager as adapter
from tests.integrations.ergo_model import write_ergo_model
from tests.integrations.vllm.conftest import DRAFTS
from tests.integrations.vllm.driving import accept, admitted, is_free, rows, writes
from tests.integrations.vllm.executors import flags

OBJECT = {"type": "object", "properties": {"a": {"type": "integer"}}}


@pytest.mark.parametrize("parser", ["qwen3", "deepseek_r1", "olmo3"])
@pytest.mark.parametrize("regex", ["[ab]{2,40}", "<tool_call>[ab]{1,40}"])
def test_rows_and_trimmed_drafts_equal_vllms_own(build, admit, tokenizer, parser, regex):
    ours, stock = build(reasoning_parser=parser), build(StockManager, reasoning_parser=parser)
    words = ["a", "b", "ab", " so", "</think>", "<tool_call>"]
    pieces = [tokenizer.encode(word) for word in words]
    pieces.append([token for part in (" </", "think", ">") for token in tokenizer.encode(part)])
    dice, constrained = random.Random(0), 0
    for _ in range(25):
        mine, theirs = (admit(manager, "Hi <think>", regex=regex) for manager in (ours, stock))
        wanted = [token for _ in range(12) for token in dice.choice(pieces)]
        while wanted:
            drafts = wanted[: dice.randint(0, DRAFTS)]
            got, expected = rows(ours, mine, drafts), rows(stock, theirs, drafts)
            assert ours.trim_spec_tokens(mine, drafts) == stock.trim_spec_tokens(theirs, drafts)
            sampled = []
            for position, token in enumerate(wanted[: len(drafts) + 1]):
                # vLLM leaves the ids past the tokenizer's allowed while the model reasons.
                assert np.array_equal(*(flags(each[position])[: len(tokenizer)] for each in (got, expected)))
                constrained += not is_free(got[position])
                if not flags(got[position])[token]:
                    break
                sampled.append(token)
            assert accept(ours, mine, sampled) and accept(stock, theirs, sampled)
            wanted = wanted[len(sampled) or 1 :]
    assert constrained > 50


@pytest.mark.parametrize("drafts", [[], [-1, -1, -1], [-1, 5], [10**6, 5]])
def test_rows_past_the_usable_drafts_stay_constrained(build, admit, tokenizer, drafts):
    manager = build()
    block = rows(manager, admit(manager, choice=["7"]), drafts)
    assert [np.flatnonzero(flags(row)).tolist() for row in block] == [tokenizer.encode("7")] * (DRAFTS + 1)


def test_an_end_marker_behind_a_placeholder_opens_nothing(build, admit, tokenizer):
    manager = build(reasoning_parser="qwen3")
    block = rows(manager, admit(manager, "<think>", regex="a"), [-1, *tokenizer.encode("</think>")])
    assert all(map(is_free, block))


@pytest.mark.parametrize(
    ("prompt", "options", "request_options", "free"),
    [
        ("<think>", {}, {}, True),
        ("<think></think>", {}, {}, False),
        ("<think>", {}, {"reasoning_ended": True}, False),
        ("<think></think>", {}, {"reasoning_ended": False}, True),
        ("<think>", {"enable_in_reasoning": True}, {"reasoning_ended": False}, False),
        ("Hi", {}, {}, True),
        ("Hi", {}, {"reasoning_parser_kwargs": {"chat_template_kwargs": {"enable_thinking": False}}}, False),
    ],
)
def test_who_decides_that_the_model_is_reasoning(build, admit, prompt, options, request_options, free):
    manager = build(reasoning_parser="qwen3", **options)
    assert is_free(rows(manager, admit(manager, prompt, request=request_options, regex="a"))[0]) == free


@pytest.mark.parametrize(
    ("status", "is_accepted"),
    [(RequestStatus.FINISHED_STOPPED, False), (RequestStatus.FINISHED_LENGTH_CAPPED, True)],
)
def test_a_stop_while_reasoning_is_no_normal_finish(build, admit, tokenizer, status, is_accepted):
    manager = build(reasoning_parser="qwen3")
    request = admit(manager, "<think>", regex="a")
    request.status = status
    assert accept(manager, request, [tokenizer.eos_token_id]) == is_accepted


@pytest.mark.parametrize(("answer", "is_accepted"), [("12", True), ("12 or so", False)])
def test_an_answer_without_reasoning_is_checked_and_counted_once(
    build, admit, tokenizer, answer, is_accepted
):
    manager = build(reasoning_parser="deepseek_r1")
    tokens = [*tokenizer.encode(answer), tokenizer.eos_token_id]
    assert accept(manager, admit(manager, regex=r"\d+"), tokens) == is_accepted
    [((_, outcome), count)] = manager.manager.stats().requests.items()
    assert (outcome, count) == ("finished" if is_accepted else "failed", 1)


@pytest.mark.parametrize("parser", ["qwen3", "olmo3"])
def test_the_reasoning_goes_on_after_an_ignored_stop_token(build, admit, tokenizer, parser):
    manager = build(reasoning_parser=parser)
    request = admit(manager, "Hi <think>", regex="a")
    pieces = ["</think>"] if parser == "qwen3" else [" </", "think", ">"]
    assert accept(manager, request, [tokenizer.eos_token_id, *tokenizer.encode(" so")])
    for piece in pieces:
        assert is_free(rows(manager, request)[0]) and accept(manager, request, tokenizer.encode(piece))
    assert np.flatnonzero(flags(rows(manager, request)[0])).tolist() == tokenizer.encode("a")


@pytest.mark.parametrize("thought", ["", "Here is my thought process: Hm. Here's my response:\n"])
def test_granite_is_constrained_though_its_parser_reports_no_end(build, admit, tokenizer, thought):
    manager = build(reasoning_parser="granite")
    request = admit(manager, choice=["7"])
    assert writes(manager, request, tokenizer.encode(thought))
    assert not flags(rows(manager, request)[0])[tokenizer.encode("8")].any()
    assert writes(manager, request, [*tokenizer.encode("7"), tokenizer.eos_token_id])


def test_a_parser_from_a_plugin_file_that_raises_fails_its_request_alone(build, admit, tokenizer, tmp_path):
    path = tmp_path / "touchy.py"
    path.write_text(
        "from vllm.reasoning import ReasoningParserManager\n"
        "from vllm.reasoning.deepseek_r1_reasoning_parser import DeepSeekR1ReasoningParser\n"
        "@ReasoningParserManager.register_module('touchy')\n"
        "class Touchy(DeepSeekR1ReasoningParser):\n"
        "    def find_reasoning_end(self, tokens):\n"
        "        1 / (tokens[0] - 99)\n"
    )
    manager = build(reasoning_parser="touchy", reasoning_parser_plugin=str(path))
    unlucky, other = (admit(manager, "<think>", regex="a") for _ in range(2))
    assert len(rows(manager, unlucky, [99])) == DRAFTS + 1
    assert not accept(manager, unlucky, [100])
    assert "ZeroDivisionError" in str(unlucky.structured_output_request.grammar.error)
    assert accept(manager, other, tokenizer.encode("so</think>a"))


@pytest.mark.parametrize(("stop", "is_accepted"), [("2", True), ("]", False), ("!", False)])
def test_drafts_past_a_stop_string_do_not_count_in_the_final_check(
    build, admit, tokenizer, stop, is_accepted
):
    manager = build()
    request = admit(manager, sampling={"stop": [stop]}, json={"type": "array", "uniqueItems": True})
    assert accept(manager, request, [*tokenizer.encode("[1,1,2]"), tokenizer.eos_token_id]) == is_accepted


def test_a_structural_tag(build, admit, tokenizer):
    manager = build()
    tag = {
        "type": "structural_tag",
        "structures": [{"begin": "<f>", "schema": OBJECT, "end": "</f>"}],
        "triggers": ["<f"],
    }
    for text, is_valid in ('Well <f>{"a":1}</f>', True), ("Well <f>[", False):
        request = admit(manager, structural_tag=json.dumps(tag))
        assert accept(manager, request, tokenizer.encode(text)) == is_valid


def test_allowed_tokens_that_the_grammar_refuses_fail_the_request(build, admit, tokenizer):
    manager = build()
    request = admit(manager, sampling={"allowed_token_ids": tokenizer.encode("b")}, regex="a")
    rows(manager, request)
    assert not accept(manager, request, [tokenizer.eos_token_id])
    assert "allowed_token_ids" in str(request.structured_output_request.grammar.error)


@pytest.mark.parametrize(("parser", "thought"), [("", ""), ("deepseek_r1", "Hm.</think>")])
def test_each_turn_of_streaming_input_gets_a_new_answer(build, admit, tokenizer, parser, thought):
    manager = build(reasoning_parser=parser)
    request = admit(manager, request={"resumable": True}, choice=["yes"])
    for _ in range(3):
        assert writes(manager, request, tokenizer.encode(thought))
        assert not flags(rows(manager, request)[0])[tokenizer.eos_token_id]
        assert accept(manager, request, [*tokenizer.encode("yes"), tokenizer.eos_token_id])
        request.num_prompt_tokens += 5


@pytest.mark.parametrize("launcher", ["uni", "external_launcher"])
def test_the_scheduler_finds_a_compile_error_in_the_grammar(build, admit, launcher):
    structured = admit(build(launcher=launcher), json={"type": "whole number"}).structured_output_request
    while launcher == "uni" and structured.grammar is None:
        time.sleep(0.01)
    assert isinstance(structured.grammar, StructuredOutputError)
    assert "whole number" in str(structured.grammar)


def test_a_model_without_a_tokenizer_starts_and_fails_only_constrained_requests(build, admit):
    manager = build(model={"skip_tokenizer_init": True})
    free = Request("free", [1], vllm.SamplingParams(), None)
    assert manager.trim_spec_tokens(free, [5, -1]) == [5, -1]
    assert accept(manager, free, [5])
    assert "skip_tokenizer_init" in str(admit(manager, regex="a").structured_output_request.grammar)


@pytest.mark.parametrize("skips_verification", [False, True])
def test_a_request_has_as_many_rows_as_under_vllms_manager(
    build, admit, base_config, monkeypatch, skips_verification
):
    speculation = base_config.speculative_config
    monkeypatch.setattr(speculation, "prefill_skip_draft_verification", skips_verification, raising=False)
    ours, stock = (rows(manager, admit(manager, regex="a")) for manager in (build(), build(StockManager)))
    assert ours.shape == stock.shape and np.array_equal(ours[0], stock[0])


def test_masks_on_ergos_tokenizer_equal_vllms_own(build, tmp_path):
    tokenizer_cls = pytest.importorskip("vllm.tokenizers.ergo").ErgoTokenizer
    tokenizer = tokenizer_cls(write_ergo_model(tmp_path))
    model = {"tokenizer": str(tmp_path), "tokenizer_mode": "ergo", "get_vocab_size": lambda: len(tokenizer)}
    ours, stock = build(model=model), build(StockManager, model=model)
    params = StructuredOutputsParams(regex=" ?[a-z é😀]+-[0-9]{2}")
    mine, theirs = (admitted(side, tokenizer, [1], params, {"stop": ["!"]}) for side in (ours, stock))
    for token in [*tokenizer.encode("the café 😀-69"), tokenizer.eos_token_id]:
        assert np.array_equal(
            *(flags(row)[: len(tokenizer)] for row in (rows(ours, mine)[0], rows(stock, theirs)[0]))
        )
        assert accept(ours, mine, [token]) and accept(stock, theirs, [token])
    assert ours.manager.stats().requests == {("native", "finished"): 1}


@pytest.mark.parametrize(
    ("version", "warns"), [("0.33.9", True), ("0.34.0", False), ("0.36.1+cpu", False), ("0.37.0", True)]
)
def test_an_unsupported_version_is_named(build, monkeypatch, caplog, version, warns):
    monkeypatch.setattr(vllm, "__version__", version)
    monkeypatch.setattr(adapter.logger, "handlers", [caplog.handler])
    build()
    assert (f"supports vLLM 0.34 to 0.36, and this is vLLM {version}" in caplog.text) == warns
