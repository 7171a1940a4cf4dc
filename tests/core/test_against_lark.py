"""Lark's Earley parser as the oracle for rules, with any recursion, ambiguity and empty options."""

from itertools import product
from math import inf

from lark import Lark, UnexpectedInput

from structured_output.language.freezing import freeze
from structured_output.language.rules import Loop, Rule
from structured_output.language.terms import literal
from tests.core.random_rules import settled
from tests.core.seeds import for_seeds
from tests.core.vocabularies import BYTES

TEXTS = ["".join(each) for size in range(5) for each in product("ab", repeat=size)]


def random_grammar(rng):
    """The same grammar as settled rules and as Lark."""
    rules = {f"r{index}": Rule() for index in range(rng.randint(1, 4))}
    symbols = rules | {f'"{word}"': literal(word) for word in ("a", "b", "ab")}
    lines = ["start: r0"]
    for index, name in enumerate(list(rules)):
        low = rng.randrange(2)
        symbols[f"loop{index}"] = Loop(rules[name], low)
        lines.append(f"loop{index}: {name}{'*+'[low]}")
    weights = [1 if name.startswith("loop") else 3 for name in symbols]
    for name, rule in rules.items():
        options = {tuple(rng.choices(list(symbols), weights, k=rng.randrange(4))) for _ in range(3)}
        rule.options = [tuple(symbols[each] for each in option) for option in sorted(options)]
        lines.append(f"{name}: {' | '.join(map(' '.join, sorted(options)))}")
    return settled(rules["r0"]), "\n".join(lines)


def parses(parser, text):
    try:
        parser.parse(text)
    except UnexpectedInput:
        return False
    return True


def test_the_same_texts_are_complete():
    def check(rng):
        root, source = random_grammar(rng)
        if root.shortest == inf:
            return
        parser, matcher = Lark(source, ambiguity="forest"), BYTES.matcher(freeze(root))
        for text in TEXTS:
            tokens = [*text.encode(), BYTES.stop]
            assert (matcher.count_allowed(tokens) == len(tokens)) == parses(parser, text), (source, text)

    for_seeds(15, check)
