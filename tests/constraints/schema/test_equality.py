"""Which values are the same: 1 and 1.0 are, 1 and true are not."""

import json
import random
from itertools import combinations, permutations
from math import inf
from typing import Literal

import pytest
from pydantic import TypeAdapter

from structured_output import Constraint, Limits, checkpoints
from structured_output.constraints.schema import deep_check, numbers, validator
from structured_output.constraints.schema.cases import Number
from structured_output.constraints.schema.document import Document
from tests.harness import accepts

SCALARS = [0, 0.0, -0.0, False, 1, 1.0, True, 1.5, None, "1", "True", "", "a','b", 2**53 + 1, 2.0**53]


def are_equal(left, right):
    """Section 4.2.2 of JSON Schema Core, word for word. `jsonschema` sorts, and so misses some pairs."""
    if type(left) in (int, float) and type(right) in (int, float):
        return left == right
    if type(left) is not type(right):
        return False
    if type(left) is list:
        return len(left) == len(right) and all(map(are_equal, left, right))
    if type(left) is dict:
        return left.keys() == right.keys() and all(are_equal(left[key], right[key]) for key in left)
    return left == right


def random_value(rng, scalars, depth):
    if depth == 0:
        return rng.choice(scalars)
    members = {key: random_value(rng, scalars, depth - 1) for key in rng.sample("ab", rng.randint(0, 2))}
    return members if rng.random() < 0.5 else list(members.values())


def checker(schema, **limits):
    return validator.Validator(Document(schema).root, Limits(**limits))


def test_the_final_check_finds_just_the_repeated_items():
    unique, rng, verdicts = checker({"uniqueItems": True}), random.Random(0), []
    for _ in range(1500):
        scalars, depth = rng.sample(SCALARS, 4), rng.randrange(3)
        items = [random_value(rng, scalars, depth) for _ in range(rng.randint(2, 4))]
        verdicts.append(any(are_equal(*pair) for pair in combinations(items, 2)))
        assert (unique.text_problem(json.dumps(items)) is not None) == verdicts[-1], items
    assert 250 < sum(verdicts) < 1250


def test_true_does_not_hide_a_repeated_one(auto):
    constraint = Constraint(json={"uniqueItems": True})
    assert accepts(auto, constraint, "[[1],[true]]")
    assert not accepts(auto, constraint, "[[1],[true],[1]]")


@pytest.mark.parametrize("depth", [1, 50])
def test_unique_items_reads_each_value_once(monkeypatch, depth):
    uses, identity = [], deep_check._identity
    monkeypatch.setattr(deep_check, "_identity", lambda value: uses.append(value) or identity(value))
    value = [{"id": number} for number in range(2000)]
    for _ in range(depth - 1):
        value = [value]
    assert checker({"uniqueItems": True, "items": {"$ref": "#"}}).problem(value) is None
    assert sum(type(use) is int for use in uses) == 2000


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "number", "enum": [0.25, 1]}, ["1", "1.0", "0.25"], ["0.5", "1.", "1.01", "true"]),
        ({"type": "number", "const": -3}, ["-3", "-3.0"], ["3.0"]),
        ({"const": [2.0]}, ["[2]", "[2.0]"], ["[2.5]"]),
        ({"type": "integer", "enum": [1, 2]}, ["1"], ["1.0"]),
        ({"allOf": [{"enum": [1, 2]}, {"type": "integer"}], "not": {"const": 2}}, ["1"], ["1.0", "2"]),
        ({"items": {"enum": [1, 2.0, True]}, "uniqueItems": True}, ["[1.0,2,true]"], ["[1,1.0]", "[2.0,2]"]),
    ],
)
def test_a_listed_number_may_have_a_point_unless_it_is_an_integer(manager, schema, good, bad):
    for text in good + bad:
        assert accepts(manager, Constraint(json=schema), text) == (text in good), text


@pytest.mark.parametrize("kind", [Literal[1, 2], Literal[1, "a"], Literal[1, 2.5], Literal[1, None]])
def test_pydantic_parses_each_spelling_of_a_literal(auto, kind):
    for text in ("1", "1.0"):
        if text == "1" or accepts(auto, Constraint(json=kind), text):
            assert TypeAdapter(kind).validate_json(text) == 1


@pytest.mark.parametrize("value", [0.0, -0.0, 43.0, 1e15, 1e23])
@pytest.mark.parametrize(
    "make",
    [
        lambda value: Number(among=(value,)),
        lambda value: Number(among=(value,), whole=True),
        lambda value: Number(low=value, high=value),
        lambda value: Number(low=value, excluded=(value,)),
    ],
)
def test_a_number_is_written_the_same_whatever_was_compiled_before(make, value):
    for earlier, later in permutations([value, int(value)]):
        numbers._unlisted.cache_clear()
        alone = numbers.number_term(make(later), 64)
        numbers._unlisted.cache_clear()
        numbers.number_term(make(earlier), 64)
        assert numbers.number_term(make(later), 64) == alone


@pytest.fixture
def slow_rank(monkeypatch):
    """A clock that gains a minute at each reading."""
    readings = iter(range(60, 10**9, 60))
    monkeypatch.setattr(checkpoints, "thread_time", lambda: next(readings))


def test_the_final_check_has_no_clock_where_masks_have_none(slow_rank):
    schema, value = {"items": {"type": "integer"}, "uniqueItems": True}, list(range(500))
    assert "could not be checked" in checker(schema).problem(value)
    assert checker(schema, mask_seconds=inf).problem(value) is None


def test_without_a_clock_the_final_check_counts_its_work(monkeypatch):
    monkeypatch.setattr(deep_check, "_MAX_VISITS", 100)
    assert checker({"items": {"type": "integer"}}, mask_seconds=inf).problem([0] * 1000) is None
    monkeypatch.setattr(deep_check, "_VISITS_FOR_A_VALUE", 0)
    integers = checker({"items": {"type": "integer"}}, mask_seconds=inf)
    assert "could not be checked" in integers.problem([0] * 100)
    assert integers.problem([0] * 99) is None
