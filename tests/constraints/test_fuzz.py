"""Whatever a client sends, its request works or fails with a short, ordinary error.

Set FUZZ_CASES for a longer run.
"""

import os
import random

import numpy as np
import pytest

from structured_output import Status, StructuredOutputError
from tests.constraints.malformed import KINDS
from tests.harness import EOS, feed, rows, start

CASES = int(os.environ.get("FUZZ_CASES", 60))


def exercise(manager, constraint, rng):
    """Decodes a few tokens that the masks allow, and returns the request."""
    request = start(manager, constraint, max_tokens=40, finish_within_budget=rng.random() < 0.2)
    for _ in range(6):
        manager.forced_tokens(request)
        flags = np.unpackbits(rows(manager, request)[0].view(np.uint8), bitorder="little")
        if manager.status(request) is not Status.READY:
            break
        token = EOS if flags[EOS] and rng.random() < 0.3 else int(rng.choice(np.flatnonzero(flags)))
        if not feed(manager, request, [token]):
            assert "refuses token" not in str(request.error), constraint.source
    return request


@pytest.mark.engines
@pytest.mark.parametrize("kind", KINDS)
def test_any_constraint_works_or_fails_cleanly(manager, backend, kind, capfd):
    failures, count = 0, CASES if backend == "auto" else CASES // 3
    for seed in range(count):
        rng = random.Random(f"{kind} {backend} {seed}")
        constraint = KINDS[kind](rng)
        error = exercise(manager, constraint, rng).error
        if error is not None:
            failures += 1
            assert isinstance(error, StructuredOutputError)
            assert "internal error" not in str(error), constraint.source
            assert len(str(error).encode()) < 600, constraint.source
    assert 0 < failures < count
    assert capfd.readouterr().err == ""
