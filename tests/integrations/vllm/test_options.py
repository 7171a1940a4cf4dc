"""vLLM's options and the plugin's own, for the engine and for one request."""

import pytest

pytest.importorskip("vllm")

from vllm.config import KVTransferConfig

from structured_output import StructuredOutputError
from structured_output.integrations.vllm.options import request_options
from tests.integrations.vllm.driving import accept, writes

NUMBER = {"type": "integer"}
OBJECT = {"type": "object", "properties": {"a": NUMBER}}
PAIR = {"type": "object", "properties": {"a": NUMBER, "b": NUMBER}}


@pytest.fixture
def finishes(admit, tokenizer):
    def finishes(manager, text, xargs=None, **constraint):
        request = admit(manager, sampling={"extra_args": xargs}, **constraint)
        return accept(manager, request, [*tokenizer.encode(text), tokenizer.eos_token_id])

    return finishes


@pytest.mark.parametrize(
    ("options", "flags", "spaces", "extras"),
    [
        ({"backend": "xgrammar", "disable_any_whitespace": True}, {}, False, False),
        ({"backend": "guidance", "disable_additional_properties": True}, {}, True, False),
        ({"ours": {"max_whitespace": 0, "closed_objects": False}}, {}, False, True),
        ({"backend": "guidance"}, {"disable_any_whitespace": True}, False, True),
        ({"ours": {"closed_objects": False}}, {"disable_additional_properties": True}, True, False),
    ],
)
def test_whitespace_and_additional_properties(build, finishes, options, flags, spaces, extras):
    manager = build(**options)
    for text, is_valid in ('{"a":1}', True), ('{"a": 1}', spaces), ('{"a":1,"b":2}', extras):
        assert finishes(manager, text, json=OBJECT, **flags) == is_valid
    assert finishes(manager, '{"z":1}', json_object=True, **flags)
    assert {backend for backend, _ in manager.manager.stats().requests} == {options.get("backend", "native")}


def test_the_engine_can_keep_the_specifications_reading_of_a_pattern(build, finishes):
    schema = {"type": "string", "pattern": "[A-Z]{2}"}
    assert not finishes(build(), '"in the UK"', json=schema)
    assert finishes(build(ours={"whole_patterns": False}), '"in the UK"', json=schema)


def test_a_strict_request_or_engine_keeps_to_the_letter_of_a_schema(build, finishes):
    manager, schema = build(), {"type": "string", "enum": ["low", None]}
    assert finishes(manager, "null", json=schema)
    assert not finishes(manager, "null", {"strict": 1}, json=schema)
    assert not finishes(build(ours={"lenient": False}), "null", json=schema)


def test_a_request_overrides_the_engines_defaults(build, finishes):
    manager = build(ours={"key_order": "any", "require_all": True})
    assert finishes(manager, '{"b":1,"a":2}', json=PAIR)
    assert not finishes(manager, '{"b":1,"a":2}', {"key_order": "declared"}, json=PAIR)
    assert not finishes(manager, '{"a":2}', json=PAIR)
    assert finishes(manager, '{"a":2}', {"require_all": 0}, json=PAIR)


def test_the_engines_limits_and_cache_size(build, admit, finishes):
    manager = build(ours={"limits": {"max_choices": 2}, "cache_bytes": 0})
    assert "max_choices=2" in str(admit(manager, choice=list("abc")).structured_output_request.grammar)
    assert finishes(manager, "a", choice=list("ab"))
    assert manager.manager.stats().cache_bytes == 0


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ({"cache_size": 1}, "unknown option 'cache_size'"),
        ({"limits": {"max_sise": 1}}, "unknown option 'max_sise' in structured_output.limits"),
        ({"limits": {"max_size": 0}}, "max_size"),
        ({"limits": 5}, "must be an object"),
        ({"compile_threads": 0}, "compile_threads"),
        ({"mask_threads": 1}, "unknown option 'mask_threads'"),
        ({"key_order": "sorted"}, "key_order"),
        ({"strict": "false"}, "strict must be"),
        ([], "must be an object"),
    ],
)
def test_the_engine_does_not_start_with_a_wrong_option(build, section, cause):
    with pytest.raises(StructuredOutputError, match=cause):
        build(ours=section)


@pytest.mark.parametrize("name", ["finish_within_buget", "keyorder", "max_whitespace", "structured_output"])
def test_a_request_option_that_is_meant_for_us_is_never_ignored(name):
    with pytest.raises(StructuredOutputError, match=f"unknown option '{name}'"):
        request_options({name: 1})


def test_the_options_of_other_plugins_are_left_alone():
    others = ["kv_transfer_params", "restrict", "limit", "max_digit", "cache_byte", "structured_outputs"]
    assert request_options({**dict.fromkeys(others, 3), "strict": 1}) == {"strict": True}


def test_an_engine_that_only_prefills_keeps_no_budget(build, admit, tokenizer, base_config, monkeypatch):
    sampling, first = {"max_tokens": 1}, tokenizer.encode("a")
    for role, has_budget in ("kv_producer", False), ("kv_both", True):
        transfer = KVTransferConfig(kv_connector="ExampleConnector", kv_role=role)
        monkeypatch.setattr(base_config, "kv_transfer_config", transfer)
        manager = build(ours={"finish_within_budget": True})
        request = admit(manager, sampling=sampling, regex="a b c")
        assert isinstance(request.structured_output_request.grammar, Exception) == has_budget
        assert has_budget or writes(manager, request, first)
