"""Any sequence of calls agrees with a fresh replay of each request's tokens.

Set STATEFUL_RUNS for a longer run.
"""

import os
import random
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from structured_output import Constraint, DraftTree, Request, Status, StructuredOutputManager
from tests.harness import EOS, PERSON, feed, fresh_row, ids_in

RUNS = int(os.environ.get("STATEFUL_RUNS", 12))
CALL = {"begin": "<f>", "schema": {"type": "boolean"}, "end": "</f>"}
GOOD = [
    lambda n: Constraint(json=PERSON | {"title": str(n)}),
    lambda n: Constraint(
        json={"type": "array", "items": {"enum": [1, "é", [n]]}, "maxItems": 3}, max_whitespace=1
    ),
    lambda n: Constraint(json={"type": "object", "title": str(n)}),
    lambda n: Constraint(regex=f"[ab]{{1,4}}(-{n})?"),
    lambda n: Constraint(choice=["yes", "yet", f"no {n}"]),
    lambda n: Constraint(grammar=f'root ::= "(" root* ")" | "{n}"'),
    lambda n: Constraint(grammar=f'start: "[" start? "]" | "{n}"'),
    lambda n: Constraint(structural_tag={"structures": [CALL], "triggers": ["<f"]}),
]
BAD = [lambda n: Constraint(regex=f"({n}"), lambda n: Constraint(json={"type": n})]
SHORT_TOKENS = frozenset([*range(256), EOS])
_salts = count()
seeds = st.integers(0, 2**32).map(random.Random)


@dataclass
class Model:
    """What a request should be, kept without the manager's help."""

    request: Request
    has_failed: bool
    tokens: list = field(default_factory=list)

    def allowed(self, extra=()):
        if self.has_failed:
            return {EOS}
        ids = ids_in(fresh_row(self.request, [*self.tokens, *extra]))
        return ids & (self.request.allowed_token_ids or ids)

    def valid_prefix(self, tokens):
        refused = (i for i, token in enumerate(tokens) if token not in self.allowed(tokens[:i]))
        return tokens[: next(refused, None)]

    def proposal(self, rng, start=(), most=3):
        """Tokens after `start`, most of them allowed."""
        tokens = list(start)
        for _ in range(rng.randint(1, most)):
            ids = self.allowed(self.valid_prefix(tokens))
            wild = rng.random() < 0.1
            tokens.append(rng.choice([-1, 60_000, EOS, 64, 1] if wild else sorted(ids & SHORT_TOKENS or ids)))
        return tokens[len(start) :]


class Scheduler(RuleBasedStateMachine):
    def __init__(self, manager):
        super().__init__()
        self.manager, self.live, self.names, self.salt = manager, [], count(), next(_salts)
        self.returned = []

    @rule(rng=seeds, copies=st.integers(1, 3))
    def start(self, rng, copies):
        make = rng.choice(GOOD + BAD)
        for _ in range(copies):
            allowed = SHORT_TOKENS if rng.random() < 0.2 else None
            request = Request(str(next(self.names)), [0], make(self.salt), allowed_token_ids=allowed)
            self.manager.grammar_init(request)
            if rng.random() < 0.1:
                self.manager.release(request)
            else:
                self.manager.wait(request)
                self.live = [*self.live[-4:], Model(request, make in BAD)]

    @precondition(lambda self: self.live)
    @rule(rng=seeds)
    def masks(self, rng):
        batch = rng.sample(self.live, rng.randint(1, len(self.live)))
        drafts, expected = {}, []
        for model in batch:
            is_tree, paths, parents = rng.random() < 0.3, [[]], []
            for node in range(rng.randrange(4)):
                parents.append(rng.randint(-1, node - 1) if is_tree else node - 1)
                paths.append(paths[parents[-1] + 1] + model.proposal(rng, paths[parents[-1] + 1], 1))
            tokens = [path[-1] for path in paths[1:]]
            drafts[model.request.request_id] = DraftTree(tokens, parents) if is_tree else tokens
            expected += [model.allowed(model.valid_prefix(path)) for path in paths]
        requests = [model.request for model in batch]
        masks = (
            self.manager.start_masks(requests, drafts).result()
            if rng.random() < 0.2
            else self.manager.masks(requests, drafts)
        )
        assert list(map(ids_in, masks.bitmask)) == expected
        assert list(masks.failed) == [model.request.request_id for model in batch if model.has_failed]
        self.returned = [*self.returned[-2:], (masks.bitmask, masks.bitmask.copy())]

    @precondition(lambda self: self.live)
    @rule(rng=seeds)
    def validate(self, rng):
        model = rng.choice(self.live)
        draft = model.proposal(rng)
        assert self.manager.validate_tokens(model.request, draft) == model.valid_prefix(draft)

    @precondition(lambda self: self.live)
    @rule(rng=seeds, directly=st.booleans())
    def advance(self, rng, directly):
        for model in rng.sample(self.live, rng.randint(1, len(self.live))):
            tokens = model.proposal(rng)
            path = model.tokens + tokens
            counted = path[len(model.tokens) : path.index(EOS) + 1] if EOS in path else tokens
            is_valid = not model.has_failed and model.valid_prefix(counted) == counted
            if directly:
                grammar = model.request.structured_output_request.grammar
                assert grammar.accept_tokens(model.request.request_id, tokens) == is_valid
            else:
                assert feed(self.manager, model.request, tokens) == is_valid
                model.has_failed = not is_valid
            model.tokens += counted * is_valid

    @precondition(lambda self: self.live)
    @rule(rng=seeds)
    def rollback(self, rng):
        model = rng.choice(self.live)
        if not model.has_failed:
            kept = rng.randint(0, len(model.tokens))
            model.request.structured_output_request.grammar.rollback(len(model.tokens) - kept)
            del model.tokens[kept:]

    @precondition(lambda self: self.live)
    @rule(rng=seeds)
    def fork(self, rng):
        model = rng.choice(self.live)
        twin = self.manager.fork(model.request, str(next(self.names)))
        self.live.append(replace(model, request=twin, tokens=model.tokens[:]))

    @precondition(lambda self: self.live)
    @rule(rng=seeds)
    def forced_tokens(self, rng):
        model = rng.choice(self.live)
        forced = self.manager.forced_tokens(model.request)
        assert model.valid_prefix(forced) == forced and EOS not in forced

    @precondition(lambda self: len(self.live) > 2)
    @rule(rng=seeds)
    def release(self, rng):
        self.manager.release(self.live.pop(rng.randrange(len(self.live))).request)

    @invariant()
    def statuses_agree(self):
        for model in self.live:
            ended = Status.FINISHED if EOS in model.tokens else Status.READY
            assert self.manager.status(model.request) is (Status.FAILED if model.has_failed else ended)
            assert (model.request.error is not None) == model.has_failed

    @invariant()
    def returned_arrays_stay_as_they_were(self):
        assert all(np.array_equal(*pair) for pair in self.returned)


@pytest.mark.engines
@pytest.mark.parametrize("room", [256 << 20, 250_000], ids=["roomy", "cramped"])
def test_any_sequence_of_calls_agrees_with_a_fresh_replay(gpt2, backend, room):
    with StructuredOutputManager(gpt2, backend=backend, cache_bytes=room, shared_mask_bytes=room) as built:
        limits = settings(phases=[Phase.generate], max_examples=RUNS, stateful_step_count=40)
        run_state_machine_as_test(lambda: Scheduler(built), settings=limits)
        stats = built.stats()
        assert stats.steps and max(stats.cache_bytes, stats.shared_mask_bytes) <= room
