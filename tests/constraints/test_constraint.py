"""One meaning for each kind of constraint, on both backends."""

import decimal
import json
import math
import random
import re
import typing
from pathlib import Path
from typing import Annotated, Literal

import pydantic
import pytest
import xgrammar

from structured_output import Constraint, Status, StructuredOutputError, StructuredOutputManager
from structured_output.testing import assert_accepts, assert_rejects, random_outputs
from tests.harness import EOS, PERSON, accepts, allowed, feed, start

# The EBNF and structural-tag cases in this file are model-labelled.
REPORTED = list(map(json.loads, Path(__file__).with_name("reported_cases.jsonl").read_text().splitlines()))
UNIQUE = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}


def part(schema, **fields):
    return {"type": "json_schema", "json_schema": schema, **fields}


def in_sequence(*elements, **options):
    return Constraint(structural_tag={"format": {"type": "sequence", "elements": elements}}, **options)


@pytest.mark.parametrize("case", REPORTED, ids=lambda case: case["id"])
def test_reported_case(manager, case):
    constraint = Constraint(**case["constraint"])
    request = start(manager, constraint)
    assert (request.error is not None) == case.get("compile_error", False)
    assert request.unenforced == []
    for text in case["accept"]:
        assert_accepts(manager, constraint, text)
    for text in () if request.error else case["reject"]:
        assert_rejects(manager, constraint, text)


@pytest.mark.engines
@pytest.mark.parametrize(
    "pattern",
    [
        r"\w+\W\d{1,2}",
        r"^a|b$",
        r"(?i)[a-c]+É?",
        r"(?=.*1)(?!a)[ab1]{2,3}",
        r"(a|ab)(b|)1*?",
        r"[^a\d]\.?",
        r"(?s:.)\n?.",
        r"[]a-]{,2}\x31",
        r"(?P<x>a$|b)1?",
        "",
    ],
)
def test_a_regex_matches_as_python_does(manager, gpt2, pattern):
    rng, request = random.Random(0), start(manager, Constraint(regex=pattern))
    oracle = re.compile(pattern.replace("$", r"\Z"), 0 if "(?i)" in pattern else re.ASCII)
    texts = {"".join(rng.choices("aab1B.é٤\n]-", k=rng.randrange(4))) for _ in range(400)}
    for text in texts | set(random_outputs(manager, request.constraint, 5, max_tokens=8, readable=False)):
        assert accepts(manager, request.constraint, text) == bool(oracle.fullmatch(text)), text


@pytest.mark.parametrize(
    ("constraint", "good", "bad"),
    [
        (Constraint(json_object=True), '{"a": [1, {"b": null}]}', "[1]"),
        (Constraint(regex=r"\p{Lu}\u{1F600}\s"), "É😀\u00a0", "é😀 "),
        (Constraint(grammar='# list\nroot ::= n{1,2}\n  | "[" [^\\]]* "]"\nn ::= [\\x30-9]'), "[é]", "123"),
        (Constraint(grammar='root ::= "a" root | "ab" | dead\ndead ::= "c" dead'), "aab", "c"),
        (Constraint(grammar='start: "(" N ")"\nN: /[0-9]+/'), "(12)", "()"),
        *(
            (Constraint(grammar=f'start: x\nx: "a" {again}'), "a", "b")
            for again in ("x?", "x*", "[x]", "x{0,2}", '(x | "")', 'x\n  | "a"')
        ),
        (in_sequence(part({"type": "array"}, max_whitespace_cnt=500), max_whitespace=0), "[]", "[ ]"),
        (in_sequence(part({"type": "array"}, max_whitespace_cnt=1)), "[ ]", "[  ]"),
        (Constraint(json=PERSON, max_whitespace=0), '{"name":"A b","age":1}', '{"name": "A","age":1}'),
        (
            Constraint(json=PERSON, max_whitespace=2),
            '{  "name"  :  "",  "age":1  }',
            '{"name":"",   "age":1}',
        ),
        (Constraint(json={"type": "array"}), f"[{' ' * 64}]", f"[{' ' * 65}]"),
        (Constraint(json={"type": "number"}, max_digits=3), "-123.456", "1234"),
        (Constraint(json={"type": "integer", "minimum": 0}), "9" * 100, "9" * 101),
        (Constraint(json={"type": "number", "minimum": 0}), "1.5e-07", "-1e5"),
        (Constraint(json={"type": "number", "exclusiveMaximum": 1}), "0.9999", "0." + "9" * 20),
        (Constraint(json={"multipleOf": 0.01}), "0.07", "0.071"),
        (Constraint(json={"type": "integer", "multipleOf": 7}, max_digits=64), "-1001", "1002"),
        (Constraint(json={"type": "string", "maxLength": 2}), r'"\ud83d\ude00\n"', '"a\tb"'),
        (Constraint(json={"type": "string", "nullable": True}), "null", "1"),
        (Constraint(json={"format": "date"}), '"2024-02-29"', '"2100-02-29"'),
        (Constraint(json={"format": "ipv6"}), '"::ffff:1.2.3.4"', '"1::2::3"'),
        (Constraint(json={"format": "uri"}), '"https://a.b/c?d#e"', '"/c"'),
        (Constraint(json={"type": "string", "format": "colour", "x-size": 1}), '"any"', "1"),
        (Constraint(json={"not": {"type": "string"}, "x-guidance": {"lenient": True}}), "1", '"a"'),
        (Constraint(json={"properties": {"a": {}}}), '{"a":1,"b":2}', '{"a":1,"a":2}'),
        (Constraint(json={"properties": {"a": {}, "b": {}}}), '{"b":1,"a":2}', '{"b":1,"a":2,"b":3}'),
        (Constraint(json=PERSON), '{"name":"","age":1}', '{"age":1,"name":""}'),
        (
            Constraint(json={"properties": {"a": {}, "b": {}}, "required": ["b", "a"]}),
            '{"b":1,"a":2}',
            '{"b":1}',
        ),
        (
            Constraint(json={"allOf": [{"properties": {k: {}}} for k in "ab"]}, closed_objects=True),
            '{"a":1,"b":2}',
            '{"c":1}',
        ),
        (Constraint(json={"items": {"$ref": "#", "title": "tree"}, "type": "array"}), "[[],[[]]]", "[[1]]"),
        (
            Constraint(
                json={
                    "$schema": "http://json-schema.org/draft-04/schema#",
                    "minimum": 1,
                    "exclusiveMinimum": True,
                }
            ),
            "2",
            "1",
        ),
        (Constraint(json={"items": [{"const": 1}], "additionalItems": False}), "[1]", "[1,1]"),
        (Constraint(json={"dependencies": {"a": ["b"]}}), '{"a":1,"b":2}', '{"a":1}'),
        (Constraint(json='\ufeff{"$ref": "#x", "$defs": {"a": {"$anchor": "x", "const": 1}}}'), "1", "2"),
    ],
)
def test_masks_alone_enforce(manager, constraint, good, bad):
    assert start(manager, constraint).unenforced == []
    assert_accepts(manager, constraint, good)
    assert assert_rejects(manager, constraint, bad).allowed


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        (Constraint(json='{"type": }'), "line 1, column 10"),
        (Constraint(json={"properties": {"a": {"type": "text"}}}), "/properties/a/type"),
        (Constraint(json={"items": {"pattern": "("}}), "/items/pattern"),
        (Constraint(json={"required": "a"}), "/required"),
        (Constraint(json={"$ref": "https://example.com/a.json"}), "https://example.com/a.json"),
        (Constraint(json={"$ref": "#/$defs/gone"}), "#/$defs/gone"),
        (Constraint(json={"$ref": "#"}), "refers to itself"),
        (
            Constraint(json={"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}),
            "unsatisfiable",
        ),
        (
            Constraint(
                json={
                    "type": "array",
                    "minItems": 1,
                    "items": {"type": "integer", "minimum": 1.2, "maximum": 1.8},
                }
            ),
            "at /items",
        ),
        (Constraint(json={"type": "string", "pattern": "^a+$", "not": {"pattern": "a"}}), "unsatisfiable"),
        (Constraint(json=UNIQUE, strict=True), "/uniqueItems"),
        (Constraint(regex=r"(a+)\1"), "back-reference"),
        (Constraint(choice=[]), "unsatisfiable"),
        (Constraint(grammar='root ::= "a"\n  missing'), "line 2, column 3"),
        (Constraint(grammar="start: missing"), "missing"),
        (Constraint(grammar='start: x\nx: "a" x | ("b" | "c") x+'), "the rule 'x' can never end"),
        (
            Constraint(grammar='start: %json {"uniqueItems": true, "x-guidance": {"lenient": true}}'),
            "lenient",
        ),
        (Constraint(structural_tag={"format": {"type": "tag", "begin": "a"}}), "/format/end"),
        (in_sequence({"type": "any_text", "max_tokens": 3}), "/format/elements/0/max_tokens"),
        (in_sequence({"type": "exclude_token"}, part(UNIQUE), {"type": "any_tokens"}), "/uniqueItems"),
    ],
)
def test_a_bad_constraint_says_where(manager, constraint, message, capfd):
    request = start(manager, constraint)
    assert manager.status(request) is Status.FAILED
    assert message in str(request.error)
    assert len(str(request.error)) < 300
    assert capfd.readouterr().err == ""


def in_tag(schema):
    return {"triggers": ["<f"], "structures": [{"begin": "<f>", "schema": schema, "end": "</f>"}]}


@pytest.mark.engines
@pytest.mark.parametrize(
    ("constraint", "pointer", "good", "bad"),
    [
        (Constraint(json=UNIQUE), "/uniqueItems", "[771,2]", "[771,771]"),
        (Constraint(json={"pattern": r"^(\d+)-\1$"}), "/pattern", '"771-771"', '"771-2"'),
        (Constraint(json={"multipleOf": 13}), "/multipleOf", "26", "771"),
        (Constraint(json={"minProperties": 2}), "/minProperties", '{"a":1,"b":1}', '{"a":771,"a":771}'),
        (
            Constraint(structural_tag=in_tag(UNIQUE)),
            "/structures/0/schema/uniqueItems",
            "[1,1] <f>[1]</f>",
            "<f>[1]</f><f>[771,771]</f>",
        ),
        (
            in_sequence(part({"type": "integer", "multipleOf": 13}), {"type": "const_string", "value": ".5"}),
            "/format/elements/0/json_schema/multipleOf",
            "26.5",
            "771.5",
        ),
    ],
)
def test_what_masks_cannot_enforce_is_checked_at_the_stop_token(manager, constraint, pointer, good, bad):
    assert_accepts(manager, constraint, good)
    request = start(manager, constraint)
    assert request.unenforced == [pointer]
    assert feed(manager, request, bad)
    assert manager.validate_tokens(request, [EOS]) == [EOS]
    assert not feed(manager, request, [EOS])
    assert manager.status(request) is Status.FAILED
    assert pointer in str(request.error)
    assert "771" not in str(request.error)


class Pet(pydantic.BaseModel):
    kind: Literal["cat", "dog"]
    age: int = pydantic.Field(ge=0, le=30)
    friend: "Pet | None" = None


@pytest.mark.parametrize("kind", [Pet, list[Pet], dict[str, int], Literal["a", "b"], int | None])
def test_a_type_that_pydantic_knows_is_a_schema(auto, kind):
    adapter = pydantic.TypeAdapter(kind)
    assert Constraint(json=kind, closed_objects=False) == Constraint(
        json=adapter.json_schema(), closed_objects=False
    )
    for text in random_outputs(auto, Constraint(json=kind), 5, max_tokens=60, readable=False):
        adapter.validate_json(text, strict=True)


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"
    barks: bool


class Range(pydantic.BaseModel):
    high: float = math.inf


@pytest.mark.parametrize(
    "kind",
    [
        Range,
        typing.NewType("Age", int),
        typing.List,  # noqa: UP006
        decimal.Decimal,
        Annotated[decimal.Decimal, pydantic.Field(gt=0, max_digits=4, decimal_places=2)],
        pydantic.NaiveDatetime,
        Annotated[Cat | Dog, pydantic.Field(discriminator="kind")],
    ],
)
def test_pydantic_parses_what_finishes(auto, kind):
    for text in random_outputs(auto, Constraint(json=kind), 12, max_tokens=24, readable=False):
        pydantic.TypeAdapter(kind).validate_json(text)


@pytest.mark.engines
@pytest.mark.parametrize("grammar", ['start: /[^x]*/ "x" // not %s', 'root ::= [^x#]* "x" # not %s'])
def test_a_comment_names_no_special_token(smollm, backend, grammar):
    with StructuredOutputManager(smollm, backend=backend) as manager:
        request = start(manager, Constraint(grammar=grammar % "<|im_start|>"))
        assert smollm.convert_tokens_to_ids("<|im_start|>") not in allowed(manager, request)


@pytest.mark.engines
def test_an_excluded_text_may_stand_only_inside_its_trigger(manager):
    tags = [{"begin": "<call>", "content": part({"const": 1}), "end": "!"}]
    constraint = in_sequence(
        {"type": "triggered_tags", "triggers": ["<call>"], "tags": tags, "excludes": ["call"]}
    )
    assert_accepts(manager, constraint, "cal <call>1!")
    assert_rejects(manager, constraint, "call <call>1!")


def test_long_free_text_does_not_exhaust_llguidance(auto):
    content = {"type": "any_text", "max_chars": 5000}
    constraint = in_sequence({"type": "tag", "begin": "<think>", "content": content, "end": "</think>"})
    assert_accepts(auto, constraint, "<think>a </b></think>")


def test_a_token_count_holds_and_prints_nothing(auto, capfd):
    constraint = in_sequence({"type": "any_tokens", "max_tokens": 2}, {"type": "const_string", "value": "="})
    assert_accepts(auto, constraint, "a b=")
    assert_rejects(auto, constraint, "a b c=")
    assert_rejects(auto, constraint, "a😀=")
    assert capfd.readouterr().err == ""


def test_response_formats():
    assert Constraint.from_response_format(Pet) == Constraint(json=Pet)
    with pytest.raises(StructuredOutputError, match="json="):
        Constraint(structural_tag=Pet)
    wrapped = {"type": "json_schema", "json_schema": {"name": "p", "strict": True, "schema": PERSON}}
    assert Constraint.from_response_format(wrapped) == Constraint(json=PERSON)
    assert Constraint.from_response_format({"type": "json_object"}) == Constraint(json_object=True)
    assert Constraint.from_response_format({"type": "text"}) is None
    with pytest.raises(StructuredOutputError, match=r"json_schema\.schema"):
        Constraint.from_response_format({"type": "json_schema", "json_schema": {"name": "p"}})


@pytest.mark.parametrize(
    "format",
    [
        {"type": "tag", "begin": "<", "content": {"type": "any_text"}, "end": ["/>", "!"]},
        {
            "type": "sequence",
            "elements": [
                {"type": "regex", "pattern": "1+"},
                {"type": "json_schema", "json_schema": {"enum": [1, 11]}},
                {"type": "const_string", "value": "1!"},
            ],
        },
        {
            "type": "tags_with_separator",
            "separator": "/",
            "tags": [{"begin": "<", "content": {"type": "any_text", "max_chars": 1}, "end": ">"}],
        },
        {
            "type": "repeat",
            "min": 1,
            "max": 2,
            "content": {
                "type": "optional",
                "content": {"type": "grammar", "grammar": 'root ::= "<" root? ">"'},
            },
        },
        *(
            {
                "type": "triggered_tags",
                "triggers": ["<<"],
                "excludes": ["!"],
                "at_least_one": least,
                "stop_after_first": once,
                "tags": [{"begin": "<<", "content": {"type": "regex", "pattern": "1?"}, "end": ">"}],
            }
            for least in (False, True)
            for once in (False, True)
        ),
        {"type": "dispatch", "rules": [["/", {"type": "const_string", "value": "1"}]]},
    ],
)
def test_a_format_accepts_the_texts_that_xgrammar_does(manager, gpt2, format):
    constraint = Constraint(structural_tag={"type": "structural_tag", "format": format})
    compiled = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([])).compile_structural_tag(constraint.source)
    rng = random.Random(0)
    for text in {"".join(rng.choices("<<>>11/!", k=rng.randrange(6))) for _ in range(500)}:
        matcher = xgrammar.GrammarMatcher(compiled)
        assert accepts(manager, constraint, text) == (
            matcher.accept_string(text) and matcher.is_completed()
        ), text
