"""One meaning for each kind of constraint, on both backends."""

import json
import random
import re
from pathlib import Path
from typing import Literal

import pydantic
import pytest
import xgrammar

from structured_output import Constraint, Status, StructuredOutputError
from structured_output.testing import assert_accepts, assert_rejects, random_outputs, random_token
from tests.harness import EOS, PERSON, accepts, allowed, feed, start

# The EBNF and structural-tag cases in this file are model-labelled.
REPORTED = list(map(json.loads, Path(__file__).with_name("reported_cases.jsonl").read_text().splitlines()))
UNIQUE = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}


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
    for text in texts | set(random_outputs(manager, request.constraint, 5, max_tokens=8)):
        assert accepts(manager, request.constraint, text) == bool(oracle.fullmatch(text)), text


@pytest.mark.parametrize(
    ("constraint", "good", "bad"),
    [
        (Constraint(json_object=True), '{"a": [1, {"b": null}]}', "[1]"),
        (Constraint(regex=r"\p{Lu}\u{1F600}\s"), "É😀\u00a0", "é😀 "),
        (Constraint(grammar='# list\nroot ::= n{1,2}\n  | "[" [^\\]]* "]"\nn ::= [\\x30-9]'), "[é]", "123"),
        (Constraint(grammar='root ::= "a" root | "ab" | dead\ndead ::= "c" dead'), "aab", "c"),
        (Constraint(grammar='start: "(" N ")"\nN: /[0-9]+/'), "(12)", "()"),
        (Constraint(json=PERSON, max_whitespace=0), '{"name":"A b","age":1}', '{"name": "A","age":1}'),
        (
            Constraint(json=PERSON, max_whitespace=2),
            '{  "name"  :  "",  "age":1  }',
            '{"name":"",   "age":1}',
        ),
        (Constraint(json={"type": "array"}), f"[{' ' * 64}]", f"[{' ' * 65}]"),
        (Constraint(json={"type": "number"}, max_digits=3), "-123.456", "1234"),
        (Constraint(json={"type": "integer", "minimum": 0}), "9" * 64, "9" * 65),
        (Constraint(json={"type": "number", "minimum": 0}), "1.5e-07", "-1e5"),
        (Constraint(json={"type": "number", "exclusiveMaximum": 1}), "0.9999", "0." + "9" * 20),
        (Constraint(json={"multipleOf": 0.01}), "0.07", "0.071"),
        (Constraint(json={"type": "integer", "multipleOf": 7}), "-1001", "1002"),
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
        (Constraint(regex=r"(a)\1"), "back-reference"),
        (Constraint(choice=[]), "unsatisfiable"),
        (Constraint(grammar='root ::= "a"\n  missing'), "line 2, column 3"),
        (Constraint(grammar="start: missing"), "missing"),
        (Constraint(structural_tag={"format": {"type": "tag", "begin": "a"}}), "/format/end"),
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
    assert Constraint(json=kind) == Constraint(json=adapter.json_schema())
    for text in random_outputs(auto, Constraint(json=kind), 5, max_tokens=60):
        adapter.validate_json(text, strict=True)


def test_response_formats():
    wrapped = {"type": "json_schema", "json_schema": {"name": "p", "strict": True, "schema": PERSON}}
    assert Constraint.from_response_format(wrapped) == Constraint(json=PERSON)
    assert Constraint.from_response_format({"type": "json_object"}) == Constraint(json_object=True)
    assert Constraint.from_response_format({"type": "text"}) is None
    with pytest.raises(StructuredOutputError, match=r"json_schema\.schema"):
        Constraint.from_response_format({"type": "json_schema", "json_schema": {"name": "p"}})


TOOLS = [{"type": "function", "function": {"name": name, "parameters": PERSON}} for name in ("add", "drop")]


def test_tool_choice(manager):
    call = '<tool_call>\n{"name": "%s", "arguments": {"name": "Al", "age": 3}}\n</tool_call>'
    named = {"type": "function", "function": {"name": "add"}}
    for choice, texts in [("auto", [1, 1, 1, 0]), ("required", [0, 1, 1, 0]), (named, [0, 1, 0, 0])]:
        constraint = Constraint.from_tools(TOOLS, choice, model_family="qwen_3")
        assert [
            accepts(manager, constraint, t) for t in ("Hi.", call % "add", call % "drop", call % "x")
        ] == texts
    with pytest.raises(StructuredOutputError, match="qwen_3"):
        Constraint.from_tools(TOOLS, model_family="unknown")


@pytest.mark.parametrize(
    "family", ["llama", "kimi", "deepseek_r1", "harmony", "qwen_3_coder", "glm_4_7", "minimax"]
)
def test_a_tool_format_means_what_xgrammar_says(auto, gpt2, family):
    constraint = Constraint.from_tools(TOOLS, "required", model_family=family, max_whitespace=0)
    compiled = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([])).compile_structural_tag(constraint.source)
    request = start(auto, constraint)
    assert EOS not in allowed(auto, request) or family == "harmony"
    for seed in range(3):
        rng, twin = random.Random(seed), auto.fork(request, "twin")
        while auto.status(twin) is Status.READY and len(twin.output_token_ids) < 60:
            feed(auto, twin, [random_token(auto, twin, rng)])
        assert twin.error is None
        written = auto.text(twin).answer.rstrip("\ufffd")
        assert xgrammar.GrammarMatcher(compiled).accept_string(written), written


def test_a_keyword_that_an_xml_style_would_ignore_is_refused(auto):
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"properties": {"a": UNIQUE}}}}]
    request = start(auto, Constraint.from_tools(tools, model_family="qwen_3_coder"))
    assert "/properties/a/uniqueItems" in str(request.error)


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
