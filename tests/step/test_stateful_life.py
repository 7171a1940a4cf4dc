"""With reasoning and budgets, rollbacks, early ends, forks and moves leave a request as a fresh replay is."""

import os
import pickle
import random
from copy import deepcopy
from itertools import count

import numpy as np
import pytest
from hypothesis import Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import reasoners
from structured_output import Constraint, Status, StructuredOutputManager
from tests.harness import EOS, PERSON, feed, ids_in, rows, start

RUNS = int(os.environ.get("STATEFUL_RUNS", 30))
CONSTRAINTS = [
    Constraint(json=PERSON, max_whitespace=1),
    Constraint(json={"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True}, max_whitespace=0),
    Constraint(regex="[abé]{1,4}(-7)?"),
    Constraint(choice=["yes", "yet", "<b"]),
    None,
]
PIECES = [
    "<think>",
    "</think>",
    "</",
    "think",
    ">",
    "\n",
    "hm",
    '{"',
    "name",
    '":',
    '"',
    "}",
    "[",
    "1",
    "]",
    "é",
]
seeds = st.integers(0, 2**32).map(random.Random)


class Life(RuleBasedStateMachine):
    def __init__(self, managers, fresh):
        super().__init__()
        self.managers, self.fresh, self.names = managers, fresh, count()
        self.pieces = [fresh.tokenizer.encode(piece) for piece in PIECES]

    @initialize(rng=seeds)
    def begin(self, rng):
        self.manager, self.constraint = self.managers[0], rng.choice(CONSTRAINTS)
        self.options = {"prompt": self.fresh.tokenizer.encode(rng.choice(["<think>", "Hi", "</think>"]))}
        if rng.random() < 0.4:
            self.options |= {"max_tokens": rng.randint(12, 24), "finish_within_budget": True}
        if rng.random() < 0.3 or self.constraint is None:
            self.options["thinking_budget"] = rng.randint(0, 4)
        self.request = start(self.manager, self.constraint, **self.options)
        self.finished_at, self.text = None, ("", "")

    def replayed(self, tokens):
        """One token at a time, on a manager that never rolls back."""
        request = start(self.fresh, self.constraint, **self.options)
        for length, token in enumerate([*tokens, None]):
            if length == self.finished_at:
                self.fresh.finish(request)
            if token is not None:
                feed(self.fresh, request, [token])
        return request

    def proposal(self, rng):
        allowed = ids_in(rows(self.manager, self.request)[0])
        pieces = [piece for piece in self.pieces if piece[0] in allowed or rng.random() < 0.02]
        short = sorted(token for token in allowed if token < 256 or token == EOS) or sorted(allowed)
        return rng.choice(pieces) if pieces and rng.random() < 0.6 else [rng.choice(short)]

    @rule(rng=seeds)
    def advance(self, rng):
        for _ in range(rng.randint(1, 4)):
            feed(self.manager, self.request, self.proposal(rng))
            if self.manager.status(self.request) is Status.READY:
                before, self.text = self.text, self.manager.text(self.request)
                assert all(map(str.startswith, self.text, before))

    @rule(rng=seeds)
    def draft(self, rng):
        draft, output = self.proposal(rng) + rng.choice(self.pieces), self.request.output_token_ids
        valid = self.manager.validate_tokens(self.request, draft)
        last = self.manager.masks([self.request], {"r": draft}, last_only=True).bitmask
        assert np.array_equal(last, rows(self.manager, self.request, draft)[-1:])
        assert np.array_equal(last, rows(self.fresh, self.replayed(output + valid)))

    @rule(rng=seeds)
    def rollback(self, rng):
        output = self.request.output_token_ids
        kept = max(len(output) - rng.choice([1, 1, 2, 3, 30]), 0)
        self.manager.rollback(self.request, len(output) - kept)
        assert self.request.output_token_ids == output[:kept]
        self.text = "", ""
        if self.finished_at is not None and self.finished_at > kept:
            self.finished_at = None

    @rule()
    def finish(self):
        output = self.request.output_token_ids
        if self.manager.status(self.request) is Status.READY:
            stopped = self.replayed([*output, EOS])
            is_complete = self.constraint is None or self.fresh.status(stopped) is Status.FINISHED
            assert self.manager.finish(self.request) == is_complete
            if self.manager.status(self.request) is not Status.READY:
                self.finished_at = len(output)

    @rule(by_pickle=st.booleans())
    def move(self, by_pickle):
        self.request = pickle.loads(pickle.dumps(self.request)) if by_pickle else deepcopy(self.request)
        self.manager = self.managers[self.manager is self.managers[0]]
        self.manager.grammar_init(self.request)
        self.manager.wait(self.request)

    @rule()
    def fork(self):
        parent, self.request = self.request, self.manager.fork(self.request, "r")
        feed(self.manager, parent, [EOS])

    @invariant()
    def is_as_a_fresh_replay(self):
        request, fresh = self.request, self.replayed(self.request.output_token_ids)
        note(
            f"{self.constraint} {self.options} {request.output_token_ids} {self.finished_at} {request.error}"
        )
        assert np.array_equal(rows(self.manager, request), rows(self.fresh, fresh))
        assert self.manager.status(request) is self.fresh.status(fresh)
        assert (request.steered, str(request.error)) == (fresh.steered, str(fresh.error))
        if request.error is None:
            assert self.manager.text(request) == self.fresh.text(fresh)
            ours, theirs = request.structured_output_request, fresh.structured_output_request
            assert ours.reasoning_end_token_index == theirs.reasoning_end_token_index


@pytest.fixture(scope="module")
def three(gpt2, backend):
    options = {"backend": backend, "reasoner_cls": reasoners.markers()}
    built = [
        StructuredOutputManager(gpt2, shared_mask_bytes=room, **options) for room in (1 << 26, 1 << 24, 0)
    ]
    yield built
    for each in built:
        each.close()


@pytest.mark.engines
def test_any_life_agrees_with_a_fresh_replay(three):
    limits = settings(phases=[Phase.generate], max_examples=RUNS, stateful_step_count=15)
    run_state_machine_as_test(lambda: Life(three[:2], three[2]), settings=limits)
