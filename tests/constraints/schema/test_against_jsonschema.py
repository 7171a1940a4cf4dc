"""Random schemas against `jsonschema`."""

import json
import random
from itertools import permutations, product

import jsonschema
import pytest
import regex

from structured_output import Constraint, Status
from structured_output.testing import random_token
from tests.harness import EOS, feed, start
from tests.random_schemas import random_schema, random_value

Oracle = jsonschema.Draft202012Validator


@pytest.fixture(autouse=True)
def ecma_patterns(monkeypatch):
    """Python's `$`, `.` and `\\d` are looser than the standard's."""

    class Ecma:
        @staticmethod
        def search(pattern, text):
            return regex.search(
                pattern.replace("$", r"\Z").replace(".", "[^\n\r\u2028\u2029]"), text, regex.ASCII
            )

    monkeypatch.setattr("jsonschema._keywords.re", Ecma)
    monkeypatch.setattr("jsonschema._utils.re", Ecma)


def spellings(value):
    """The value with its keys in every order."""
    if isinstance(value, list):
        return [f"[{','.join(items)}]" for items in product(*map(spellings, value))]
    if isinstance(value, dict):
        members = [[f'"{key}":{text}' for text in spellings(item)] for key, item in value.items()]
        return [f"{{{','.join(order)}}}" for chosen in product(*members) for order in permutations(chosen)]
    return [json.dumps(value, ensure_ascii=False)]


def check_schema(manager, schema, values, rng):
    oracle, request = Oracle(schema), start(manager, Constraint(json=schema))
    if request.error is not None:
        assert "unsatisfiable" in str(request.error), schema
        assert not [value for value, _ in values if oracle.is_valid(value)], schema
        return
    for value, texts in values:
        passing = [tokens for tokens in texts if manager.validate_tokens(request, tokens) == tokens]
        if oracle.is_valid(value):
            assert passing, (schema, value)
        elif not request.unenforced:
            assert not passing, (schema, value)
        if passing:
            assert feed(manager, manager.fork(request, "twin"), passing[0]) == oracle.is_valid(value), (
                schema,
                value,
            )
    for _ in range(3):
        twin = manager.fork(request, "twin")
        while manager.status(twin) is Status.READY and len(twin.output_token_ids) < 30:
            feed(manager, twin, [random_token(manager, twin, rng)])
        if manager.status(twin) is Status.FINISHED:
            assert oracle.is_valid(json.loads(text := manager.text(twin).answer)), (schema, text)
        elif twin.error is not None:
            assert request.unenforced, (schema, twin.error)
            assert "breaks" in str(twin.error), (schema, twin.error)


def sample_values(tokenizer, rng, count):
    values = [(value, spellings(value)) for value in (random_value(rng) for _ in range(count))]
    return [
        (value, [[*tokenizer.encode(t), EOS] for t in texts]) for value, texts in values if len(texts) <= 24
    ]


@pytest.mark.parametrize("seed", range(4))
def test_a_value_finishes_exactly_when_it_is_valid(auto, gpt2, seed):
    rng = random.Random(seed)
    values = sample_values(gpt2, rng, 120)
    for _ in range(50):
        check_schema(auto, random_schema(rng), values, rng)


@pytest.mark.parametrize("seed", range(3))
def test_number_bounds_hold_to_the_last_digit(auto, gpt2, seed):
    rng = random.Random(seed)

    def number():
        return rng.choice(
            [rng.randint(-1200, 1200), round(rng.uniform(-12, 12), rng.randint(1, 3)), 0, 2**63 - 1]
        )

    for _ in range(40):
        low, high = sorted([number(), number()])
        bounds = {
            rng.choice(["minimum", "exclusiveMinimum"]): low,
            rng.choice(["maximum", "exclusiveMaximum"]): high,
        }
        schema = {
            "type": rng.choice(["number", "integer"]),
            **dict(rng.sample(list(bounds.items()), rng.randint(1, 2))),
        }
        near = [
            round(edge + step, 4) for edge in (low, high) for step in (0, 1, -1, 0.001, -0.001, 0.1, -0.1)
        ]
        kept = [
            value for value in [*near, *(number() for _ in range(20))] if isinstance(value, int) or value % 1
        ]
        check_schema(auto, schema, [(value, [[*gpt2.encode(repr(value)), EOS]]) for value in kept], rng)
