"""llguidance gets right recursion as loops. xgrammar gets it as written, and is the oracle."""

import random

import pytest

from structured_output import Constraint, Limits
from structured_output.backends.guidance.tail_calls import loops_for_tail_calls
from structured_output.constraints.grammars.gbnf import GbnfReader
from structured_output.constraints.result import settled
from tests.harness import EOS, allowed, feed, start

pytestmark = pytest.mark.engines

NAMES = ["root", "one", "two"]
TEXTS = ['"a"', '"b"', '"c"', '"ab"', '"d"+', '"e"?']


def random_grammar(rng):
    def option():
        name, text = rng.choice(NAMES), rng.choice(TEXTS)
        tails = [
            name,
            f"{name}?",
            f"({text} {name})?",
            f"({name} | {text})",
            f"{name}*",
            f"{name} {text}",
            text,
        ]
        return " ".join([*rng.sample(TEXTS, rng.randint(0, 2)), rng.choice(tails)])

    return "\n".join(f"{name} ::= {option()} | {option()} | {rng.choice(TEXTS)}" for name in NAMES)


@pytest.mark.parametrize("seed", range(30))
def test_rows_are_those_of_the_recursion(managers, seed):
    rng, ours, theirs = random.Random(seed), managers["guidance"], managers["xgrammar"]
    constraint = Constraint(grammar=random_grammar(rng))
    request, twin = start(ours, constraint), start(theirs, constraint)
    assert request.error is None
    for _ in range(6):
        tokens = allowed(ours, request)
        assert tokens == allowed(theirs, twin), (constraint.source, ours.text(request).answer)
        token = rng.choice(sorted(tokens - {EOS}) or [EOS])
        assert feed(ours, request, [token])
        assert feed(theirs, twin, [token])


@pytest.mark.parametrize(
    ("grammar", "is_replaced"),
    [
        ('root ::= "a" ("," root)?', True),
        ('root ::= "a" root | "b"', True),
        ('root ::= "a" more\nmore ::= "," root | ""', True),
        ('root ::= "(" root ")" | "a"', False),
        ('root ::= root "a" | "b"', False),
    ],
)
def test_only_right_recursion_is_replaced(grammar, is_replaced):
    root = settled(GbnfReader(grammar, Limits()).named_rules()["root"], "grammar", Limits())
    assert bool(loops_for_tail_calls(root)) == is_replaced
