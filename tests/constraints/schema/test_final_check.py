"""What is left to the final check: counts past the masks' limit, at any depth and length."""

import json
import random

import jsonschema
import pytest

from structured_output import Constraint, Limits, StructuredOutputError, StructuredOutputManager
from structured_output.constraints.schema import deep_check
from structured_output.constraints.schema.document import Document
from structured_output.constraints.schema.validator import Validator
from tests.constraints.schema.test_against_jsonschema import sample_values
from tests.harness import feed, start
from tests.random_schemas import random_schema

END = "<|endoftext|>"


@pytest.mark.parametrize(
    ("kind", "keyword", "of_size"),
    [
        ("string", "maxLength", lambda size: "x" * size),
        ("array", "maxItems", lambda size: [1] * size),
        ("object", "maxProperties", lambda size: dict.fromkeys(map(str, range(size)), 1)),
    ],
)
def test_a_count_past_the_limit_is_not_lowered(gpt2, auto, kind, keyword, of_size):
    schema = {"type": kind, keyword: 30}
    assert start(auto, schema).unenforced == []
    assert start(auto, {"type": kind, keyword: 2**31}).unenforced == [f"/{keyword}"]
    with StructuredOutputManager(gpt2, limits=Limits(max_repeat=20)) as manager:
        assert feed(manager, start(manager, schema), json.dumps(of_size(30)) + END)
        assert not feed(manager, request := start(manager, schema), json.dumps(of_size(31)) + END)
        assert request.error.kind == "invalid_output" and keyword in str(request.error)
        assert not feed(manager, start(manager, {"type": kind, "not": schema}), json.dumps(of_size(25)) + END)


@pytest.mark.parametrize("depth", [100, 1500])
@pytest.mark.parametrize("union", ["anyOf", "oneOf"])
def test_an_output_of_any_depth_is_checked(auto, depth, union):
    child = {union: [{"type": "null"}, {"$ref": "#"}]}
    tags = {"type": "array", "uniqueItems": True}
    constraint = Constraint(json={"type": "object", "properties": {"next": child, "tags": tags}})

    def nested(inside):
        return '{"next":' * depth + inside + "}" * depth

    for text in (nested('{"tags":["a","b"]}'), f'{{"tags":[{nested("1")},{nested("true")}]}}'):
        assert feed(auto, start(auto, constraint), text + END)
        assert constraint.parse(text)
    for text in (nested('{"tags":["a","a"]}'), f'{{"tags":[{nested("1")},{nested("1.0")}]}}'):
        assert not feed(auto, request := start(auto, constraint), text + END)
        assert "the output breaks" in str(request.error)
        with pytest.raises(StructuredOutputError, match="the output breaks"):
            constraint.parse(text)


def test_putting_a_subschema_off_changes_no_verdict(gpt2, monkeypatch):
    monkeypatch.setattr(deep_check, "_MAX_NESTED_REFERENCES", 1)
    rng, verdicts = random.Random(0), set()
    values = [value for value, _ in sample_values(gpt2, rng, 40)]
    for schema in (random_schema(rng) for _ in range(80)):
        if "pattern" in json.dumps(schema) or "multipleOf" in json.dumps(schema):
            continue  # `jsonschema` reads these in another way.
        validator, oracle = (
            Validator(Document(schema).root, Limits()),
            jsonschema.Draft202012Validator(schema),
        )
        for value in values:
            verdicts.add(is_valid := oracle.is_valid(value))
            assert (validator.verdict(value) is None) == is_valid, (schema, value)
    assert verdicts == {True, False}
