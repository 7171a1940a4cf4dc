import json
import random
import re
from datetime import datetime
from decimal import Decimal
from typing import Annotated

import jsonschema
import pytest
import regex
from pydantic import Field

from structured_output import Constraint
from structured_output.testing import assert_accepts, assert_rejects, find_refusal
from tests.random_schemas import random_schema, random_value

ORDER = {
    "type": "object",
    "properties": {
        "id": {"type": "integer", "minimum": 10, "maximum": 120},
        "code": {"$ref": "#/$defs/code"},
        "size": {"enum": ["small", "large"]},
        "tags": {"type": "array", "items": {"type": "string", "maxLength": 3}, "maxItems": 2},
    },
    "required": ["id"],
    "additionalProperties": False,
    "$defs": {"code": {"type": "string", "pattern": "^[A-Z]+$"}},
}
SUMS = 'root ::= sum\nsum ::= term ("+" term)*\nterm ::= number | "(" sum ")"\nnumber ::= [0-9]+'


def reason_at_mark(manager, constraint, marked):
    """`marked` has a ▸ before the character that must be refused."""
    refusal = assert_rejects(manager, constraint, marked.replace("▸", ""))
    assert refusal.offset == marked.index("▸")
    return refusal.reason


def test_assertions_fail_with_the_place(auto):
    with pytest.raises(AssertionError, match="column 3: the text ends too early"):
        assert_accepts(auto, Constraint(regex="abc"), "ab")
    with pytest.raises(AssertionError, match="accepts"):
        assert_rejects(auto, Constraint(regex="abc"), "abc")


def test_a_lone_surrogate_is_refused(auto):
    refusal = assert_rejects(auto, Constraint(regex=".*"), "a\ud800")
    assert refusal.offset == 1
    assert b"surrogate" in str(refusal).encode()


@pytest.mark.parametrize(
    ("marked", "reason"),
    [
        ("{▸}", 'the required key "id" is missing (/required)'),
        ('{"size": "small"▸}', 'the required key "id" is missing'),
        ('{"id": 11, "siz▸": 1}', '"siz" is not allowed (/additionalProperties); did you mean "size"?'),
        ('{"id": 11, "▸id": 12}', 'the key "id" is there already'),
        ('{"id": 36▸0}', "at most 120 (/properties/id/maximum), not 360"),
        ('{"id": 5▸}', "at least 10 (/properties/id/minimum), not 5"),
        ('{"id": ▸"11"}', 'expected an integer (/properties/id/type), not "11"'),
        ('{"id": 11, "code": "A▸é"}', "matches ^[A-Z]+$ (/$defs/code/pattern)"),
        ('{"id": 11, "size": "sma▸rt"}', '"small" or "large" (/properties/size/enum)'),
        ('{"id": 11, "tags": ["abc▸d"]}', "at most 3 (/properties/tags/items/maxLength)"),
        ('{"id": 11, "tags": ["a", "b"▸, "c"]}', "at most 2 (/properties/tags/maxItems)"),
        ('{"id": 11, "tags": ["a▸\n"]}', "a control character must be escaped"),
        ('{"id": 11,▸}', "expected a key in double quotes"),
        ('{"id": 11▸', 'the text ends too early: expected "," or "}"'),
        ('{"id": 11}▸\n', "whitespace is allowed inside the JSON value, but not around it"),
    ],
)
def test_a_refusal_of_json_names_the_keyword(manager, marked, reason):
    assert reason in reason_at_mark(manager, Constraint(json=ORDER), marked)


@pytest.mark.parametrize(
    ("marked", "reason"),
    [
        ('{"▸size": "small", "id": 11}', '"size" is out of order: the required key "id" must come before'),
        ('{"▸size": "small"}', 'the required key "id" is missing'),
    ],
)
def test_a_refusal_names_the_key_that_must_come_first(auto, marked, reason):
    assert reason in reason_at_mark(auto, Constraint(json=ORDER, key_order="declared"), marked)
    both_required = Constraint(json=ORDER | {"required": ["id", "size"]})
    assert reason in reason_at_mark(auto, both_required, marked)


@pytest.mark.parametrize(
    ("kind", "marked", "reason"),
    [
        (Annotated[str, Field(pattern="^a+$")], '"a▸b"', "matches ^a+$ (/pattern)"),
        (Annotated[Decimal, Field(max_digits=2)], '"1.2▸3"', "no more than 2 digits"),
        (datetime, '"2025-1▸3-01"', 'in the format "date-time"'),
    ],
)
def test_a_refusal_names_a_python_types_limit(auto, kind, marked, reason):
    assert reason in reason_at_mark(auto, Constraint(json=kind), marked)


@pytest.mark.parametrize(
    ("constraint", "marked", "reason"),
    [
        (Constraint(json=ORDER, require_all=True), '{"id": 11▸}', "are missing (require_all=True)"),
        (Constraint(json={"type": "array"}, max_whitespace=1), "[ ▸ ]", "max_whitespace=1"),
        (Constraint(json={"type": "integer"}, max_digits=3), "123▸4", "max_digits=3"),
        (Constraint(regex="é+[0-9]"), "éé▸è", 'expected "é" or one of [0-9], not "è"'),
        (Constraint(choice=["a cat"]), "a cat▸s", 'expected the end, not "s"'),
        (Constraint(grammar=SUMS), "1+▸x", "in the rule sum (inside root), where term or number could start"),
        (Constraint(grammar=SUMS), "(1+2▸", "in the rule term (inside sum, root)"),
    ],
)
def test_a_refusal_names_the_option_or_the_rule(manager, constraint, marked, reason):
    assert reason in reason_at_mark(manager, constraint, marked)


def test_a_schema_in_a_tag_is_explained_as_a_schema(auto):
    content = {"type": "json_schema", "json_schema": ORDER}
    tag = {"type": "structural_tag", "format": {"type": "tag", "begin": "<", "content": content, "end": ">"}}
    reason = reason_at_mark(auto, Constraint(structural_tag=tag), "<{▸}>")
    assert reason == 'the required key "id" is missing (/format/content/json_schema/required)'


def test_only_the_value_that_is_open_explains_a_refusal_in_a_tag(auto):
    content = {"type": "json_schema", "json_schema": ORDER}
    call = {"type": "tag", "begin": "<", "content": content, "end": ">"}
    constraint = Constraint(structural_tag={"format": {"type": "plus", "content": call}})
    assert "at most 120" in reason_at_mark(auto, constraint, '<{"id": 11}><{"id": 36▸0}>')
    assert reason_at_mark(auto, constraint, '<{"id": 11}▸!') == 'expected ">", not "!"'


def test_the_offset_is_where_the_regex_package_stops_matching(auto):
    rng = random.Random(0)
    for pattern in ("(ab|aé)+c", "[a-c]{2,4} ?é", "a*(b c)?😀"):
        for _ in range(25):
            text = "".join(rng.choices("aaabbc éè😀😁", k=rng.randrange(6)))
            refusal = find_refusal(auto, Constraint(regex=pattern), text)
            ends = [n for n in range(len(text) + 1) if regex.fullmatch(pattern, text[:n], partial=True)]
            assert (refusal and refusal.offset) == (None if regex.fullmatch(pattern, text) else ends[-1])


def test_a_value_that_jsonschema_accepts_is_never_blamed_on_a_keyword(auto):
    rng = random.Random(0)
    blamed = 0
    for _ in range(40):
        schema = {"anyOf": [random_schema(rng, 1), {"type": "null"}]}
        for value in (random_value(rng, 1) for _ in range(3)):
            refusal = find_refusal(auto, Constraint(json=schema), json.dumps(value, ensure_ascii=False))
            if refusal and re.search(r"\(/anyOf/", refusal.reason):
                blamed += 1
                assert not jsonschema.Draft202012Validator(schema).is_valid(value), refusal
    assert blamed > 10
