"""The compile pool and its cache, with compiles that the test holds up and lets go."""

import threading
from collections import Counter

import pytest

from structured_output import Constraint, StructuredOutputError
from structured_output.compiling import threads
from structured_output.compiling.compiler import Compiler
from structured_output.stats import Stats
from tests.compiling.slow_grammars import until


class Pool:
    """Every build ends in a refusal; the first word of its regex says what it does before that."""

    def __init__(self, max_bytes=1 << 20, seconds=600):
        self.stats, self.go, self.builds, self.running = Stats(), threading.Event(), Counter(), set()
        self.most_running = 0
        self.compiler = Compiler(self._build, 1, max_bytes, seconds, self.stats)

    def submit(self, name):
        return self.compiler.compile(Constraint(regex=name), self)

    def on_start(self, job):
        """The pool is its own waiter, and polls."""

    on_end = on_start

    def outcome(self, name):
        job = self.submit(name)
        until(lambda: self.compiler.poll(job))
        return str(job.error)

    def _build(self, constraint, run):
        name = constraint.source
        self.builds[name] += 1
        self.running.add(name)
        self.most_running = max(self.most_running, len(self.running - {"quick"}))
        try:
            if name.startswith(("native", "busy", "middling")):
                run.step_aside(can_restart=not name.startswith("native"))
            if name.startswith(("native", "stuck")):
                self.go.wait()
            while name.startswith("busy") and not self.go.wait(0.005):
                run.check()
        finally:
            self.running.discard(name)
        raise KeyboardInterrupt if name == "panic" else StructuredOutputError("built")


@pytest.fixture
def make_pool():
    pools = []
    yield lambda **options: pools.append(Pool(**options)) or pools[-1]
    for pool in pools:
        pool.go.set()
        pool.compiler.close()


def test_failures_are_cached_and_the_least_recent_is_dropped(make_pool):
    pool = make_pool(max_bytes=10_000)
    for name in "abacab":
        assert pool.outcome(name) == "built"
        assert pool.stats.cache_bytes <= 10_000
    assert pool.builds == {"a": 1, "b": 2, "c": 1}


def test_an_internal_error_is_logged_and_not_cached(make_pool, caplog):
    pool = make_pool()
    assert [pool.outcome("panic") for _ in range(2)] == [
        "internal error while compiling: KeyboardInterrupt"
    ] * 2
    assert pool.builds["panic"] == len(caplog.records) == 2


@pytest.mark.parametrize("name", ["busy", "native"])
def test_a_timeout_is_not_cached(make_pool, name):
    pool = make_pool(seconds=0.1)
    assert "compile_seconds=0.1" in pool.outcome(name)
    assert (pool.stats.compile_timeouts, pool.stats.cache_entries) == (1, 0)
    pool.go.set()
    until(lambda: pool.outcome(name) == "built")


def test_a_job_that_is_left_before_it_starts_never_runs(make_pool):
    pool = make_pool()
    pool.submit("stuck")
    until(lambda: pool.running)
    pool.compiler.leave(pool.submit("left"), pool)
    pool.go.set()
    assert pool.outcome("a") == pool.outcome("b") == "built"
    assert "left" not in pool.builds


@pytest.mark.parametrize(("kind", "count"), [("busy", 24), ("busy", 80), ("native", 24)])
def test_slow_jobs_hold_up_no_quick_one_and_all_end(make_pool, kind, count):
    pool = make_pool()
    jobs = [pool.submit(f"{kind} {i}") for i in range(count)]
    until(lambda: len(pool.builds) == count)
    until(lambda: kind == "native" or len(pool.running) == threads._MAX_RESTARTABLE)
    assert pool.outcome("quick") == pool.outcome("middling") == "built"
    assert not any(map(pool.compiler.poll, jobs))
    pool.go.set()
    until(lambda: all(map(pool.compiler.poll, jobs)))
    assert {str(job.error) for job in jobs} == {"built"}


def test_a_new_job_does_not_wait_for_all_of_a_burst(make_pool):
    pool = make_pool()
    pool.submit("stuck")
    until(lambda: pool.running)
    jobs = [pool.submit(f"burst {i}") for i in range(20)] + [pool.submit("new")]
    pool.go.set()
    until(lambda: all(map(pool.compiler.poll, jobs)))
    assert list(pool.builds).index("new") <= 2


def test_abandoned_native_work_is_bounded(make_pool):
    pool = make_pool()
    bound = threads._MAX_ASIDE + 1
    jobs = [pool.submit(f"native {i}") for i in range(100)]
    until(lambda: len(pool.running) >= bound)
    for job in jobs:
        pool.compiler.leave(job, pool)
    pool.go.set()
    assert pool.outcome("quick") == "built"
    assert pool.most_running == bound
    assert len(pool.builds) == bound + 1


def test_a_job_outlives_a_refusal_to_start_a_thread(make_pool, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    pool = make_pool()
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        job = pool.submit("first")
    assert threading.stack_size() == 0
    assert pool.outcome("second") == "built"
    until(lambda: str(job.error) == "built")
