"""llguidance's lexer grows as counted text is written, and `cache_bytes` must see that."""

import pytest

from structured_output import Constraint, StructuredOutputManager
from tests.harness import allowed, feed, start

COUNTED = [
    lambda count: Constraint(json={"type": "string", "maxLength": count}),
    lambda count: Constraint(json={"type": "string", "minLength": count}),
    lambda count: Constraint(json={"type": "string", "pattern": "^w", "maxLength": count}),
    lambda count: Constraint(regex=f".{{0,{count}}}"),
    lambda count: Constraint(grammar=f"%llguidance {{}}\nstart: /.{{0,{count}}}/"),
]
# Measured: a token of counted text leaves 14 to 38 kB behind.
LEAST_GROWTH = 100 * 14_000


def write(manager, constraint):
    request = start(manager, constraint)
    assert feed(manager, request, '"w' + " word" * 100)
    assert allowed(manager, request)


@pytest.mark.parametrize("counted", COUNTED)
def test_a_grammar_that_has_grown_takes_the_room_of_others(gpt2, counted):
    with StructuredOutputManager(gpt2, backend="guidance", cache_bytes=3 * LEAST_GROWTH) as manager:
        for count in range(2_000, 2_006):
            write(manager, counted(count))
        assert LEAST_GROWTH <= manager.stats().cache_bytes <= 3 * LEAST_GROWTH
        assert manager.stats().cache_entries <= 3


def test_a_grammar_that_counts_little_stays_small(gpt2):
    with StructuredOutputManager(gpt2, backend="guidance") as manager:
        for _ in range(20):
            write(manager, Constraint(json={}))
        assert manager.stats().cache_bytes < 500_000
