"""Schemas with wrappers and slips, and the options that read a schema as a server would."""

import json

import pydantic
import pytest

from structured_output import Constraint, StructuredOutputError
from tests.harness import accepts, start

PET = {"type": "object", "properties": {"legs": {"type": "integer"}}, "required": ["legs"]}


@pytest.mark.parametrize(
    "wrapper",
    [
        {"name": "pet", "strict": True, "schema": PET},
        {"json_schema": {"name": "pet", "schema": PET}},
        {"type": "json_schema", "json_schema": {"name": "pet", "schema": PET}},
        {"name": "pet", "parameters": PET},
        {"type": "function", "function": {"name": "pet", "parameters": PET}},
        {"name": "pet", "input_schema": PET},
    ],
)
def test_a_wrapper_means_its_schema(auto, wrapper):
    for given in (wrapper, json.dumps(wrapper)):
        assert Constraint(json=given) == Constraint(json=PET)
    tag = {"format": {"type": "json_schema", "json_schema": wrapper}}
    for constraint in (Constraint(json=wrapper), Constraint(structural_tag=tag)):
        assert accepts(auto, constraint, '{"legs": 4}')
        assert not accepts(auto, constraint, '"cat"')
    tools = [[{"name": "f", "parameters": schema}] for schema in (wrapper, PET)]
    assert len({Constraint.from_tools(each, model_family="hermes") for each in tools}) == 1


def test_a_wrapper_may_hold_a_type():
    pet = pydantic.create_model("Pet", legs=int)
    assert Constraint(json={"name": "pet", "schema": pet}).parse('{"legs": 4}') == pet(legs=4)


@pytest.mark.parametrize("keywords", [{"type": "string"}, {"minLength": 1}, {"$ref": "#/schema"}])
def test_a_schema_is_not_taken_for_a_wrapper(keywords):
    schema = {"name": "pet", "schema": PET, **keywords}
    assert json.loads(Constraint(json=schema).source) == schema


@pytest.mark.parametrize(
    "slipped",
    [
        {"type": "OBJECT", "properties": {"legs": {"type": "INTEGER"}}, "required": ["legs"]},
        {"type": "dict", "properties": {"legs": {"type": "int", "required": True}}, "required": True},
        PET | {"enum": None, "patternProperties": [], "additionalProperties": []},
        {"$ref": "#/components/pet", "components": {"pet": PET | {"type": "Object", "maxProperties": None}}},
    ],
)
def test_a_slip_is_mended_in_every_schema(auto, slipped):
    tag = {"format": {"type": "json_schema", "json_schema": slipped}}
    for constraint in (
        Constraint(json=slipped),
        Constraint(json=json.dumps(slipped)),
        Constraint(structural_tag=tag),
    ):
        verdicts = [accepts(auto, constraint, text) for text in ('{"legs": 4}', "{}", '{"legs": "4"}', "4")]
        assert verdicts == [True, False, False, False]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"pattern": "[A-Z]{2}"}, "FR", "I say FR"),
        ({"pattern": "^[A-Z]{2}"}, "FR, I say", "I say FR"),
        ({"pattern": "[A-Z]", "minLength": 3}, "aBc", "abc"),
        ({"pattern": "[A-Z]", "enum": ["aB", "C", "d"]}, "aB", "d"),
        ({"type": "string", "not": {"pattern": "[A-Z]"}}, "ab", "aB"),
        ({"patternProperties": {"[a-z]+": {}}, "additionalProperties": False}, {"ab": 1}, {"a b": 1}),
        ({"required": ["ab"], "allOf": [{"patternProperties": {"a": {"const": 1}}}]}, {"ab": 1}, {"ab": 2}),
        (
            {"allOf": [{"patternProperties": {key: {}}, "additionalProperties": False} for key in "ab"]},
            {"ab": 1},
            {"a": 1},
        ),
        ({"propertyNames": {"pattern": "[a-z]+"}}, {"ab": 1}, {"a b": 1}),
    ],
)
def test_whole_patterns(auto, schema, good, bad):
    schema = {"type": "string" if isinstance(good, str) else "object", **schema}
    constraint = Constraint(json=schema, whole_patterns=True)
    assert [accepts(auto, constraint, json.dumps(value)) for value in (good, bad)] == [True, False]


def test_separators_are_the_only_whitespace(manager):
    constraint, value = Constraint(json={}, separators=(", ", ": ")), {"a": [1, {}], "b": []}
    assert accepts(manager, constraint, json.dumps(value))
    assert not accepts(manager, constraint, json.dumps(value, separators=(",", ":")))
    assert not accepts(manager, constraint, json.dumps(value, indent=1))


@pytest.mark.parametrize("separators", [(";", ":"), ",:", (", ",), (",x", ":")])
def test_other_separators_are_a_wrong_call(separators):
    with pytest.raises(StructuredOutputError, match="separators"):
        Constraint(json={}, separators=separators)


@pytest.mark.parametrize(
    "keyword",
    [
        [],
        {"type": "os.system"},
        {"type": "decimal", "ge": "1e999999999"},
        {"type": "decimal", "ge": "NaN"},
        {"type": "decimal", "multiple_of": "0"},
        {"type": "decimal", "max_digits": 10**9},
        {"type": "str", "pattern": "("},
        {"type": "str", "pattern": "a", "flags": "i"},
        {"type": "str"},
        {"pattern": 1},
        {"spelling": 1},
        {"spelling": "("},
    ],
)
def test_a_malformed_pydantic_keyword_fails_its_request(auto, keyword):
    error = start(auto, {"type": "string", "pattern": "a", "x-pydantic": keyword}).error
    assert error.kind == "constraint" and "invalid schema at /" in str(error)
