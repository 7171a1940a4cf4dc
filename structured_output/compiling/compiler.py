"""Compiles each constraint once, in the background, and keeps a bounded cache of the outcomes."""

from __future__ import annotations

import logging
import time
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from threading import Event, RLock
from weakref import WeakSet

from structured_output.compiling.program import Program
from structured_output.compiling.workers import StoppedError, Workers
from structured_output.constraints.constraint import Constraint
from structured_output.errors import StructuredOutputError
from structured_output.stats import Stats

logger = logging.getLogger(__name__)


class Job:
    """One compile, shared by the requests that wait for it."""

    def __init__(self, constraint: Constraint, deadline: float) -> None:
        self.constraint, self.deadline = constraint, deadline
        self.waiters: WeakSet[object] = WeakSet()
        self.done = Event()
        self.program: Program | None = None
        self.problem = ""
        self.size = 0


class Compiler:
    def __init__(
        self,
        build: Callable[[Constraint], Program],
        threads: int,
        max_bytes: int,
        seconds: float,
        stats: Stats,
    ) -> None:
        self._build, self._max_bytes, self._seconds, self._stats = build, max_bytes, seconds, stats
        self._workers = Workers(threads)
        self._running: dict[Constraint, Job] = {}
        self._cache: OrderedDict[Constraint, Job] = OrderedDict()
        self._lock = RLock()

    def submit(self, constraint: Constraint, waiter: object) -> Job:
        """The job goes on only while some waiter is alive and has not left."""
        with self._lock:
            if self._workers.closed:
                raise StructuredOutputError("the manager is closed")
            if job := self._cache.get(constraint):
                self._cache.move_to_end(constraint)
            elif (job := self._running.get(constraint)) and not self.poll(job):
                job.waiters.add(waiter)
            else:
                job = self._running[constraint] = Job(constraint, time.monotonic() + self._seconds)
                job.waiters.add(waiter)
                self._workers.submit(partial(self._run, job), partial(self._is_wanted, job))
                self._stats.cache_misses += 1
                return job
            self._stats.cache_hits += 1
            return job

    def poll(self, job: Job) -> bool:
        """Whether the job has an outcome. Never blocks."""
        if not job.done.is_set() and time.monotonic() > job.deadline:
            problem = f"compiling took longer than the limit compile_seconds={self._seconds:g}"
            self._stats.compile_timeouts += self._end(job, None, problem, cache=False)
        return job.done.is_set()

    def leave(self, job: Job, waiter: object) -> None:
        with self._lock:
            job.waiters.discard(waiter)
            self._is_wanted(job)

    def close(self) -> None:
        self._workers.close()
        with self._lock:
            for job in list(self._running.values()):
                self._end(job, None, "the manager was closed", cache=False)
            self._cache.clear()
            self._stats.cache_entries = self._stats.cache_bytes = 0

    def _is_wanted(self, job: Job) -> bool:
        with self._lock:
            if not job.waiters:
                self._end(job, None, "the compile was cancelled", cache=False)
            return not self.poll(job)

    def _run(self, job: Job) -> None:
        if not self._is_wanted(job):
            return
        started = time.perf_counter()
        program, problem, cache = None, "", True
        try:
            program = self._build(job.constraint)
        except StoppedError:
            return
        except StructuredOutputError as error:
            problem = str(error)
        except BaseException as error:  # A panic in Rust is not an Exception.
            logger.exception("unexpected error while compiling")
            problem, cache = f"internal error while compiling: {type(error).__name__}", False
        with self._lock:
            self._stats.compiles += 1
            self._stats.compile_seconds += time.perf_counter() - started
            self._end(job, program, problem, cache=cache)

    def _end(self, job: Job, program: Program | None, problem: str, *, cache: bool) -> bool:
        with self._lock:
            if job.done.is_set():
                return False
            del self._running[job.constraint]
            job.program, job.problem = program, problem
            if cache:
                job.size = 4_000 + len(job.constraint.source) + (program.compiled.size if program else 0)
                self._cache[job.constraint] = job
                self._stats.cache_bytes += job.size
                while self._stats.cache_bytes > self._max_bytes:
                    self._stats.cache_bytes -= self._cache.popitem(last=False)[1].size
                self._stats.cache_entries = len(self._cache)
            job.done.set()
            return True
