"""Choosing the backend, its options and its errors."""

import json
import re
from unittest.mock import Mock

import pytest

from structured_output import Limits, StructuredOutputError
from tests.integrations.sglang.scheduler import OURS, needs_sglang

pytestmark = needs_sglang

OPEN = json.dumps({"type": "object", "properties": {"a": {"type": "integer"}}})
UNTYPED = json.dumps({"properties": {"a": {"type": "integer"}}})


def finishes(scheduler, text, **params):
    request = scheduler.admit(**params)
    assert request.to_finish is None
    return scheduler.accept(request, f"{text}<|im_end|>") and request.grammar.is_terminated()


@pytest.mark.parametrize("name", ["xgrammar", "llguidance", "none"])
def test_another_backend_is_left_as_it_is(serve, name):
    from sglang.srt.runtime_context import get_context

    backend = serve(backend=name).grammar_manager.grammar_backend
    assert backend is None if name == "none" else type(backend).__module__.startswith("sglang.")
    with get_context().override_server_args(grammar_backend=name, served_model_name=OURS):
        assert get_context().config_leaf("grammar_backend") == name
        assert get_context().config_leaf("reasoning_parser") is None


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"json_schema": "{"}, "JSON"),
        ({"json_schema": '{"type": "nothing"}'}, "nothing"),
        ({"regex": "(a"}, "regex"),
        ({"regex": "(" * 101 + "a" + ")" * 101}, "max_nesting"),
        ({"ebnf": "root ::= missing"}, "missing"),
        ({"structural_tag": "["}, "JSON"),
        ({"structural_tag": "[]"}, "expected an object"),
        ({"structural_tag": '{"structures": [1], "triggers": ["<"]}'}, "/structures/0"),
        ({"structural_tag": '{"structures": [{"begin": "<", "schema": {}}], "triggers": ["<"]}'}, "/end"),
    ],
)
def test_a_bad_grammar_aborts_its_request_with_the_cause(scheduler, params, cause):
    for _ in ("compiled", "cached"):
        abort = scheduler.admit(**params).to_finish
        assert abort.status_code == 400 and cause in abort.message
    assert finishes(scheduler, "a", regex="a")


def test_an_invalid_grammar_is_cached(scheduler):
    assert scheduler.admit(regex="(b").to_finish is not None
    assert ("regex", "(b") in scheduler.grammar_manager.grammar_backend.cache


def test_a_timeout_is_not_cached(serve, monkeypatch):
    from structured_output.integrations.sglang import backend

    monkeypatch.setattr(backend, "Limits", lambda: Limits(compile_seconds=1e-9))
    scheduler = serve()
    assert "compile_seconds" in scheduler.admit(json_schema=OPEN).to_finish.message
    assert not scheduler.grammar_manager.grammar_backend.cache


@pytest.mark.parametrize(("kind", "status"), [("invalid_output", 400), ("limit", 400), ("engine", 500)])
def test_only_a_fault_of_the_engine_is_a_500(scheduler, monkeypatch, kind, status):
    request = scheduler.admit(regex="a")
    monkeypatch.setattr(request.grammar, "accept_token", Mock(side_effect=StructuredOutputError(kind=kind)))
    assert not scheduler.accept(request, "a") and request.to_finish.status_code == status


@pytest.mark.parametrize(
    ("text", "fails"), [("<f>[1,1]</f> and <f>[", True), ("<f>[1]</f><f>[1,1]</f>", False)]
)
def test_drafts_past_a_stop_string_do_not_count_in_the_final_check(scheduler, tokenizer, text, fails):
    structure = {"begin": "<f>", "schema": {"type": "array", "uniqueItems": True}, "end": "</f>"}
    tag = json.dumps({"structures": [structure], "triggers": ["<f"]})
    request = scheduler.admit(structural_tag=tag, stop=["</f>"])
    request.sampling_params.normalize(tokenizer)
    tokens = [token for part in re.split("(?<=</f>)", text) for token in tokenizer.encode(part)]
    request.tokenizer = tokenizer
    assert scheduler.accept(request, tokens)
    request.output_ids.extend(tokens)
    request.update_finish_state(len(tokens))
    assert request.finished_reason.to_json()["type"] == ("abort" if fails else "stop")


def test_a_request_outlives_a_flush_of_the_cache(scheduler):
    request = scheduler.admit(regex="ab")
    scheduler.grammar_manager.clear()
    assert scheduler.accept(request, "ab<|im_end|>") and finishes(scheduler, "ab", regex="ab")


@pytest.mark.parametrize("at_least_one", [False, True])
@pytest.mark.parametrize("schema", [None, json.loads(OPEN), json.loads(UNTYPED)])
def test_the_short_form_of_a_tag_means_what_it_does_on_the_default_backend(
    scheduler, stock, at_least_one, schema
):
    structure = {"begin": "<f>", "schema": schema, "end": "</f>"}
    tag = json.dumps({"structures": [structure], "triggers": ["<f"], "at_least_one": at_least_one})
    texts = ["No call", '<f>{"a": 1}</f>', 'So <f>{"a": 1}</f>', '<f>{"b": 1}</f> and more', "<f>1</f>"]
    ours, theirs = (
        [finishes(side, text, structural_tag=tag) for text in texts] for side in (scheduler, stock)
    )
    assert ours == theirs and ours[0] != at_least_one and ours[1]


def test_a_tag_in_the_long_form_may_leave_its_schema_out(scheduler, stock):
    call = {"type": "tag", "begin": "<f>", "content": {"type": "json_schema"}, "end": "</f>"}
    tag = json.dumps({"type": "structural_tag", "format": call})
    for side in (scheduler, stock):
        assert finishes(side, "<f>[1]</f>", structural_tag=tag)
        assert not finishes(side, "<f>[1</f>", structural_tag=tag)


def test_a_whitespace_count_that_cannot_be_served_stops_the_start(serve):
    with pytest.raises(StructuredOutputError, match="constrained-json-max-whitespace-cnt"):
        serve(constrained_json_max_whitespace_cnt=-1)


def test_a_whitespace_pattern_gets_a_warning(serve, caplog):
    serve(constrained_json_whitespace_pattern=" ?")
    assert "--constrained-json-whitespace-pattern has no effect" in caplog.text


def test_a_server_that_is_not_lenient_keeps_to_the_letter(serve, monkeypatch):
    monkeypatch.setenv("STRUCTURED_OUTPUT_LENIENT", "0")
    scheduler = serve()
    assert not finishes(scheduler, "null", json_schema='{"type": "string", "enum": ["low", null]}')
    assert "no text fits" in scheduler.admit(regex="a$b").to_finish.message


def test_another_version_of_sglang_gets_a_warning(serve, monkeypatch, caplog):
    monkeypatch.setattr("sglang.__version__", "9.9.9")
    serve()
    assert "this is SGLang 9.9.9" in caplog.text
