"""Recursive GBNF that a greedy lexer could misread."""

import random
from itertools import product

import pytest

from benchmarks.grammars import CASES
from structured_output import Constraint
from tests.harness import EOS, accepts, start

pytestmark = pytest.mark.engines

ATOMS = ['"a"', '"ab"', "[ab]+", '"b"*', '"b"?', '"c"+', "item", "item?"]


def expression(rng, depth):
    if depth == 0:
        return rng.choice(ATOMS)
    left, right = expression(rng, depth - 1), expression(rng, rng.randrange(depth))
    count = rng.choice(["*", "+", "{2,}", "{1,2}"])
    return rng.choice([f"{left} {right}", f"({left} | {right})", f"({left}){count}"])


def test_loops_of_runs_keep_their_texts(managers):
    letters = managers["auto"].tokenizer.convert_tokens_to_ids(list("abc"))
    outputs = [[*tokens, EOS] for size in range(5) for tokens in product(letters, repeat=size)]
    for seed in range(20):
        rng = random.Random(seed)
        rounds = f"({expression(rng, 2)}){rng.choice(['*', '+', '{2,}'])}"
        constraint = Constraint(grammar=f'root ::= {rounds}\nitem ::= "c" root "c" | "a"+ | "b" item')
        ours, theirs = (
            [manager.validate_tokens(request, tokens) for tokens in outputs]
            for manager in (managers["guidance"], managers["xgrammar"])
            for request in [start(manager, constraint)]
        )
        assert ours == theirs, constraint.source


@pytest.mark.parametrize("name", ["S-expressions", "C subset"])
def test_a_real_grammar_is_read(managers, name):
    grammar, text = CASES[name]
    assert accepts(managers["guidance"], Constraint(grammar=grammar), text)
