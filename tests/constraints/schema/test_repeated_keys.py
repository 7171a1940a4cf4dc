"""A repeated key never drops a value: masks stop it, or `parse` names it."""

from decimal import Decimal
from typing import Annotated, Literal
from uuid import UUID

import pydantic
import pytest

from structured_output import Constraint, StructuredOutputError
from structured_output.testing import assert_accepts, assert_rejects, random_outputs
from tests.constraints.schema.test_key_order import written
from tests.harness import allowed, feed, start

SMALL = Annotated[int, pydantic.Field(ge=1, le=31)]


@pytest.mark.parametrize(
    ("kind", "one", "other"),
    [
        (dict[Literal["a", "b"], int], "b", "a"),
        (dict[bool, int], "true", "false"),
        (dict[SMALL, int], "31", "7"),
        ({"type": "object", "propertyNames": {"pattern": "^[a-z]{2}$"}}, "fr", "de"),
        ({"patternProperties": {"^(x|y)$": {"type": "integer"}}, "additionalProperties": False}, "y", "x"),
        ({"patternProperties": {"^(x|y)$": {"type": "integer"}}}, "x", "free"),
    ],
)
def test_masks_stop_a_repeat_among_few_keys(auto, kind, one, other):
    assert_accepts(auto, Constraint(json=kind), written([one, other]))
    assert_accepts(auto, Constraint(json=kind), written([other, one]))
    assert_rejects(auto, Constraint(json=kind), written([one, other, one]))


@pytest.mark.engines
def test_few_keys_keep_their_free_order_on_every_backend(manager):
    assert_accepts(manager, Constraint(json=dict[SMALL, int]), written(["9", "31", "1"]))


def test_no_comma_follows_the_last_key(auto):
    request = start(auto, Constraint(json=dict[Literal["a", "b"], bool], max_whitespace=0))
    assert feed(auto, request, '{"b":true,"a":true')
    assert allowed(auto, request) == set(auto.tokenizer.encode("}"))


@pytest.mark.parametrize("kind", [dict[str, int], {"type": "object"}, list[dict[str, int]] | dict[str, int]])
@pytest.mark.parametrize("partial", [False, True])
def test_parse_names_a_repeated_key(kind, partial):
    with pytest.raises(StructuredOutputError, match='repeats the key "a"') as caught:
        Constraint(json=kind).parse('{"\\u0061": 1, "b": 2, "a": 3}', partial=partial)
    assert caught.value.kind == "invalid_output"


@pytest.mark.parametrize(
    ("key", "spellings"),
    [
        (float, ["1.5", "1.50"]),
        (Decimal, ["10", "1E+1"]),
        (UUID, [str(UUID(int=10)), str(UUID(int=10)).upper()]),
    ],
)
def test_parse_names_two_spellings_of_one_key(key, spellings):
    with pytest.raises(StructuredOutputError, match=f'"{spellings[0]}" and .* are the same'):
        Constraint(json=dict[key, int]).parse(written(spellings))


def test_a_random_output_repeats_no_key(auto):
    constraint = Constraint(json={"type": "object", "propertyNames": {"pattern": "^a+$"}}, max_whitespace=0)
    outputs = random_outputs(auto, constraint, 10, max_tokens=40, readable=False)
    assert any(map(constraint.parse, outputs))
    assert len([constraint.parse(text) for text in outputs]) == 10
