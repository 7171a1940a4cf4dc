"""Compiles each constraint once, in the background, and keeps a bounded cache of the outcomes."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Hashable
from functools import partial
from threading import RLock
from typing import Protocol
from weakref import WeakSet

from cachetools import LRUCache

from structured_output.checkpoints import at_checkpoints
from structured_output.compiling.channel import WorkerError
from structured_output.compiling.program import Program
from structured_output.compiling.threads import Pool, Run, StoppedError
from structured_output.compiling.workers import NoWorkerError
from structured_output.constraint import Constraint
from structured_output.errors import StructuredOutputError
from structured_output.stats import Stats

logger = logging.getLogger(__name__)

_ENTRY_BYTES = 4_000


class Waiter(Protocol):
    def on_start(self, job: Job) -> None: ...

    def on_end(self, job: Job) -> None: ...


_NOBODY: WeakSet[Waiter] = WeakSet()
"""For jobs that have ended, so that a cached one gives the garbage collector little to walk."""


class Job:
    """One compile, shared by the requests that wait for it. It goes on while one of them is left."""

    __slots__ = ("constraint", "deadline", "error", "is_done", "program", "waiters")

    def __init__(self, constraint: Constraint | None, deadline: float) -> None:
        self.constraint, self.deadline = constraint, deadline
        """No constraint if the job prepares one request."""
        self.waiters: WeakSet[Waiter] = WeakSet()
        self.is_done = False
        self.program: Program | None = None
        self.error: StructuredOutputError | None = None

    @property
    def key(self) -> Hashable:
        return self.constraint or self

    @property
    def size(self) -> int:
        source = len(self.constraint.source) if self.constraint else 0
        return _ENTRY_BYTES + source + (self.program.size if self.program else 0)


class Compiler:
    def __init__(
        self,
        build: Callable[[Constraint, Run], Program],
        threads: int,
        max_bytes: int,
        seconds: float,
        stats: Stats,
    ) -> None:
        self._build, self._seconds, self._stats = build, seconds, stats
        self._pool = Pool(threads)
        self._running: dict[Hashable, Job] = {}
        self._cache: LRUCache[Hashable, Job] = LRUCache(max_bytes, getsizeof=lambda job: job.size)
        self._lock = RLock()

    def compile(self, constraint: Constraint, waiter: Waiter) -> Job:
        with self._lock:
            if self._pool.closed:
                raise StructuredOutputError("the manager is closed")
            job = self._cache.get(constraint)
            if job is None and (running := self._running.get(constraint)) and not self.poll(running):
                job = running
            if job is None:
                self._stats.cache_misses += 1
                job = Job(constraint, time.monotonic() + self._seconds)
                self._start(job, partial(self._build, constraint))
            else:
                self._stats.cache_hits += 1
            self._join(job, waiter)
            return job

    def run(self, work: Callable[[], None], waiter: Waiter) -> None:
        """Does `work` on a compile thread. It may be stopped at a checkpoint, and started again."""
        with self._lock:
            job = Job(None, time.monotonic() + self._seconds)
            self._start(job, partial(_beside_the_queue, work))
            self._join(job, waiter)

    def poll(self, job: Job) -> bool:
        """Whether the job has an outcome. Never waits for one."""
        if not job.is_done and time.monotonic() > job.deadline:
            problem = f"compiling took longer than the limit compile_seconds={self._seconds:g}"
            if self._end(job, None, StructuredOutputError(problem, kind="limit")):
                self._stats.compile_timeouts += 1
        return job.is_done

    def leave(self, job: Job, waiter: Waiter) -> None:
        with self._lock:
            job.waiters.discard(waiter)
            self._is_wanted(job)

    def close(self) -> None:
        self._pool.close()
        with self._lock:
            while self._running:
                job = next(iter(self._running.values()))
                self._end(job, None, StructuredOutputError("the manager was closed"))
            self._cache.clear()
            self._count_cache()

    def _start(self, job: Job, work: Callable[[Run], Program | None]) -> None:
        self._running[job.key] = job
        self._pool.submit(partial(self._run, job, work), partial(self._is_wanted, job))

    def _join(self, job: Job, waiter: Waiter) -> None:
        waiter.on_start(job)
        if job.is_done:
            waiter.on_end(job)
        else:
            job.waiters.add(waiter)

    def _is_wanted(self, job: Job) -> bool:
        with self._lock:
            if not job.waiters:
                self._end(job, None, StructuredOutputError("the compile was cancelled"))
            return not self.poll(job)

    def _run(self, job: Job, work: Callable[[Run], Program | None], run: Run) -> None:
        if not self._is_wanted(job):
            return
        started = time.perf_counter()
        program, error, is_lasting = None, None, True
        try:
            program = work(run)
        except StoppedError:
            return
        except StructuredOutputError as refusal:
            # A new error, since the traceback would keep all the half-written rules alive.
            error = StructuredOutputError(
                str(refusal), kind="limit" if refusal.kind == "limit" else "constraint"
            )
        except NoWorkerError as lack:
            error, is_lasting = StructuredOutputError(str(lack), kind="engine"), False
        except BaseException as fault:  # A panic in Rust is not an Exception.
            logger.exception("unexpected error while compiling")
            name = fault.args[0] if isinstance(fault, WorkerError) else type(fault).__name__
            problem = f"internal error while compiling: {name}"
            error, is_lasting = StructuredOutputError(problem, kind="engine"), False
        with self._lock:
            if job.constraint is not None:
                self._stats.compiles += 1
                self._stats.compile_seconds += time.perf_counter() - started
            self._end(job, program, error, is_cached=is_lasting and job.constraint is not None)

    def _end(
        self,
        job: Job,
        program: Program | None,
        error: StructuredOutputError | None,
        *,
        is_cached: bool = False,
    ) -> bool:
        with self._lock:
            if job.is_done:
                return False
            del self._running[job.key]
            job.program, job.error, job.is_done = program, error, True
            if is_cached:
                self._store(job)
            for waiter in list(job.waiters):
                waiter.on_end(job)
            job.waiters = _NOBODY
            return True

    def _store(self, job: Job) -> None:
        if job.size <= self._cache.maxsize:
            self._cache[job.key] = job
            if job.program is not None:
                job.program.compiled.watch_size(partial(self._weigh_again, job.key))
        self._count_cache()

    def _weigh_again(self, key: Hashable) -> None:
        with self._lock:
            if (job := self._cache.pop(key, None)) is not None:
                self._store(job)

    def _count_cache(self) -> None:
        self._stats.cache_entries, self._stats.cache_bytes = len(self._cache), int(self._cache.currsize)


def _beside_the_queue(work: Callable[[], None], run: Run) -> None:
    run.step_aside(can_restart=True)
    with at_checkpoints(run.check):
        work()
