"""Whatever a model takes from its rows, under a reasoner and a budget, its request finishes."""

import random

import pytest

from structured_output import Constraint, Status
from tests.step.reasoning.bench import JSON, boundary
from tests.step.reasoning.families import FAMILIES

CONSTRAINTS = [
    JSON,
    Constraint(regex="(<[a-z]>|Here is one)+", max_whitespace=2),
    Constraint(grammar='root ::= "<tool_call>" [a-z ]{30} | "no"'),
    Constraint(choice=["Here", "Here is one", ":"]),
]


def walk(bench, family, rng):
    """It favours the tokens of markers, and those that begin like them."""
    budgets = {"max_tokens": rng.randint(25, 45), "thinking_budget": rng.choice([None, None, 0, 5])}
    prompt = family.prompt() + rng.choice(["", family.start, family.start, family.off])
    request = bench.start(family.name, prompt, rng.choice(CONSTRAINTS), finish_within_budget=True, **budgets)
    starting_with, wanted = bench.manager.model_vocabulary.spellings.starting_with, []
    while bench.status(request) is Status.READY:
        wanted = wanted or bench.ids(
            rng.choice([family.start, family.end, family.implicit_end or "\n", " so"])
        )
        token = wanted.pop(0)
        if rng.random() < (0.1 if wanted else 0.6):
            token = rng.choice(starting_with(bench.manager.model_vocabulary.tokens[token]) or [token])
        if token == bench.eos or not bench.manager.validate_tokens(request, [token]):
            # A stop token in the reasoning is the model's own way to give no answer.
            allowed = bench.allowed(request)
            token = rng.choice(sorted(allowed if boundary(request)[0] else allowed - {bench.eos} or allowed))
        bench.feed(request, token)
    return request


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_every_walk_finishes(bench, family):
    rng = random.Random(0)
    for _ in range(8):
        request = walk(bench, family, rng)
        text = bench.tokenizer.convert_ids_to_tokens(request.output_token_ids)
        assert request.error is None, (request.constraint, request.max_tokens, text)
        assert len(request.output_token_ids) <= request.max_tokens
