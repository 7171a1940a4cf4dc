import pytest

from structured_output import Constraint, StructuredOutputManager
from tests.harness import EOS, feed, rows, start

ONE, TWO, Z = 16, 17, 89


@pytest.fixture(scope="module")
def used(gpt2):
    """A manager that has seen each outcome, and a snapshot from before that."""
    with StructuredOutputManager(gpt2) as built:
        before = built.stats()
        finished, refused, released = (start(built, Constraint(regex="12")) for _ in range(3))
        for request in (finished, refused, released):
            rows(built, request, [ONE])
        built.validate_tokens(finished, [ONE, Z, Z])
        feed(built, finished, [ONE, TWO, EOS])
        feed(built, refused, [Z])
        others = [start(built, Constraint(regex="(")), start(built, {"uniqueItems": True})]
        for request in (finished, refused, released, *others) * 2:
            built.release(request)
        yield built, before


def test_each_request_is_counted_once_by_its_first_outcome(used):
    stats = used[0].stats()
    assert stats.requests == {
        ("native", "finished"): 1,
        ("native", "failed"): 1,
        ("native", "released"): 2,
        ("none", "failed"): 1,
    }
    assert (stats.requests_started, stats.requests_released, stats.requests_unenforced) == (5, 2, 1)


def test_work_and_caches(used):
    stats = used[0].stats()
    assert (stats.compiles, stats.cache_entries, stats.cache_hit_rate) == (3, 3, 2 / 5)
    assert (stats.steps, stats.rows, stats.draft_tokens, stats.draft_tokens_refused) == (3, 6, 3, 2)
    assert stats.shared_mask_hit_rate == (6 - stats.engine_rows) / 6 > 0
    assert min(stats.compile_seconds, stats.step_seconds, stats.cache_bytes, stats.shared_mask_bytes) > 0


def test_a_snapshot_does_not_move(used):
    before = used[1]
    assert (before.requests, before.steps, before.cache_hit_rate, before.shared_mask_hit_rate) == (
        {},
        0,
        0,
        0,
    )


def test_prometheus_shows_the_same(used):
    client = pytest.importorskip("prometheus_client")
    from structured_output.integrations.prometheus import StatsCollector

    registry, stats = client.CollectorRegistry(), used[0].stats()
    registry.register(StatsCollector(used[0], prefix="so"))
    for (backend, outcome), count in stats.requests.items():
        assert (
            registry.get_sample_value("so_requests_total", {"backend": backend, "outcome": outcome}) == count
        )
    text = client.generate_latest(registry).decode()
    for name in (
        name for name in dir(stats) if name[0] != "_" and name not in ("requests", "requests_released")
    ):
        is_gauge = name.endswith(("_rate", "_bytes", "_entries"))
        exposed = f"so_{name}" if is_gauge else f"so_{name}_total"
        assert registry.get_sample_value(exposed) == getattr(stats, name)
        assert f"# TYPE {exposed} {'gauge' if is_gauge else 'counter'}" in text
