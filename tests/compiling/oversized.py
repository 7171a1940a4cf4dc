"""Inputs that crash or stall a bare engine. Run as a script, under a memory cap, it prints each outcome."""

import json
import resource
import sys

from tokenizers import Tokenizer

from structured_output import Constraint, StructuredOutputManager
from tests.harness import EOS, feed, rows, start


def nested(depth, inner):
    for _ in range(depth):
        inner = {"type": "array", "items": inner}
    return inner


def chain(links, depth=0):
    definitions = {f"d{i}": nested(depth, {"$ref": f"#/$defs/d{i + 1}"}) for i in range(links)}
    return Constraint(json={"$ref": "#/$defs/d0", "$defs": definitions | {f"d{links}": {"const": 1}}})


def optional_properties(count):
    properties = {f"key{i}": {"type": "string"} for i in range(count)}
    return Constraint(json={"type": "object", "properties": properties})


def doubling(keyword, levels, beside=({}, {})):
    definitions = {
        f"d{i}": {keyword: [{"$ref": f"#/$defs/d{i + 1}", **extra} for extra in beside]}
        for i in range(levels)
    }
    return Constraint(json={"$ref": "#/$defs/d0", "$defs": definitions | {f"d{levels}": {"type": "array"}}})


def rules(count, template, last):
    return Constraint(
        grammar="\n".join([*(template.format(i, i + 1) for i in range(count)), last.format(count)])
    )


def wrapped(levels, template, text):
    for _ in range(levels):
        text = template.replace("_", text)
    return text


LONG_ARRAYS = wrapped(70, '{"type": "array", "minItems": 99999, "items": _}', "{}")
WORDS = [f"word {i}" for i in range(10_000)]
ALTERNATIVES = [{"anyOf": [{"required": [f"a{i}"]}, {"required": [f"b{i}"]}]} for i in range(40)]

# Each is a constraint, and either words that its refusal must hold or a text that it must serve.
CASES = {
    "reference chain": (chain(4000), "max_depth"),
    "deep reference chain": (chain(100, 20), "max_depth"),
    "short reference chain": (chain(150), "1"),
    "nesting": (Constraint(json=nested(5000, {})), "max_nesting"),
    "size": (Constraint(regex="a" * 3_000_000), "max_size"),
    "optional properties": (optional_properties(1000), '{"key7": "a", "key999": ""}'),
    "fewer optional properties": (optional_properties(300), '{"key7": "a", "key299": ""}'),
    "too many properties": (optional_properties(5000), "max_properties"),
    "enum": (Constraint(json={"enum": WORDS}), '"word 9999"'),
    "choices": (Constraint(choice=WORDS), "word 2001"),
    "too many choices": (Constraint(choice=WORDS * 3), "max_choices"),
    "repeat": (Constraint(regex="a{10000000}"), "max_repeat"),
    "repeat of repeats": (Constraint(regex="((a{999}){999}){999}"), "max_repeat"),
    "regex nesting": (Constraint(regex="(" * 5000 + ")" * 5000), "max_nesting"),
    "counted words": (Constraint(regex=r"(\w{1,20} ?){1,20}"), "ab"),
    "ambiguous words": (Constraint(regex=r"([a-z]+ ?)*\."), "ab."),
    "long string": (Constraint(json={"type": "string", "maxLength": 2**31}), '""'),
    "long array": (Constraint(json={"type": "array", "maxItems": 10**9}), "[1,2]"),
    "huge least length": (Constraint(json={"minItems": 10**9}), "max_repeat"),
    "doubling allOf": (doubling("allOf", 60), "[]"),
    "doubling anyOf": (doubling("anyOf", 60), "[]"),
    "product of alternatives": (Constraint(json={"allOf": ALTERNATIVES}), "1"),
    "GBNF chain": (rules(1000, 'r{} ::= "a" r{}', 'r{} ::= "b"\nroot ::= r0'), "max_depth"),
    "GBNF doubling": (rules(60, 'r{0} ::= "a" | "(" r{1} r{1}', 'r{} ::= "b"\nroot ::= r0'), "(aa"),
    "Lark chain": (rules(5000, 'r{}: "a" r{}', 'r{}: "b"\nstart: r0'), "max_depth"),
    "Lark repeat": (Constraint(grammar="start: /a{10000000}/"), "max_repeat"),
    # Small inputs that multiply.
    "doubling alternatives": (doubling("anyOf", 40, [{"minItems": 1}, {"maxItems": 9}]), "max_choices"),
    "nested least lengths": (Constraint(json=LONG_ARRAYS), "max_size"),
    "avoidable least lengths": (Constraint(json=f'{{"anyOf": [{{"const": 1}}, {LONG_ARRAYS}]}}'), "1"),
    "long key": (Constraint(json={"properties": {"k" * 200_000: {"anyOf": [{}] * 20_000}}}), "too long"),
    "repeated look-ahead": (Constraint(regex=wrapped(12, "(_){8}", "(?=a)a")), "cannot enforce"),
    "optional letters": (Constraint(regex="a?b?" * 200), "ab"),
    "named classes": (Constraint(regex="(?i)[" + r"\p{Lu}" * 300 + "]"), "a"),
    "GBNF repeat of repeats": (Constraint(grammar='root ::= (("a"{999}){999}){999}'), "max_size"),
    "GBNF stacked repeats": (Constraint(grammar='root ::= "a"' + "*" * 5000), "max_nesting"),
    "Lark doubling": (rules(60, "R{0}: R{1} R{1}", 'R{}: "b"\nstart: R0'), "max_size"),
    "Lark rule of itself": (Constraint(grammar='start: "a" x\nx: x{0,}'), "nothing but itself"),
    "plain Lark rules of each other": (Constraint(grammar='start: "a" x\nx: x* | y\ny: [x]+'), "a"),
    "Lark rules of each other": (
        Constraint(grammar='start: "a" x\nx: [y] // "b"\ny: (x){2,}\n%ignore " "'),
        "nothing but itself",
    ),
    "Lark recursion": (Constraint(grammar='start: x\nx: y*\ny: "(" x ")"'), "(())"),
    "nested counts": (Constraint(regex="((.?){0,3}){1,12}"), "abc"),
    "Lark unclosed strings": (Constraint(grammar="start: " + '"\\' * 200_000), "refuses the grammar"),
    "Lark reference chain": (Constraint(grammar=f"start: %json {chain(4000).source}"), "max_depth"),
    "Lark repeat in a tag": (
        Constraint(
            structural_tag={
                "format": {"type": "grammar", "syntax": "lark", "grammar": "start: /a{10000000}/"}
            }
        ),
        "max_repeat",
    ),
}
REFUSALS = ("max_", "too long", "cannot enforce", "refuses", "nothing but")
_SLOW_ON_XGRAMMAR = ("optional properties",)


def cases_for(backend):
    """The readers refuse the same on any backend, so a named engine gets only what they let through."""
    if backend == "auto":
        return list(CASES)
    served = [name for name, (_, expected) in CASES.items() if not expected.startswith(REFUSALS)]
    return [name for name in served if backend != "xgrammar" or name not in _SLOW_ON_XGRAMMAR]


def outcome(manager, constraint, text):
    request = start(manager, constraint)
    for token in (*manager.tokenizer.encode(text).ids, EOS):
        rows(manager, request)
        if not feed(manager, request, [token]):
            return str(request.error)
    return "finished"


if __name__ == "__main__":
    tokenizer = Tokenizer.from_pretrained("openai-community/gpt2")
    with StructuredOutputManager(tokenizer, backend=sys.argv[1], eos_token_ids=[EOS]) as built:
        if sys.platform == "linux":
            with open("/proc/self/statm") as statm:
                cap = int(statm.read().split()[0]) * resource.getpagesize() + (3 << 30)
            resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for name in cases_for(sys.argv[1]):
            print(json.dumps([name, outcome(built, *CASES[name])]), flush=True)
