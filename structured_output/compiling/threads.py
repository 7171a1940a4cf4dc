"""The threads that see compiles through, arranged so that a slow job holds up no quick one.

A job starts on one of a few threads. If it turns out slow it steps aside: it keeps its thread, and a new
one takes over the queue. Each slow job has a worker process, so their number is bounded. Past the bound, the
one that has been slow for longest is stopped, and starts again when another ends.
"""

from __future__ import annotations

import atexit
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakSet

from structured_output.compiling.parking import run_parking_at_exit

logger = logging.getLogger(__name__)

# Both engines recurse along chains of rules. The stack is address space, not memory.
_STACK_BYTES = 256 << 20
_MAX_RESTARTABLE = 16
_MAX_ASIDE = 32
_IDLE_SECONDS = 10.0
_EXIT_SECONDS = 1.0

_stack_size_lock = threading.Lock()
_pools: WeakSet[Pool] = WeakSet()


def start_with_stack(thread: threading.Thread, size: int) -> None:
    with _stack_size_lock:
        previous = threading.stack_size(size)  # The setting is process-wide.
        try:
            thread.start()
        finally:
            threading.stack_size(previous)


class StoppedError(Exception):
    """Raised inside a job that is no longer wanted, or that must start again later."""


class _Task(NamedTuple):
    work: Callable[[Run], None]
    is_wanted: Callable[[], bool]


class Run:
    """One try at a job, on one thread. The job tells the pool through it how it is doing."""

    def __init__(self, pool: Pool, task: _Task) -> None:
        self._pool = pool
        self.task = task
        self.is_aside = False
        self.is_postponed = False

    def check(self) -> None:
        """Raises StoppedError if the job should not go on."""
        if self.is_postponed or self._pool.closed or not self.task.is_wanted():
            raise StoppedError

    def step_aside(self, *, can_restart: bool) -> None:
        """Says that the job is slow, and calls `check`. A job that `can_restart` must call that often."""
        self._pool.set_aside(self, can_restart=can_restart)
        self.check()

    @property
    def is_overtaken(self) -> bool:
        """Whether newer slow jobs, which are likelier to end soon, are half as many as the pool's threads."""
        return self._pool.is_overtaken(self)


class Pool:
    def __init__(self, size: int) -> None:
        self._size = size
        self._changed = threading.Condition()
        self._queue: deque[_Task] = deque()
        self._takes_newest = False
        self._postponed: deque[_Task] = deque()
        self._restartable: list[Run] = []
        """Those of the runs aside that can be stopped, oldest first."""
        self._threads: WeakSet[threading.Thread] = WeakSet()
        self._serving = 0
        """Threads that serve the queue, with the idle ones."""
        self._idle = 0
        self._aside = 0
        self.closed = False
        _pools.add(self)

    def submit(self, work: Callable[[Run], None], is_wanted: Callable[[], bool]) -> None:
        with self._changed:
            self._queue.append(_Task(work, is_wanted))
            self._staff()

    def close(self) -> None:
        """Waits briefly. A thread inside an engine cannot be stopped, and ends when the engine returns."""
        with self._changed:
            self.closed = True
            self._queue.clear()
            self._postponed.clear()
            self._changed.notify_all()
            threads = list(self._threads)
        deadline = time.monotonic() + _EXIT_SECONDS
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def set_aside(self, run: Run, *, can_restart: bool) -> None:
        """If there is no room, a run is postponed, or else holds up the queue."""
        with self._changed:
            if run.is_postponed:
                return
            if run in self._restartable:
                self._restartable.remove(run)
            if not run.is_aside and self._aside < _MAX_ASIDE:
                run.is_aside = True
                self._aside += 1
                self._serving -= 1
                self._staff()
            if can_restart and not run.is_aside:
                self._postpone(run)
            elif can_restart:
                self._restartable.append(run)
                if len(self._restartable) > _MAX_RESTARTABLE:
                    self._postpone(self._restartable.pop(0))

    def is_overtaken(self, run: Run) -> bool:
        with self._changed:
            return run not in self._restartable[-max(self._size // 2, 1) :]

    def _postpone(self, run: Run) -> None:
        run.is_postponed = True
        self._postponed.append(run.task)

    def _staff(self) -> None:
        if not self._queue:
            return
        self._changed.notify()
        if len(self._queue) > self._idle and self._serving < self._size:
            thread = threading.Thread(
                target=run_parking_at_exit, args=[self._serve], name="structured-output-compile", daemon=True
            )
            try:
                start_with_stack(thread, _STACK_BYTES)
            except RuntimeError:
                # The job waits for a thread that exists, or for its deadline.
                logger.exception("cannot start a compile thread")
                return
            self._threads.add(thread)
            self._serving += 1

    def _serve(self) -> None:
        was_aside = False
        while run := self._next_after_aside() if was_aside else self._next_queued():
            run.task.work(run)
            was_aside = run.is_aside
            with self._changed:
                if run in self._restartable:
                    self._restartable.remove(run)
            del run  # An idle thread must not keep its last job alive.

    def _next_after_aside(self) -> Run | None:
        """A postponed job takes the free room. Otherwise the thread goes back, if the queue needs it."""
        with self._changed:
            if self._postponed and len(self._restartable) < _MAX_RESTARTABLE:
                run = Run(self, self._postponed.popleft())
                run.is_aside = True
                self._restartable.append(run)
                return run
            self._aside -= 1
            if self._serving >= self._size:
                return None
            self._serving += 1
        return self._next_queued()

    def _next_queued(self) -> Run | None:
        with self._changed:
            self._idle += 1
            self._changed.wait_for(lambda: self._queue or self.closed, _IDLE_SECONDS)
            self._idle -= 1
            if not self._queue:
                self._serving -= 1
                return None
            # From each end in turn: a new job does not wait out a burst of slow ones, and none starves.
            self._takes_newest = not self._takes_newest
            return Run(self, self._queue.pop() if self._takes_newest else self._queue.popleft())


@atexit.register
def _close_all() -> None:
    for pool in list(_pools):
        pool.close()
