"""Random walks through the step and the drafter, on a small vocabulary, so that the sanitizers see them."""

from random import Random

import numpy as np
import pytest

import reasoners
from structured_output import Constraint, DraftTree, Request, Status, StructuredOutputManager, Vocabulary
from tests.random_schemas import random_schema, realistic_schema

WORDS = ['{"', '":', '",', ' "', "ab", "\n  ", "12", "true", "é", "<think>", "</think>", "<end>"]
TOKENS = [bytes([byte]) for byte in range(256)] + [word.encode() for word in WORDS]
EOS = len(TOKENS) - 1
THINK = EOS - 2
GRAMMARS = [
    'root ::= "(" root* ")" | "ab" | <[65]> !<[66]>',
    'root ::= [a-c]* "</" [0-9]{2,4} ">" root?',
    'root ::= "a" root "a" | "b" root "b" | ""',
]


@pytest.fixture(scope="module")
def pair():
    """The second starts a new cache at every step."""
    options = {"synchronous": True, "reasoner_cls": reasoners.markers("<think>", "</think>")}
    vocabulary = Vocabulary(TOKENS, eos_token_ids=[EOS])
    with (
        StructuredOutputManager(vocabulary, **options) as usual,
        StructuredOutputManager(vocabulary, shared_mask_bytes=0, **options) as forgetful,
    ):
        yield usual, forgetful


def random_constraint(rng):
    schema = rng.choice([random_schema, realistic_schema])(rng)
    as_json = Constraint(json=schema, key_order=rng.choice(["required", "any"]))
    return rng.choice([as_json, as_json, Constraint(grammar=rng.choice(GRAMMARS)), None])


def allowed_in(row):
    return np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")[: len(TOKENS)]).tolist()


@pytest.mark.parametrize("seed", range(40))
def test_drafts_and_rows_agree_on_a_random_walk(pair, seed):
    rng, (manager, forgetful) = Random(seed), pair
    prompt = [*b'Is "ab" 12, or {"a": 4}? \xff', *[THINK][: rng.randrange(2)]]
    constraint = random_constraint(rng)
    options = rng.choice([{}, {"max_tokens": 60, "finish_within_budget": True}, {"thinking_budget": 3}])
    request = Request("a", prompt, constraint, **options)
    manager.grammar_init(request)
    for _ in range(30):
        if manager.status(request) is not Status.READY:
            break
        twin = Request("a", prompt, constraint, **options)
        forgetful.grammar_init(twin)
        twin.append_output_token_ids(request.output_token_ids)
        forgetful.advance(twin)
        drafts = manager.propose([request], 6, least_chance=0)
        assert (
            forgetful.propose([twin], 6, least_chance=0) == drafts == manager.validate_all([request], drafts)
        )

        draft = drafts["a"]
        rows = np.empty((len(draft) + 1, (len(TOKENS) + 31) // 32), dtype=np.int32)
        if not manager.fill(request, rows, 0, DraftTree(draft, range(-1, len(draft) - 1))):
            break
        assert all(token in allowed_in(row) for token, row in zip(draft, rows, strict=False))
        assert np.array_equal(forgetful.masks([twin], drafts).fill(rows.copy(), {"a": 0}), rows)

        kept = rng.randint(0, len(draft))
        choices = allowed_in(rows[kept])
        words = [token for token in choices if 32 <= token < 127 or 256 <= token < EOS]
        request.append_output_token_ids([*draft[:kept], rng.choice(words or choices)])
        assert manager.advance(request)
        if rng.random() < 0.2:
            manager.rollback(request, rng.randint(1, len(request.output_token_ids)))
        if rng.random() < 0.1:
            request = manager.fork(request, "a")
