"""`infer_types`, beside xgrammar's own reading and `jsonschema`."""

import json
import random

import pytest
import xgrammar

from structured_output import Constraint
from tests.constraints.schema.test_against_jsonschema import Oracle, ecma_patterns, sample_values  # noqa: F401
from tests.harness import accepts, feed, start
from tests.random_schemas import random_schema

NUMBER = {"type": "integer"}
UNTYPED = {"properties": {"a": NUMBER}}
KEYWORDS = {
    **dict.fromkeys(["additionalProperties", "unevaluatedProperties", "items", "unevaluatedItems"], NUMBER),
    **dict.fromkeys(["minProperties", "minItems", "minLength", "minimum"], 1),
    **UNTYPED,
    "prefixItems": [NUMBER],
    "required": ["a"],
    "patternProperties": {"^a": NUMBER},
    "propertyNames": {"pattern": "^a"},
    "contains": NUMBER,
    "pattern": "^a",
}
SCHEMAS = [
    *({keyword: value} for keyword, value in KEYWORDS.items()),
    UNTYPED | {"items": NUMBER},
    UNTYPED | {"enum": [1, "a"]},
    UNTYPED | {"not": NUMBER},
    UNTYPED | {"anyOf": [{"required": ["a"]}]},
    {"anyOf": [UNTYPED, NUMBER]},
    {"anyOf": [UNTYPED, {"enum": ["b"]}]},
    {"oneOf": [UNTYPED | {"required": ["a"]}, {"properties": {"b": NUMBER}, "required": ["b"]}]},
    {"allOf": [UNTYPED]},
    {"$ref": "#/$defs/x"},
]
TEXTS = ['{"a":1}', "[1]", '"a"', '"b"', "1", "1.5", "null"]


def xgrammar_accepts(schema, text):
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]))
    matcher = xgrammar.GrammarMatcher(compiler.compile_json_schema(schema), terminate_without_stop_token=True)
    return matcher.accept_string(text) and matcher.is_terminated()


@pytest.mark.parametrize("schema", SCHEMAS, ids=json.dumps)
def test_a_valid_value_is_allowed_where_xgrammar_allows_it(auto, schema):
    for outer, form in (schema, "{}"), ({"type": "array", "items": schema}, "[{}]"):
        whole = outer | {"$defs": {"x": UNTYPED}}
        for text in map(form.format, TEXTS):
            expected = xgrammar_accepts(whole, text) and Oracle(whole).is_valid(json.loads(text))
            assert accepts(auto, Constraint(json=whole, infer_types=True), text) == expected, text


def test_nothing_is_inferred_by_default(auto):
    assert accepts(auto, Constraint(json=UNTYPED), '"Hamlet"')


def test_an_inferred_type_gives_way_if_it_leaves_no_value(auto):
    assert accepts(auto, Constraint(json={"type": "string", "anyOf": [UNTYPED]}, infer_types=True), '"a"')


def test_a_schema_that_is_endless_as_an_object_says_so(auto):
    endless = {"properties": {"next": {"$ref": "#"}}, "required": ["next"]}
    assert "without end" in str(start(auto, Constraint(json=endless, infer_types=True)).error)


def without_types(schema, rng):
    if isinstance(schema, list):
        return [without_types(part, rng) for part in schema]
    if not isinstance(schema, dict):
        return schema
    kept = (key for key in schema if key != "type" or rng.random() < 0.4)
    return {key: without_types(schema[key], rng) for key in kept}


@pytest.mark.parametrize("seed", range(2))
def test_no_invalid_value_gets_in(auto, gpt2, seed):
    """A narrower subschema under `not`, `if` or `oneOf` would make the whole wider."""
    rng, narrowed = random.Random(seed), 0
    values = sample_values(gpt2, rng, 120)
    for _ in range(60):
        one, other = (without_types(random_schema(rng), rng) for _ in range(2))
        schema = rng.choice([one, {"not": one}, {"oneOf": [one, other]}, {"if": one, "then": other}])
        if isinstance(schema, dict) and "$ref" in json.dumps(schema):
            schema = one  # Its references start from the root.
        oracle, request = Oracle(schema), start(auto, Constraint(json=schema, infer_types=True))
        for value, texts in values if request.error is None else ():
            finishes = any(feed(auto, auto.fork(request, "twin"), tokens) for tokens in texts)
            assert oracle.is_valid(value) or not finishes, (schema, value)
            narrowed += oracle.is_valid(value) and not finishes
    assert narrowed
