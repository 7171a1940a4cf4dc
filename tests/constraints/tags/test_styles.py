"""A tool's arguments in each style of a structural tag."""

import json
import random
import re
from itertools import product
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
import xgrammar

from structured_output import Constraint
from structured_output.backends import NAMES
from structured_output.constraints.grammars.dispatch import containing
from structured_output.language.flattening import flattened
from structured_output.language.terms import ANYTHING, both
from structured_output.limits import Limits
from structured_output.testing import assert_accepts, assert_rejects, random_outputs
from tests.harness import accepts, start

STYLES = [
    *("qwen_xml", "minimax_xml", "glm_xml", "deepseek_xml", "deepseek_v4_1_xml", "kimi_k3_xml"),
    *("cohere_xml", "minimax_m3_xml", "gemma"),
]
UNIQUE = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def styled(schema, style, **options):
    content = {"type": "json_schema", "json_schema": schema, "style": style}
    tag = {"type": "tag", "begin": "<f>", "content": content, "end": "\n</f>"}
    return Constraint(structural_tag={"type": "structural_tag", "format": tag}, **options)


def spell(arguments, style):
    """A call as the family's chat template writes it."""
    inside = gemma(arguments) if style == "gemma" else "".join(element(*a, style) for a in arguments.items())
    return f"<f>{inside}\n</f>"


def gemma(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{gemma(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(gemma, value)) + "]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else json.dumps(value)


def element(key, value, style):
    kind = {str: "string", bool: "boolean", dict: "object", list: "array", type(None): "null"}.get(
        type(value), "number"
    )
    text = value if kind == "string" else json.dumps(value, ensure_ascii=False)
    if style in ("cohere_xml", "minimax_m3_xml") and kind in ("object", "array"):
        members = value.items() if kind == "object" else [(None, item) for item in value]
        text = "".join(element(*member, style) for member in members)
    dsml = "\uff5cDSML\uff5c" + " " * ("v4_1" in style)
    name = f' name="{key}"' if key else ""
    flag = json.dumps(kind == "string")
    label = {"string": "raw", "object": "dict", "array": "list"}.get(kind, "json")
    return {
        "qwen": f"<parameter={key}>\n{text}\n</parameter>\n",
        "minimax": f"<parameter{name}>{text}</parameter>\n",
        "mimo": f"<parameter={key}>{text}</parameter>",
        "muse": f"<atem:parameter{name}>{text}</atem:parameter>\n",
        "glm": f"<arg_key>{key}</arg_key>\n<arg_value>{text}</arg_value>",
        "deepseek": f'<{dsml}parameter{name} string="{flag}">{text}</{dsml}parameter>\n',
        "kimi_k3": f'<|open|>argument key="{key}" type="{kind}"<|sep|>{text}<|close|>argument<|sep|>',
        "cohere": f'<cofl:value{name} type="{label}">{text}</cofl:value>',
        "minimax_m3": f"]<]minimax[>[<{key or 'item'}>{text}]<]minimax[>[</{key or 'item'}>",
    }[re.sub("(_v4_1)?_xml", "", style)]


def xgrammar_accepts(constraint, text):
    compiled = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([])).compile_structural_tag(constraint.source)
    matcher = xgrammar.GrammarMatcher(compiled)
    return matcher.accept_string(text) and matcher.is_completed()


@pytest.mark.parametrize("style", STYLES)
def test_a_style_is_spelled_as_in_xgrammar(manager, style):
    schema = closed(
        s={"type": "string"},
        n={"type": ["integer", "null"]},
        o=closed(k={"enum": ["é", 1]}),
        a={"type": "array", "items": {"type": "boolean"}},
    )
    good = {"s": 'a "b"\n<c>', "n": -1, "o": {"k": "é"}, "a": [True, False]}
    changes = [{}, {"s": "", "n": None, "o": {"k": 1}, "a": []}, {"n": 1.5}, {"o": {}}, {"a": [2]}, {"x": 1}]
    constraint = styled(schema, style)
    for index, change in enumerate(changes):
        text = spell(good | change, style)
        assert accepts(manager, constraint, text) == xgrammar_accepts(constraint, text) == (index < 2), text


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]


class Adoption(pydantic.BaseModel):
    a: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]


class Link(pydantic.BaseModel):
    a: pydantic.HttpUrl


VALUES = [
    (closed(a={"type": "string", "enum": ["x", 1]}), "x", 1),
    (closed(a={"$ref": "#/$defs/n", "type": "integer"}) | {"$defs": {"n": {"minimum": 0}}}, 1, 1.5),
    (closed(a={"type": "string", "format": "date"}), "2024-02-29", "2024-02-31"),
    (closed(a={"type": "string", "format": "idn-email"}), "é@b.c", "é"),
    (closed(a={"type": "string", "minLength": 2, "maxLength": 3}), "a\n", "a"),
    (closed(a={"type": "string", "pattern": "^https://"}), "https://a", "http://a"),
    (closed(a={"type": "array"}), [1], 1),
    (closed(a={"type": "integer", "nullable": True}), None, True),
    (closed(a={"allOf": [{"type": "integer", "maximum": 5}]}), 5, 6),
    (closed(a={"type": "integer"}), 999, 1000),
    (closed(a={"anyOf": [{"enum": ["all"]}, {"type": "array", "minItems": 1}]}), ["x"], "none"),
    (closed(a={"type": "array", "prefixItems": [{"const": 1}], "maxItems": 2}), [1, "x"], [1, 2, 3]),
    (closed(a=UNIQUE), [1, 2], [1, 1]),
    (closed(a={"type": "integer", "multipleOf": 131}), 262, 263),
    (closed(a=closed(b={"type": "string", "pattern": r"^(.)\1$"})), {"b": "11"}, {"b": "12"}),
    (Adoption.model_json_schema(), {"kind": "cat", "lives": 9}, {"kind": "cat"}),
    (Link.model_json_schema(), "https://a.b/c", "a b"),
]


@pytest.mark.parametrize("style", ["qwen_xml", "deepseek_xml", "cohere_xml", "minimax_m3_xml", "gemma"])
@pytest.mark.parametrize(("schema", "good", "bad"), VALUES)
def test_a_value_obeys_its_schema(manager, style, schema, good, bad):
    constraint = styled(schema, style, max_digits=3)
    assert_accepts(manager, constraint, spell({"a": good}, style))
    refusal = assert_rejects(manager, constraint, spell({"a": bad}, style))
    assert refusal.allowed or any(
        pointer in refusal.reason for pointer in start(manager, constraint).unenforced
    )


@pytest.mark.parametrize("style", STYLES)
def test_keys_come_once_and_in_order(manager, style):
    schema = {"properties": {key: {"type": "integer"} for key in "abc"}, "required": ["b"]}
    constraint = styled(schema | {"additionalProperties": True}, style, key_order="declared")
    for keys, is_valid in [("abc", 1), ("bca", 1), ("b", 1), ("cb", 0), ("a", 0), ("bx", "m3" not in style)]:
        assert accepts(manager, constraint, spell(dict.fromkeys(keys, 1), style)) == is_valid, keys
    assert_rejects(manager, constraint, re.sub(r"\bx\b", "b", spell({"b": 1, "x": 1}, style)))


@pytest.mark.parametrize("style", STYLES)
def test_keys_come_once_in_any_order(manager, style):
    schema = {"properties": {key: {"type": "integer"} for key in "abc"}, "required": ["a", "b"]}
    constraint = styled(schema | {"maxProperties": 3}, style, key_order="any")
    for keys, is_valid in [("cba", True), ("ba", True), ("cb", False), ("", False), ("xabc", False)]:
        assert accepts(manager, constraint, spell(dict.fromkeys(keys, 1), style)) == is_valid, keys
    assert_rejects(manager, constraint, re.sub(r"\bx\b", "b", spell({"b": 1, "a": 1, "x": 1}, style)))


@pytest.mark.engines
@pytest.mark.parametrize("style", ["qwen_xml", "deepseek_xml", "cohere_xml", "gemma"])
def test_several_open_tools_get_the_same_rows_from_every_backend(managers, style):
    text, tree = {"type": ["string", "null"]}, {"type": "array", "items": {"$ref": "#"}}
    schemas = [{"properties": {"a": text, "ab": tree}}, {"properties": {"a": {"type": "number"}}}]
    tags = [
        json.loads(styled(schema, style).source)["format"] | {"begin": f"<f{i}>"}
        for i, schema in enumerate(schemas)
    ]
    constraint = Constraint(structural_tag={"format": {"type": "or", "elements": tags}}, max_whitespace=2)
    pair = [(manager, start(manager, constraint)) for manager in map(managers.get, NAMES)]
    call = spell({"a": "<", "ab": [{"a": None}]}, style).replace("<f>", "<f0>")
    for token in managers["auto"].tokenizer.encode(call):
        assert len({manager.masks([request]).bitmask.tobytes() for manager, request in pair}) == 1
        for manager, request in pair:
            request.append_output_token_ids(token)
            assert manager.advance(request)


def test_random_calls_parse_to_valid_arguments(manager):
    properties = {
        "s": {"type": "string", "minLength": 2, "maxLength": 5},
        "d": {"type": "string", "format": "date"},
        "n": {"type": "integer", "minimum": 3, "maximum": 40},
        "u": UNIQUE,
        "o": {"type": "object", "additionalProperties": {"type": "string"}},
    }
    rng = random.Random(0)
    for seed in range(3):
        schema = closed(**properties) | {"required": rng.sample(sorted(properties), 3)}
        for text in random_outputs(
            manager, styled(schema, "qwen_xml"), 3, seed=seed, max_tokens=120, readable=False
        ):
            found = re.findall(r"<parameter=(\w)>\n?(.*?)\n?</parameter>", text, re.DOTALL)
            arguments = {key: raw if key in "sd" else json.loads(raw) for key, raw in found}
            assert len(arguments) == len(found)
            jsonschema.validate(arguments, schema, format_checker=jsonschema.FormatChecker())


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("most", [1024, 1_000_000])
def test_a_long_bounded_string_stays_within_the_limits(auto, style, most):
    text = {"type": "string", "minLength": 1, "maxLength": most}
    constraint = styled(closed(a=text, b=text | {"pattern": "^h"}, c={"items": text, "type": "array"}), style)
    assert len(start(auto, constraint).unenforced) == (3 if most > Limits().max_repeat else 0)
    assert_accepts(auto, constraint, spell({"a": "<a> </", "b": "h]<", "c": ["x y"]}, style))


@pytest.mark.parametrize("banned", [["aab"], ["aba", "bb"], ["abab", "c"]])
def test_a_flattened_term_has_the_same_texts(banned):
    term = flattened(both([ANYTHING], containing(banned)))
    assert term.plain
    for text in ("".join(each) for size in range(7) for each in product("abc", repeat=size)):
        assert term.matches(text) == (not any(each in text for each in banned))


@pytest.mark.engines
def test_a_closer_cannot_hide_in_a_value(manager):
    constraint = styled(closed(a={"type": ["array", "object"]}), "qwen_xml")
    assert_accepts(manager, constraint, spell({"a": ["</p>"]}, "qwen_xml"))
    for value in (["</parameter>"], {"</parameter>": 1}):
        assert_rejects(manager, constraint, spell({"a": value}, "qwen_xml"))


def test_whitespace_is_capped_but_the_templates_newlines_stay(manager):
    constraint, text = styled(closed(a=UNIQUE), "qwen_xml", max_whitespace=0), spell({"a": [1]}, "qwen_xml")
    assert_accepts(manager, constraint, text)
    assert_rejects(manager, constraint, text.replace("[1", "[ 1"))
    assert_rejects(manager, constraint, text.replace("<f>", "<f>\n\n"))


def test_arguments_that_are_no_text_are_checked_too(manager):
    constraint = styled({"properties": {"a": UNIQUE}}, "glm_xml")
    assert start(manager, constraint).unenforced == ["/format/content/json_schema/properties/a/uniqueItems"]
    assert_accepts(manager, constraint, "<f>\n</f>")


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        (styled(closed(a=UNIQUE), "qwen_xml", strict=True), "/properties/a/uniqueItems"),
        (styled(closed(**{"a>": {"type": "null"}}), "qwen_xml"), "/properties/a>: this style cannot write"),
        (styled({"additionalProperties": {"type": "null"}}, "minimax_m3_xml"), "/json_schema"),
        (
            styled(closed(a={"type": "null", "const": 1}), "gemma"),
            "no value fits at /format/content/json_schema/p",
        ),
        (styled({"type": "string"}, "glm_xml"), "no object"),
        (styled({}, "yaml"), "/format/content/style"),
    ],
)
def test_what_a_style_cannot_write_is_refused_by_its_pointer(manager, constraint, message):
    assert message in str(start(manager, constraint).error)


WORDS = {"type": "array", "items": {"type": "string", "minLength": 1}, "maxItems": 2}


@pytest.mark.engines
@pytest.mark.parametrize("style", ["qwen_xml", "glm_xml"])
@pytest.mark.parametrize(
    ("options", "good", "bad"),
    [
        ([{"type": "string", "minLength": 1}, WORDS], ["[x", ["a"]], [""]),
        (
            [{"type": "string", "maxLength": 5}, WORDS],
            ["[x] y", ["abc", "d"], []],
            ["abcdef", ["a", "b", "c"]],
        ),
        ([{"enum": ["all"]}, closed(b={"type": "null"})], ["all", {"b": None}], ["any", {}]),
        ([{"type": "string", "maxLength": 3}, closed(b={"type": "null"})], ["[a", {"b": None}], [{"b": 1}]),
    ],
)
@pytest.mark.parametrize("name", ["native", "guidance"])
def test_a_limited_string_or_a_container(managers, name, style, options, good, bad):
    manager = managers[name]
    constraint = styled(closed(a={"anyOf": options}, t={"type": "string", "maxLength": 150}), style)
    request = start(manager, constraint)
    assert request.unenforced == []
    for value in good + bad:
        assert accepts(manager, constraint, spell({"a": value, "t": "x"}, style)) == (value in good), value


def test_a_tag_with_many_tools(auto):
    tags = [{"begin": f"<f={i}>", "schema": closed(), "end": "</f>"} for i in range(400)]
    constraint = Constraint(structural_tag={"triggers": ["<f="], "structures": tags})
    assert_accepts(auto, constraint, "a<f=39>{}</f><f=399>{}</f>")


@pytest.mark.engines
def test_a_text_may_begin_its_rival(manager):
    tags = [
        {"begin": f"<f={name}", "schema": {"type": "integer"}, "end": ">"} for name in ("a", "a0", "a1", "b")
    ]
    constraint = Constraint(structural_tag={"triggers": ["<f="], "structures": tags})
    assert_accepts(manager, constraint, "<f=a1>")
