"""`Constraint.parse` for every kind but tools."""

import dataclasses
import datetime
import pickle

import pydantic
import pytest

from structured_output import Constraint, StructuredOutputError
from tests.harness import PERSON


class Visit(pydantic.BaseModel):
    day: datetime.date

    @pydantic.field_validator("day")
    @classmethod
    def _is_recent(cls, day):
        assert day.year > 2000
        return day


@dataclasses.dataclass
class Point:
    x: int


GRAMMAR = 'root ::= "(" root ")" | "a"'


@pytest.mark.parametrize(
    ("constraint", "text", "value"),
    [
        (Constraint(json=PERSON), ' {"name": "Al", "age": 3}', {"name": "Al", "age": 3}),
        (Constraint(json='{"type": "null"}'), "null", None),
        (Constraint(json=Visit), '{"day": "2024-02-29"}', Visit(day=datetime.date(2024, 2, 29))),
        (Constraint(json=list[Point]), '[{"x": 1}]', [Point(1)]),
        (Constraint.from_response_format(Point), '{"x": 1}', Point(1)),
        (Constraint(regex=r"\d+"), "12", "12"),
        (Constraint(choice=["1", "2"]), "1", "1"),
        (Constraint(grammar=GRAMMAR), "((a))", "((a))"),
        (Constraint(grammar='root ::= root "a" | "a"'), "aa", "aa"),
        (Constraint(grammar='start: "a"'), "a", "a"),
    ],
)
def test_an_answer_gives_its_value(constraint, text, value):
    assert constraint.parse(text) == pickle.loads(pickle.dumps(constraint)).parse(text) == value


@pytest.mark.parametrize(
    ("constraint", "text", "message"),
    [
        (Constraint(json=PERSON), '{"name": "Al"', "not whole JSON"),
        (Constraint(json=PERSON), '{"name": "Al"}', "'age' is a required"),
        (Constraint(json=True), "NaN", "NaN"),
        (Constraint(json=True), "[" * 100_000, "deep nesting"),
        (Constraint(json=Point), '{"x": "1"}', "/properties/x/type"),
        (Constraint(json=Visit), '{"day": "1999-01-01"}', "not a valid Visit at /day"),
        (Constraint(regex=r"\d\d"), "1", "regex"),
        (Constraint(choice=["ab"]), "a", "choices"),
        (Constraint(grammar=GRAMMAR), "((a)", "grammar"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_incomplete_or_invalid_answer_is_an_error(constraint, text, message):
    with pytest.raises(StructuredOutputError, match=message) as caught:
        constraint.parse(text)
    assert caught.value.kind == "invalid_output"


def test_other_faults_have_other_kinds():
    for constraint, text, kind in [
        (Constraint(json={"type": 1}), "1", "constraint"),
        (Constraint(regex="a"), b"a", "call"),
    ]:
        with pytest.raises(StructuredOutputError) as caught:
            constraint.parse(text)
        assert caught.value.kind == kind


def test_a_type_shares_the_compile_of_its_schema():
    typed = Constraint(json=Point)
    assert len({typed, Constraint(json=typed.source)}) == 1
