"""Which orders of keys are allowed, against `jsonschema` and the rule as the docs state it."""

import dataclasses
import json
import random
from itertools import permutations

import jsonschema
import pydantic
import pytest
from typing_extensions import TypedDict

from structured_output import Constraint, Status, StructuredOutputError
from structured_output.testing import assert_accepts, assert_rejects, random_outputs, random_token
from tests.harness import EOS, feed, fresh_row, rows, start

ORDERS = ["required", "declared", "any"]
NAMES = ["q", "b", "bb", "z", "c", "a", "m"]  # Not sorted, so `required` gives no second order.


def written(keys):
    return "{" + ",".join(f'"{key}":1' for key in keys) + "}"


def passes(manager, request, text):
    tokens = [*manager.tokenizer.encode(text), EOS]
    return manager.validate_tokens(request, tokens) == tokens


def integers(names, required=(), **keywords):
    properties = {name: {"type": "integer"} for name in names}
    return {"type": "object", "properties": properties, "required": list(required), **keywords}


def random_object(rng):
    names = NAMES[: rng.randint(2, len(NAMES))]
    schema = integers(names, [name for name in names if rng.random() < 0.35])
    schema["additionalProperties"] = rng.random() < 0.5
    if rng.random() < 0.3:
        schema["minProperties"] = rng.randint(1, 4)
    if rng.random() < 0.3:
        schema["maxProperties"] = rng.randint(0, 5)
    if rng.random() < 0.2:
        schema["not"] = {
            "properties": dict.fromkeys(rng.sample(names, 2), True),
            "additionalProperties": False,
        }
    if rng.random() < 0.2:
        schema["properties"][names[-1]] = {"type": "array", "items": False, "minItems": 1}
    return schema


def random_keys(rng, schema):
    """Mostly with the required keys, in or out of order, and now and then with one key twice."""
    keys = [
        name for name in schema["properties"] if rng.random() < (0.9 if name in schema["required"] else 0.4)
    ]
    keys += [name for name in ("x", "y") if rng.random() < 0.2]
    if keys and rng.random() < 0.15:
        keys.append(rng.choice([key for key in keys if key in NAMES] or ["w"]))
    for _ in range(rng.randrange(3) if keys else 0):
        keys.insert(rng.randrange(len(keys)), keys.pop(rng.randrange(len(keys))))
    return keys


def is_in_order(keys, schema, key_order):
    """No key that waits comes before a required key that is declared before it. Unnamed keys are last."""
    waiting = {"required": schema["required"], "declared": keys, "any": ()}[key_order]
    places = {name: place for place, name in enumerate(schema["properties"])}
    return not any(
        later in schema["required"] and places[later] < places.get(key, len(places))
        for at, key in enumerate(keys)
        if key in waiting
        for later in keys[at + 1 :]
    )


@pytest.mark.engines
@pytest.mark.parametrize("key_order", ORDERS)
def test_an_order_is_allowed_exactly_when_the_rule_says_so(manager, backend, key_order):
    rng, finished = random.Random(0), 0
    for _ in range(120 if backend == "auto" else 25):
        schema = random_object(rng)
        oracle = jsonschema.Draft202012Validator(schema)
        constraint = Constraint(json=schema, key_order=key_order, max_whitespace=0)
        request = start(manager, constraint)
        for keys in (random_keys(rng, schema) for _ in range(40)):
            is_valid = len(set(keys)) == len(keys) and oracle.is_valid(dict.fromkeys(keys, 1))
            is_wanted = is_valid and is_in_order(keys, schema, key_order)
            verdict = request.error is None and passes(manager, request, written(keys))
            if verdict and request.unenforced:
                verdict = feed(manager, start(manager, constraint), written(keys) + "<|endoftext|>")
            if backend != "xgrammar" or keys == [key for key in [*NAMES, "x", "y"] if key in keys]:
                assert verdict == is_wanted, (schema, keys)
            assert is_wanted or not verdict, (schema, keys)
            finished += verdict
    assert finished > 100


@pytest.mark.engines
@pytest.mark.parametrize("key_order", ORDERS)
def test_no_walk_meets_a_dead_end_and_a_budget_finds_the_end(manager, key_order):
    rng = random.Random(1)
    for _ in range(15):
        schema = random_object(rng)
        constraint = Constraint(json=schema, key_order=key_order, max_whitespace=0, max_digits=1)
        if (first := start(manager, constraint)).error is not None or first.unenforced:
            continue
        for options in ({}, {"max_tokens": 60, "finish_within_budget": True}):
            request = start(manager, constraint, **options)
            while manager.status(request) is Status.READY and len(request.output_token_ids) < 60:
                if not options:
                    assert (rows(manager, request)[0] == fresh_row(request, request.output_token_ids)).all()
                assert feed(manager, request, [random_token(manager, request, rng)]), (schema, request.error)
        jsonschema.validate(json.loads(manager.text(request).answer), schema)


@pytest.mark.engines
@pytest.mark.parametrize(
    "schema",
    [
        {"allOf": [integers("b", "b"), integers("ac", "ac")]},
        {"anyOf": [integers("bac", "bac"), {"type": "null"}]},
        integers("b", "b", anyOf=[integers("ac", "ac"), integers("d", "d")]),
        {"const": {"b": 1, "a": 1, "c": 1}},
        {"enum": [{"b": 1, "a": 1, "c": 1}, {"b": 2}]},
        integers("bac", minProperties=3, maxProperties=3, additionalProperties=False),
    ],
    ids=["allOf", "anyOf", "merged anyOf", "const", "enum", "counted"],
)
def test_any_order_reaches_every_nested_object(manager, schema):
    request = start(manager, Constraint(json={"type": "array", "items": schema}, key_order="any"))
    for keys in permutations("abc"):
        assert passes(manager, request, f"[{written(keys)}]")
        assert not passes(manager, request, f"[{written(keys[:2])}]")
        assert not passes(manager, request, f"[{written([*keys, keys[0]])}]")


@pytest.mark.parametrize("key_order", ORDERS)
@pytest.mark.parametrize(("required", "optional"), [(2, 62), (64, 0), (3, 150), (64, 5), (140, 20)])
@pytest.mark.parametrize("name", ["auto", "guidance"])
def test_a_wide_object_keeps_its_freedom_and_its_required_keys(managers, name, key_order, required, optional):
    manager, has_64_bits = managers[name], name == "guidance"
    rng = random.Random(0)
    extras, needed = [f"o{i}" for i in range(optional)], [f"k{i}" for i in range(required)]
    constraint = Constraint(json=integers(extras + needed, needed), key_order=key_order)
    keys = list(needed)
    if key_order == "any":
        free = min(required, 64) if has_64_bits else required
        keys[:free] = rng.sample(keys[:free], free)
    for key in extras:
        keys.insert(rng.randint(0, len(keys)), key)
    request = start(manager, constraint)
    assert passes(manager, request, written([*keys, "unnamed"]))
    for wanted in (needed[0], needed[-1]):
        assert not passes(manager, request, written(key for key in keys if key != wanted))
        assert not passes(manager, request, written([*keys, wanted]))
    if required + optional <= 64 or not has_64_bits:
        assert not passes(manager, request, written([*keys, (extras or needed)[-1]]))


def test_repeats_in_a_wide_object_do_not_make_up_a_minimum(auto):
    schema = integers([f"o{i}" for i in range(100)], minProperties=2, additionalProperties=False)
    assert_accepts(auto, Constraint(json=schema), written(["o99", "o98"]))
    assert_rejects(auto, Constraint(json=schema), written(["o99", "o99"]))


@pytest.mark.parametrize(
    ("name", "required", "limit"),
    [
        ("guidance", 0, {"minProperties": 2}),
        ("guidance", 64, {"maxProperties": 70}),
        ("xgrammar", 0, {"maxProperties": 60}),
    ],
)
def test_an_engine_refuses_an_object_whose_keys_it_cannot_count(managers, name, required, limit):
    names = [f"o{i}" for i in range(100)]
    schema = integers(names, names[:required], additionalProperties=False, **limit)
    assert f"the {name} backend cannot count the keys" in str(start(managers[name], schema).error)
    assert start(managers["auto"], schema).unenforced == []


@pytest.mark.engines
def test_required_keys_may_follow_their_own_list_where_properties_were_sorted(manager):
    request = start(manager, Constraint(json=integers("abc", "ca"), key_order="declared"))
    allowed = [keys for keys in map("".join, permutations("abc")) if passes(manager, request, written(keys))]
    assert allowed == ["abc", "acb", "cab"]


@pytest.mark.engines
def test_by_default_an_optional_key_may_come_early(manager):
    request = start(manager, integers(["name", "age", "nick"], ["name", "age"]))
    assert passes(manager, request, written(["nick", "name", "age"]))
    assert passes(manager, request, written(["name", "age", "other"]))
    for keys in (["nick"], ["age", "name"], ["other", "name", "age"]):
        assert not passes(manager, request, written(keys))


def test_a_tags_any_order(manager):
    content = {"type": "json_schema", "json_schema": integers("ab", "ab"), "any_order": True}
    request = start(manager, Constraint(structural_tag={"format": content}))
    assert [passes(manager, request, written(keys)) for keys in ("ab", "ba", "b", "bab")] == [1, 1, 0, 0]


def test_keys_keep_their_freedom_after_text_that_a_lexer_would_misread(auto):
    def tag(names):
        elements = [
            {"type": "regex", "pattern": "[a{]*"},
            {"type": "json_schema", "json_schema": integers(names)},
        ]
        return Constraint(structural_tag={"format": {"type": "sequence", "elements": elements}})

    assert passes(auto, start(auto, tag(NAMES)), "a{" + written(reversed(NAMES)))


def test_the_last_key_left_is_forced(auto):
    schema = integers(["first", "second"], ["first", "second"], additionalProperties=False)
    request = start(auto, Constraint(json=schema, key_order="any", max_whitespace=0))
    assert feed(auto, request, '{"second":1,"')
    assert auto.tokenizer.decode(auto.forced_tokens(request)).startswith("first")


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (integers("abc", "b"), "abc", ["ab", "bc", "bac"]),
        ({"properties": {"a": {}, "b": False}}, "a", [""]),
        (integers("ab", dependentRequired={"a": ["b"]}), "ab", ["b", ""]),
        (integers("ab") | {"if": {"required": ["a"]}, "then": {"required": ["b"]}}, "ab", ["b"]),
        (integers("cab", oneOf=[{"required": ["a"]}, {"required": ["b"]}]), "cb", ["cab", "a"]),
    ],
)
def test_require_all(manager, schema, good, bad):
    request = start(manager, Constraint(json=schema, require_all=True))
    assert [passes(manager, request, written(keys)) for keys in (good, *bad)] == [True] + [False] * len(bad)


def test_require_all_is_named_when_it_leaves_no_value(auto):
    chain = {"type": "object", "properties": {"next": {"$ref": "#"}}}
    assert random_outputs(auto, Constraint(json=chain))
    assert "require_all" in str(start(auto, Constraint(json=chain, require_all=True)).error)


class Model(pydantic.BaseModel):
    a: int = 0


class Keeper(Model, extra="allow"):
    pass


class Typed(TypedDict):
    a: int


Record = dataclasses.make_dataclass("Record", [("a", int)])


@pytest.mark.parametrize(
    ("kind", "verdicts"),
    [
        (Model, [False, False, True]),
        (Typed, [False, False, True]),
        (Record, [False, False, True]),
        ({"anyOf": [Model]}, [False, False, True]),
        (Keeper, [True, True, True]),
        (dict[str, int], [True, True, True]),
        (Model.model_json_schema(), [True, False, True]),
    ],
)
def test_a_type_is_closed_by_default_and_a_schema_is_open(auto, kind, verdicts):
    requests = [start(auto, Constraint(json=kind, closed_objects=closed)) for closed in (None, True, False)]
    assert [passes(auto, request, written("ax")) for request in requests] == verdicts


def test_an_unknown_order_is_a_wrong_call():
    with pytest.raises(StructuredOutputError, match="key_order"):
        Constraint(json={}, key_order="sorted")
