"""Seeded constraints of every kind, many of them slightly or badly wrong."""

import json

from structured_output import Constraint
from tests.random_schemas import random_schema, realistic_schema

NUMBERS = [0, -1, 1, 2, 0.1, -0.0, 1.5, 300, 2**63, -(2**63), 10**308, 1e308, -1e308, 5e-324, 1e-300, 1e22]
TEXTS = ["", "a", "é", "\0", "\ud800", "😀", "<a>", "</a>", "<", "<|endoftext|>", "\\", '"', "\n", "~", "a/b"]
URIS = [
    "#",
    "#/",
    "#/$defs/a",
    "#/properties/a",
    "#/allOf/0",
    "#/enum",
    "#a",
    "a",
    "urn:a",
    "//[",
    "#/%",
    "#/²",
]
DRAFTS = [f"//json-schema.org/{name}" for name in ("draft-03", "draft-04", "draft-07", "draft/2019-09")]
FORMATS = ["date", "time", "email", "uri", "uuid", "ipv6", "regex", "hostname", "duration"]
COUNTS = ["Length", "Items", "Properties", "Contains"]
NUMERIC = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "const"]
NUMERIC += [side + name for side in ("min", "max") for name in COUNTS]
REFERRING = ["$ref", "$ref", "$id", "id", "$anchor", "$dynamicRef", "$dynamicAnchor", "$recursiveRef"]
OTHERS = ["type", "enum", "items", "additionalItems", "required", "dependencies", "nullable", "$defs", "not"]
REGEX_ATOMS = r"a b . \d \W \s [a-c] [^a] [\d-x] [^\s\S] \p{Lu} é \x00 \u00e9 \ud83d\ude00 \ud800 ^ $ \b \1"
REGEX_NOISE = r"( ) [ ] { } \ | * ? - (?i) (?P< \c \p{ \p{=} \x{110000} [[:alpha:]] [[:x:]] {2,1} {,} \u12"
GBNF_ATOMS = r'"a" "" "é" "\n" "\x00" "(" "<|endoftext|>" [a-c] [^a] [] [^] [\ud800] . root x y'
GBNF_NOISE = r'( ) [ ] " \ | * ::= # { } {2,1} {} \q \U00110000 z'
LARK_ATOMS = r'"a" "" "b"i /[a-c]+/ /a*/ /./s "a".."z" start x Y <[5-9]> <[^1]> <|endoftext|>'
LARK_NOISE = (
    r'( ) [ ] " / \ | : ~ & % -> <[99999]> [stop="a"] [lazy] %json{} %ignore %import %llguidance{} @0'
)
QUANTIFIERS = ["*", "+", "?", "{2}", "{0}", "{0,3}", "{2,}", "{1,12}"]


def expression(rng, atoms, space, groups=("(",), depth=3):
    kind = rng.randrange(4) if depth else 0
    if kind == 0:
        return rng.choice(atoms.split())
    parts = [expression(rng, atoms, space, groups, depth - 1) for _ in range(rng.randint(1, 3))]
    if kind == 1:
        return f"({parts[0]}){rng.choice(QUANTIFIERS)}"
    return space.join(parts) if kind == 2 else f"{rng.choice(groups)}{'|'.join(parts)})"


def garbled(rng, text, noise):
    for _ in range(rng.choice([0, 0, 1, 2])):
        at = rng.randint(0, len(text))
        text = text[:at] + rng.choice(noise.split() + TEXTS) + text[at + rng.randrange(3) :]
    return text


def regex(rng):
    groups = ("(", "(?:", "(?i:", "(?=", "(?!", "(", "(?<=")
    return garbled(rng, expression(rng, REGEX_ATOMS, "", groups), REGEX_NOISE)


def gbnf(rng):
    lines = [f"{name} ::= {expression(rng, GBNF_ATOMS, ' ')}" for name in ("root", "x", "y")]
    return garbled(rng, "\n".join(lines), GBNF_NOISE)


def lark(rng):
    lines = [f"{name}: {expression(rng, LARK_ATOMS, ' ', depth=2)}" for name in ("start", "x")]
    return garbled(rng, "\n".join([*lines, "Y: /[0-9]+/"]), LARK_NOISE)


def junk(rng):
    scalar = rng.choice(rng.choice([NUMBERS, TEXTS, [None, True, False, [], {}]]))
    return rng.choice([scalar, scalar, [scalar], {"a": scalar}])


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item)


def damaged(rng, value):
    """`value` with a few members replaced by anything at all."""
    value = json.loads(json.dumps(value))
    for _ in range(rng.choice([0, 0, 1, 2])):
        if places := [place for place in containers(value) if place]:
            place = rng.choice(places)
            place[rng.choice(list(place if isinstance(place, dict) else range(len(place))))] = junk(rng)
    return value


def schema(rng):
    root = json.loads(json.dumps(rng.choice([random_schema, realistic_schema])(rng, rng.randrange(3))))
    if isinstance(root, dict):
        root["$defs"] = {"a": random_schema(rng, 1)}
        for _ in range(rng.randrange(5)):
            place = rng.choice([root, *(place for place in containers(root) if isinstance(place, dict))])
            place |= rng.choice(
                [
                    {rng.choice(NUMERIC): rng.choice(NUMBERS)},
                    {rng.choice(NUMERIC): rng.choice(NUMBERS), "type": rng.choice(["integer", "number"])},
                    {rng.choice(REFERRING): rng.choice(URIS)},
                    {rng.choice(OTHERS): junk(rng)},
                    {"$schema": rng.choice(DRAFTS)},
                    {"format": rng.choice(FORMATS)},
                    {"pattern": regex(rng)},
                    {"patternProperties": {regex(rng): random_schema(rng, 0)}},
                    {"properties": {rng.choice(TEXTS): {"$ref": "#"}}, "required": [rng.choice(TEXTS)]},
                ]
            )
    return damaged(rng, root)


def tag_format(rng, depth=2):
    def inner():
        return tag_format(rng, depth - 1)

    def tag():
        return {
            "type": "tag",
            "begin": "<a" + rng.choice(TEXTS),
            "content": inner(),
            "end": rng.choice(TEXTS),
        }

    flags = {name: rng.random() < 0.3 for name in ("at_least_one", "stop_after_first")}
    leaves = [
        lambda: {"type": "const_string", "value": rng.choice(TEXTS)},
        lambda: {"type": "any_text", "excludes": rng.sample(TEXTS, rng.randrange(3))},
        lambda: {"type": "any_text", "max_chars": rng.choice([-1, 0, 5])},
        lambda: {"type": "json_schema", "json_schema": rng.choice([schema, realistic_schema])(rng)},
        lambda: {"type": "json_schema", "json_schema": realistic_schema(rng), "style": "qwen_xml"},
        lambda: {"type": "regex", "pattern": regex(rng)},
        lambda: {"type": "grammar", "grammar": gbnf(rng)},
        lambda: {"type": "grammar", "grammar": lark(rng), "syntax": "lark"},
        lambda: {"type": "token", "token": rng.choice([7, 50256, "a"])},
        lambda: {"type": rng.choice(["any_tokens", "exclude_token"]), "exclude_tokens": [7]},
    ]
    branches = [
        tag,
        lambda: {
            "type": rng.choice(["sequence", "or"]),
            "elements": [inner() for _ in range(rng.randrange(4))],
        },
        lambda: {"type": rng.choice(["optional", "star", "plus"]), "content": inner()},
        lambda: {
            "type": "repeat",
            "min": rng.randrange(3),
            "max": rng.choice([-1, 0, 4]),
            "content": inner(),
        },
        lambda: {"type": "triggered_tags", "triggers": ["<a"], "tags": [tag(), tag()], **flags},
        lambda: {"type": "tags_with_separator", "separator": rng.choice(TEXTS), "tags": [tag()], **flags},
        lambda: {"type": "dispatch", "rules": [[rng.choice(TEXTS), inner()]], "loop": rng.random() < 0.5},
    ]
    return rng.choice(branches if depth and rng.random() < 0.8 else leaves)()


def structural_tag(rng):
    if rng.random() < 0.15:
        structure = {"begin": "<a>", "schema": schema(rng), "end": rng.choice(TEXTS)}
        return damaged(rng, {"structures": [structure], "triggers": ["<a"]})
    return damaged(rng, {"type": "structural_tag", "format": tag_format(rng)})


KINDS = {
    "schema": lambda rng: Constraint(json=schema(rng)),
    "regex": lambda rng: Constraint(regex=regex(rng)),
    "gbnf": lambda rng: Constraint(grammar=gbnf(rng)),
    "lark": lambda rng: Constraint(grammar=lark(rng)),
    "tag": lambda rng: Constraint(structural_tag=structural_tag(rng)),
}
