"""What a request keeps for each token is no work for the garbage collector, and is still freed."""

import gc
import sys

import pytest

import reasoners
from structured_output import Constraint, StructuredOutputManager
from tests.harness import allowed, feed, start

TOKENS = 2_000


@pytest.mark.parametrize("way", ["solo", "shared", "reasoning"])
def test_a_long_output_gives_the_collector_nothing_to_walk(gpt2, way):
    reasoner = reasoners.get("deepseek_r1") if way == "reasoning" else None
    constraint, word = Constraint(json={"type": "string"}), gpt2.encode(" word")
    with StructuredOutputManager(gpt2, reasoner_cls=reasoner) as manager:
        if way == "shared":
            start(manager, constraint)
        request = start(manager, constraint)
        assert feed(manager, request, "<think>" if reasoner else '"')
        assert allowed(manager, request)
        gc.collect()
        walked = len(gc.get_objects())
        for _ in range(TOKENS):
            manager.masks([request])
            assert feed(manager, request, word)
        gc.collect()
        assert len(gc.get_objects()) < walked + TOKENS // 10
        blocks = sys.getallocatedblocks()
        del request
        gc.collect()
        assert sys.getallocatedblocks() < blocks - TOKENS


def test_dropping_a_very_long_output_does_not_overflow_the_stack(gpt2):
    with StructuredOutputManager(gpt2) as manager:
        request = start(manager, allowed_token_ids=[5])
        assert feed(manager, request, [5] * 500_000)
        blocks = sys.getallocatedblocks()
        del request
        gc.collect()
        assert sys.getallocatedblocks() < blocks - 500_000
