"""What the edits leave alone. The tests of each server compare the rest with its stock backend."""

import json
import random

import pytest

from structured_output import Constraint
from structured_output.integrations.stock.meaning import like_stock
from tests.harness import start
from tests.integrations.stock.cases import CLOSED, NUMBER, TEXT, draft, obj
from tests.random_schemas import random_schema, random_value, realistic_schema


@pytest.mark.parametrize(
    "schema",
    [
        obj(a=NUMBER, b=NUMBER) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"oneOf": [obj(["kind"], kind={"const": "cat"}), obj(["kind"], kind={"const": "dog"})]},
        {"oneOf": [obj(["a"], a=NUMBER), obj(["a"], a=TEXT)]},
        {"oneOf": [NUMBER | {"maximum": 5}, NUMBER | {"minimum": 3}]},
        {"type": "number", "enum": [1, 2.5]},
        NUMBER | {"enum": [1.0], "anyOf": [{"type": "number"}]},
        {"not": TEXT | {"enum": ["a", None]}},
        {"const": TEXT | {"enum": ["a", None]}},
        obj(["a", "b"], a=NUMBER),
        obj(["x1"]) | CLOSED | {"patternProperties": {"^x": NUMBER}},
        {"prefixItems": [NUMBER], "minItems": 2},
        draft(7) | obj(a={"const": 1}),
    ],
    ids=json.dumps,
)
def test_a_schema_that_rules_out_nothing_which_it_lists_is_not_edited(schema):
    assert like_stock("xgrammar", Constraint(json=schema), {}).source == Constraint(json=schema).source


def test_no_ordinary_schema_is_edited():
    dice = random.Random(0)
    for _ in range(200):
        schema = realistic_schema(dice)
        assert json.loads(like_stock("xgrammar", Constraint(json=schema), {}).source) == schema


@pytest.mark.parametrize("backend", ["xgrammar", "guidance"])
def test_a_malformed_schema_is_left_for_the_compile(backend):
    dice = random.Random(0)

    def spoilt(value):
        if dice.random() < 0.15:
            return random_value(dice)
        if isinstance(value, dict):
            return {key: spoilt(item) for key, item in value.items()}
        return [spoilt(item) for item in value] if isinstance(value, list) else value

    for _ in range(2000):
        schema = {"$ref": "#/$defs/a", "$defs": {"a": spoilt(random_schema(dice))}}
        assert like_stock(backend, Constraint(json=json.dumps(spoilt(schema))), {}).kind == "json"


@pytest.mark.parametrize("backend", ["xgrammar", "guidance"])
def test_an_error_names_a_position_in_the_clients_own_regex(auto, backend):
    respelled = start(auto, like_stock(backend, Constraint(regex=r"\w.)"), {}))
    assert str(respelled.error) == str(start(auto, Constraint(regex=r"\w.)")).error)
