from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from structured_output import Constraint, StructuredOutputError
from structured_output.testing import lint
from tests.harness import PERSON

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
STRING = {"type": "string"}


class Review(BaseModel):
    stars: int = Field(ge=1, le=5)
    comment: str | None = Field(max_length=20)
    replies: list["Review"]


@pytest.mark.parametrize(
    ("schema", "warning"),
    [
        ({**STRING, "maxlength": 3}, '/maxlength: "maxlength" is not a keyword, so it is ignored; did you'),
        ({"items": {**STRING, "max": 3}}, 'did you mean "maxLength"?'),
        ({"additonalProperties": False}, 'did you mean "additionalProperties"?'),
        ({**STRING, "format": "e-mail"}, 'is not a format, so it is ignored; did you mean "email"?'),
        ({**STRING, "format": "datetime"}, 'did you mean "date-time"?'),
        ({"type": "array", "maxLength": 3}, 'ignored on array; did you mean "maxItems"?'),
        ({"$schema": DRAFT_4, "const": 1}, "draft 4, which $schema names, has no const"),
        ({"$schema": DRAFT_4, "$ref": "#/a", "a": STRING, "maxLength": 1}, "what stands beside $ref"),
        ({"properties": {"a": {"type": "object", "enum": ["x"]}}}, "no value fits at /properties/a: "),
        ({"properties": {"additionalProperties": False}}, "belongs one level up"),
        ({"properties": {"titles": STRING}, "required": ["title"]}, 'did you mean "titles"?'),
        ({"type": "object", "name": STRING}, 'unless it is under "properties"'),
        ({"allOf": [PERSON, {"properties": {"city": STRING}}]}, 'no value fits the key "city"'),
        ({"pattern": "^[a-zA-z]+$"}, "/pattern: the range A-z"),
        (Annotated[str, Field(pattern="^[A-z]$")], "/pattern: the range A-z"),
        ({"$ref": "#/nowhere"}, "/nowhere"),
        ({"name": "Ada", "age": 36}, 'constrains nothing: JSON Schema has no keyword "name" or "age"'),
        ({"buyer": "Ada", "total": 3, "items": [{"sku": 1}]}, "a sample of the output?"),
        ({"title": "Dune"}, "it only has annotations"),
        ({"name": "string"}, '"properties": {"name": {"type": "string"}}'),
        ({"type": "object", "name": "string"}, "constrains no key"),
        ({"name": STRING, "title": STRING}, 'put "name" and "title" under "properties"'),
        ({"openapi": "3.1.0", "components": {"schemas": {"A": PERSON}}}, "whole OpenAPI document"),
        ({"$defs": {"A": PERSON}}, 'add a "$ref"'),
    ],
)
def test_a_mistake_in_a_schema_gets_one_warning(schema, warning):
    [found] = lint(Constraint(json=schema))
    assert warning in found


@pytest.mark.parametrize(
    ("constraint", "warning"),
    [
        (Constraint(regex="[a-z&&[^e]]"), "Java's intersection"),
        (Constraint(regex="[+-=]"), r"for a hyphen, write \-"),
        (Constraint(regex="[yes|no]"), "write (yes|no)"),
        (Constraint(regex="/^a$/i"), "the slashes around the regex"),
        (Constraint(regex="\bword"), "double the backslash"),
        (Constraint(grammar='root ::= "a"\nspare ::= "b"'), "the rule spare is never used"),
        (Constraint(grammar='root ::= "a" | b\nb ::= list\nlist ::= "," list'), "rule list can never end"),
        (Constraint(grammar='start: "a" -> spare\nspare: "b"'), "the rule spare is never used"),
        (Constraint(grammar='start: "a" | b\nb: list+\nlist: ("," list)'), "rule list can never end"),
        (Constraint(grammar="start: WORD\nWORD: /[a-zA-z]+/i"), "in the rule WORD, the range A-z"),
        (Constraint(grammar='start: "1"\n%ignore /[A-z]/'), "in %ignore, the range A-z"),
        (Constraint(grammar="start: missing"), "'missing' is not defined"),
        (Constraint(grammar="root ::= [a-zA-z]"), "in the rule root, the range A-z"),
        (
            Constraint(
                structural_tag={"type": "structural_tag", "format": {"type": "regex", "pattern": "[A-z]"}}
            ),
            "/format/pattern: the range A-z",
        ),
    ],
)
def test_a_mistake_in_a_regex_or_a_grammar_gets_one_warning(constraint, warning):
    [found] = lint(constraint)
    assert warning in found


@pytest.mark.parametrize(
    "constraint",
    [
        Constraint(json=PERSON),
        Constraint(json=Review),
        Constraint(json=True),
        Constraint(
            json={"properties": {"maxlength": STRING, "schema": PERSON, "a": False, "b": {"not": {}}}}
        ),
        Constraint(json={"x-maxlength": 1, "types": ["a"], "default": {"maxlength": 1}, "format": "int32"}),
        Constraint(json={"type": "string", "minItems": 0}),
        Constraint(regex=r"[ -~][a-zA-Z0-9_.-]\[A-z\][&|][+\-=]"),
        Constraint(choice=["[A-z]"]),
        Constraint(grammar='start: a{b}\na{x}: x [a{x}]\nb: "[A-z]" b*\nGAP: " "\n%ignore GAP'),
        Constraint(grammar="start: INT\n%import common (INT, WS)"),
        Constraint(grammar='start: %json {"type": "null"}'),
        Constraint(grammar='root ::= "[A-z]" root | "" # spare ::= "b"'),
    ],
)
def test_a_sound_constraint_gets_no_warning(constraint):
    assert lint(constraint) == []


def test_lint_takes_only_a_constraint():
    with pytest.raises(StructuredOutputError, match="not a dict"):
        lint(PERSON)


def test_the_schemas_of_tools_are_linted():
    tool = {"name": "f", "inputSchema": {"type": "object", "properties": {"a": {"maxlength": 3}}}}
    (warning,) = lint(Constraint.from_tools([tool], model_family="qwen3"))
    assert "maxLength" in warning


def test_many_misspelt_keys_cost_a_bounded_number_of_searches():
    names = [f"property_number_{index}" for index in range(300)]
    schema = {"properties": {name: {} for name in names}, "required": [name + "s" for name in names]}
    *searched, rest = lint(Constraint(json=schema))
    assert len(searched) == 20
    assert "required but not declared" in rest and "273 more" in rest
