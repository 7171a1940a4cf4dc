"""What finishes parses, to the value that was written. `json` and Pydantic's parser are the oracles."""

import json
import math
from contextlib import suppress

import pydantic_core
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structured_output import Constraint, Status, StructuredOutputError
from structured_output.constraints.schema import deep_check
from tests.constraints.tools.samples import function
from tests.constraints.tools.spelling import spelled
from tests.harness import EOS, accepts, feed, start

ANY = Constraint(json=True)
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8
)


@given(VALUES, st.booleans(), st.sampled_from([None, 1]))
def test_every_prefix_gives_the_value_so_far(value, is_ascii, indent):
    text = json.dumps(value, ensure_ascii=is_ascii, indent=indent)
    assert repr(ANY.parse(text)) == repr(ANY.parse(text, partial=True)) == repr(value)
    for end in range(len(text)):
        so_far = ANY.parse(text[:end], partial=True)
        json.dumps(so_far, ensure_ascii=False).encode()  # Raises for half a character.
        # Pydantic drops a number that is cut at its point or its exponent.
        if text[:end].strip() and text[end - 1] not in ".eE+-" and "\\" not in text[:end]:
            with suppress(ValueError):
                assert so_far == pydantic_core.from_json(text[:end], allow_partial="trailing-strings")


@given(st.lists(st.sampled_from([*'[]{},:"\\ 01.e-', "true", '"a"', "\n"]), max_size=8).map("".join))
def test_a_text_is_json_exactly_if_python_reads_it(text):
    try:
        value = json.loads(text)
    except ValueError:
        with pytest.raises(StructuredOutputError):
            ANY.parse(text)
    else:
        assert ANY.parse(text) == value


@pytest.mark.parametrize(
    ("text", "value"), [("", None), ('{"a": 1, "b', {"a": 1}), ("[1.", [1]), ("[tr", []), ('["a\\u00', ["a"])]
)
def test_what_is_cut(text, value):
    assert ANY.parse(text, partial=True) == value


@pytest.mark.parametrize(
    ("constraint", "begun", "wrong"),
    [
        (ANY, '{"a', "{a"),
        (Constraint(regex="abc"), "ab", "b"),
        (Constraint(choice=["abc"]), "ab", "b"),
        (Constraint(grammar='root ::= "(" root ")" | "a"'), "((a", "a)"),
    ],
)
def test_a_partial_answer_must_be_a_beginning(constraint, begun, wrong):
    assert constraint.parse(begun, partial=True) in (begun, {})
    with pytest.raises(StructuredOutputError):
        constraint.parse(wrong, partial=True)


@pytest.mark.parametrize("max_digits", [5, 64, 200])
def test_no_number_that_finishes_overflows(auto, max_digits):
    constraint = Constraint(json={"type": "number"}, max_digits=max_digits)
    for digits in {1, min(9, max_digits), min(10, max_digits), max_digits}:
        for exponent in (-299, 99, 108, 109, 244, 245, 299, 300):
            text = f"{'9' * digits}e{exponent}"
            if accepts(auto, constraint, text):
                assert math.isfinite(constraint.parse(text))
            else:
                assert exponent > (299 if digits < 10 else 308 - max_digits)
    with pytest.raises(StructuredOutputError, match="too large"):
        constraint.parse("9999999999e299")


@pytest.mark.parametrize("depth", [150, 3000])
def test_json_of_any_depth_parses(auto, depth):
    schema = {"type": "array", "items": {"$ref": "#"}}
    request = start(auto, schema)
    assert feed(auto, request, [*auto.tokenizer.encode("[" * depth + "]" * depth), EOS])
    value = request.constraint.parse(auto.text(request).answer)
    for _ in range(depth - 1):
        [value] = value
    assert value == []
    with pytest.raises(StructuredOutputError):
        request.constraint.parse("[" * depth + "1" + "]" * depth)


def test_json_past_the_validators_bound_parses(monkeypatch):
    monkeypatch.setattr(deep_check, "_MAX_VISITS", 100)
    monkeypatch.setattr(deep_check, "_VISITS_FOR_A_VALUE", 0)
    constraint = Constraint(json={"items": {"type": "integer"}})
    assert constraint.parse(str([1] * 200)) == [1] * 200
    with pytest.raises(StructuredOutputError):
        constraint.parse(str([1] * 200 + [1.5]))


@pytest.mark.parametrize("family", ["qwen_3", "qwen_3_coder", "minimax_m3", "cohere", "gemma_4", "lfm2"])
@pytest.mark.parametrize("schema", [{"type": "string"}, {}])
@pytest.mark.parametrize(
    "text", ["[" * 1000, '{"a":' * 1000, "52e8731", "9" * 5000], ids=lambda text: text[:5]
)
def test_a_string_that_looks_like_endless_json_is_a_string(auto, family, schema, text):
    tool = function("f", a=schema, b={"type": "array", "uniqueItems": True})
    request = start(auto, Constraint.from_tools([tool], model_family=family))
    assert request.unenforced
    assert feed(auto, request, [*auto.tokenizer.encode(spelled(family, "", [("f", {"a": text})])), EOS])
    assert auto.status(request) is Status.FINISHED
    assert request.constraint.parse(auto.text(request).answer).calls[0].arguments == {"a": text}


def test_elements_of_any_depth_parse():
    mark, depth = "]<]minimax[>[", 1500
    deep = f"{mark}<item>" * depth + "1" + f"{mark}</item>" * depth
    constraint = Constraint.from_tools([function("f", a={})], model_family="minimax_m3")
    value = constraint.parse(spelled("minimax_m3", "", [("f", {"a": deep})])).calls[0].arguments["a"]
    for _ in range(depth):
        [value] = value
    assert value == 1


def test_a_very_deep_argument_of_from_tools_is_an_error():
    deep = {}
    for _ in range(5000):
        deep = {"type": deep}
    twice = {"name": "f", "parameters": deep, "input_schema": {"type": deep}}
    namespace = {"name": "f"}
    for _ in range(5000):
        namespace = {"type": "namespace", "name": "n", "tools": [namespace]}
    for tools, choice in [
        ([], deep),
        ([], [deep]),
        ([deep], "auto"),
        ([{"name": "f", "description": deep}], "auto"),
        ([twice], "auto"),
        ([namespace], "auto"),
    ]:
        with pytest.raises(StructuredOutputError):
            Constraint.from_tools(tools, choice, model_family="qwen_3")


def test_no_response_format_is_no_constraint():
    assert Constraint.from_response_format(None) is None
