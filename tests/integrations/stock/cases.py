"""Requests, each with texts to try, that a server must treat alike with and without the plugin."""

import json
from typing import NamedTuple

NUMBER, TEXT, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
EVEN = {"type": "integer", "multipleOf": 2}  # vLLM gives a schema with this to guidance.
CODE = {"type": "string", "pattern": "[A-Z]{2}"}
CLOSED = {"additionalProperties": False}


class Case(NamedTuple):
    kind: str
    source: str | list[str] | bool
    texts: list[str]

    def __repr__(self):
        return f"{self.kind} {str(self.source)[:150]}"


def obj(required=None, **properties):
    return {"type": "object", "properties": properties} | ({"required": required} if required else {})


def draft(number):
    return {"$schema": f"http://json-schema.org/draft-0{number}/schema#"}


def schema(value, *texts):
    return Case("json", json.dumps(value), list(texts))


def regex(pattern, *texts):
    return Case("regex", pattern, list(texts))


def grammar(text, *texts):
    return Case("grammar", text, list(texts))


def tag(form, *texts):
    return Case("structural_tag", json.dumps({"type": "structural_tag", "format": form}), list(texts))


def short_tag(value, *texts):
    structure = {"begin": "f(", "schema": value, "end": ")"}
    return Case("structural_tag", json.dumps({"structures": [structure], "triggers": ["f("]}), list(texts))


def in_every_place(value, *texts):
    """The schema alone, as an optional key behind a reference, and in both forms of a tag."""
    nested = obj(x={"$ref": "#/$defs/x"}) | {"$defs": {"x": value}}
    return [
        schema(value, *texts),
        schema(nested, *(f'{{"x":{text}}}' for text in texts)),
        tag({"type": "json_schema", "json_schema": value}, *texts),
        short_tag(value, *(f"So f({text})" for text in texts)),
    ]


READ_AS_XGRAMMAR_DOES = [
    *in_every_place(obj(a=NUMBER), '{"a":2}', '{"a":2,"z":2}'),
    *in_every_place({"properties": {"a": NUMBER}}, '{"a":2}', '"Hamlet"'),
    *in_every_place(CODE, '"UK"', '"in the UK, I think"'),
    *in_every_place({"type": "array", "prefixItems": [NUMBER, TEXT]}, '[1,"a"]', '[1,"a",2]'),
    *in_every_place(obj(["a", "b"], a=NUMBER) | CLOSED, '{"a":1}', '{"a":1,"b":1}', "{}"),
    *in_every_place(TEXT | {"enum": ["low", None]}, '"low"', "null", '"high"'),
    *in_every_place({"type": "object", "enum": ["on", "off"]}, '"on"', "{}"),
    *in_every_place(TEXT | {"const": 1}, "1", '"1"'),
    *in_every_place(TEXT | {"anyOf": [TEXT, NULL]}, '"a"', "null", "1"),
    *in_every_place({"oneOf": [NUMBER, {"type": "number"}]}, "1", "1.5", '"a"'),
    *in_every_place({"oneOf": [TEXT, TEXT | {"enum": ["a"]}]}, '"a"', '"b"'),
    *in_every_place({"oneOf": [obj(a=NUMBER), obj(b=NUMBER)]}, '{"a":1}', '{"b":1}', '{"a":1,"b":"x"}'),
    *in_every_place(
        {"oneOf": [obj(["a"], a=TEXT), obj(["a", "b"], a=TEXT, b=TEXT)]}, '{"a":"","b":""}', "{}"
    ),
    *in_every_place({"type": "object", "anyOf": [obj(a=NUMBER)]} | CLOSED, '{"a":1}', '{"z":1}'),
    *in_every_place(obj(a=TEXT) | CLOSED | {"allOf": [obj(a=TEXT, b=TEXT)]}, '{"a":"","b":""}', '{"z":1}'),
    schema(obj(a=NUMBER) | {"additionalProperties": True}, '{"a":2,"z":2}'),
    schema(obj(a={"type": "object"}), '{"a":{"z":2}}'),
    schema({"type": "object", "patternProperties": {"[a-z]+": NUMBER}}, '{"a":1}', '{"a b":1}'),
    schema(draft(4) | obj(a={"const": 1}), '{"a":1}', '{"a":2}'),
    schema(draft(7) | {"type": "array", "prefixItems": [NUMBER], "items": TEXT}, '[1,"a"]', '["a"]'),
    schema(obj(pattern=TEXT, enum=NUMBER) | {"default": {"type": "string", "enum": [1]}}, '{"enum":1}'),
    regex("a.b", "a\nb", "a\rb", "axb", "ab"),
    regex(r"a\.[.]|.{3}", "a..", "a\n.", "a\n"),
    regex(r"\w\d\s", "a1 ", "é1 ", "a٣ "),
    tag({"type": "regex", "pattern": "a.b"}, "a\nb", "ab"),
    grammar('root ::= "a" [0-9]+', "a1", "a"),
    grammar(f'start: "x" %json {json.dumps(obj(a=CODE))}', 'x{"a":"UK"}', 'x{"a":"the UK"}', 'x{"z":1}'),
]

LEFT_TO_XGRAMMAR = [
    schema(obj(a={"$ref": "Pet"}), '{"a":[1]}', '{"z":1}'),
    schema(draft(3) | NUMBER, "1", '"a"'),
    schema(
        obj(["a", "b"], a=NUMBER, b=NUMBER) | {"oneOf": [obj(["a"], a=NUMBER), obj(["b"], b=NUMBER)]},
        '{"a":1}',
    ),
    schema(TEXT | {"pattern": r"\h+"}, '"hh"', '"a"'),
    tag(
        {
            "type": "sequence",
            "elements": [
                {
                    "type": "json_schema",
                    "json_schema": obj(**dict.fromkeys("abcde", NUMBER)),
                    "any_order": True,
                },
                {"type": "token", "token": 257},
            ],
        },
        '{"e":1,"a":1}<|close|>',
    ),
    regex("a$b", "ab", "a"),
    regex("a{1,200000}", "aa", ""),
    tag({"type": "any_text", "max_tokens": 3}, "ab", "abcde"),
]
"""xgrammar serves these, and this library would refuse them or allow less."""

REFUSED = [
    schema({"type": "whole number"}),
    schema({"$ref": "#/nowhere"}),
    regex("(a."),
    grammar("root ::= missing"),
    tag({"type": "nothing"}),
]
