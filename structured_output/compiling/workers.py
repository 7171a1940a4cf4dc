"""The threads that compile, arranged so that a slow job holds up neither quick ones nor the step.

A job starts on one of a few quick workers. If it runs long it keeps its thread, a new quick worker
takes its place, and it takes turns with the other slow jobs. If there are too many of those, the one
that has been slow for longest is stopped, and starts again when another ends.

While other threads are busy, a job that is not done at once leaves them two thirds of the interpreter.
"""

from __future__ import annotations

import atexit
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from math import inf
from typing import NamedTuple, NoReturn
from weakref import WeakSet

from structured_output.compiling.parking import run_parking_at_exit
from structured_output.pacing import pacer

logger = logging.getLogger(__name__)

# Both engines recurse along chains of rules. The stack is address space, not memory.
_STACK_BYTES = 256 << 20
_MAX_SLOW = 16
_MAX_SLOW_OR_NATIVE = 32
_SLOW_SECONDS = 0.02
_LONG_SECONDS = 0.003
_SLICE_SECONDS = 0.002
_GIVE_WAY_SECONDS = 0.004
_TURN_SECONDS = 0.2
_IDLE_SECONDS = 10.0
_EXIT_SECONDS = 1.0

_stack_size_lock = threading.Lock()
_pools: WeakSet[Workers] = WeakSet()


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
    work: Callable[[], None]
    is_wanted: Callable[[], bool]


class Workers:
    def __init__(self, count: int) -> None:
        self._count = count
        self._queue: deque[_Task] = deque()
        self._postponed: deque[_Task] = deque()
        self._slow_runs: dict[_Run, None] = {}  # Oldest first, without those that are told to stop.
        self._newest_next = False
        self._changed = threading.Condition()
        self._threads: WeakSet[threading.Thread] = WeakSet()
        self._quick = self._idle = self._slow = 0
        self.turn = threading.Lock()
        self.closed = False
        _pools.add(self)

    def submit(self, work: Callable[[], None], is_wanted: Callable[[], bool]) -> None:
        """`work` gets StoppedError from a checkpoint once `is_wanted` turns false."""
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

    def promote(self, run: _Run, *, is_native: bool) -> bool:
        """Moves the calling thread to the slow lane, if there is room or room can be made.

        A job that has only just turned slow is the likeliest to end soon. Most native calls turn out to
        be quick, so they stop no other job.
        """
        with self._changed:
            if self._slow >= _MAX_SLOW_OR_NATIVE:
                return False
            if not is_native and len(self._slow_runs) >= _MAX_SLOW:
                oldest = next(iter(self._slow_runs))
                oldest.must_yield = True
                del self._slow_runs[oldest]
            self._slow_runs[run] = None
            self._slow += 1
            self._quick -= 1
            self._staff()
            return True

    def postpone(self, task: _Task) -> NoReturn:
        with self._changed:
            self._postponed.append(task)
        raise StoppedError

    def _staff(self) -> None:
        self._changed.notify()
        if len(self._queue) > self._idle and self._quick < self._count:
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
            self._quick += 1

    def _serve(self) -> None:
        is_slow = False
        while task := self._next_postponed() if is_slow else self._next_queued():
            is_slow = self._perform(_Run(self, task, is_slow=is_slow))
            del task  # An idle thread must not keep its last job alive.

    def _perform(self, run: _Run) -> bool:
        """Whether the thread is now in the slow lane."""
        with self._changed:
            if run.is_slow:
                self._slow_runs[run] = None
        try:
            run.perform()
        finally:
            with self._changed:
                self._slow_runs.pop(run, None)
        return run.is_slow

    def _next_queued(self) -> _Task | None:
        with self._changed:
            self._idle += 1
            self._changed.wait_for(lambda: self._queue or self.closed, _IDLE_SECONDS)
            self._idle -= 1
            if not self._queue:
                self._quick -= 1
                return None
            # From each end in turn: a new job does not wait out a burst of slow ones, and none starves.
            self._newest_next = not self._newest_next
            return self._queue.pop() if self._newest_next else self._queue.popleft()

    def _next_postponed(self) -> _Task | None:
        with self._changed:
            if self._postponed and self._slow <= _MAX_SLOW:
                return self._postponed.popleft()
            self._slow -= 1
            return None


class _Run:
    def __init__(self, workers: Workers, task: _Task, *, is_slow: bool) -> None:
        self._workers, self._task, self.is_slow = workers, task, is_slow
        # CPU time, so that a quick job on a busy machine is not taken for a slow one.
        self._slow_after = time.thread_time() + _SLOW_SECONDS
        self._long_after = time.thread_time() + _LONG_SECONDS
        self._resumed, self._others_before, self._paused_for = time.monotonic(), 0.0, inf
        self._has_turn = self.must_yield = False

    def perform(self) -> None:
        token = pacer.set(self)
        try:
            self._task.work()
        finally:
            pacer.reset(token)
            self._end_turn()

    def checkpoint(self, *, slow: bool) -> None:
        if time.monotonic() - self._resumed < _SLICE_SECONDS and not slow:
            return
        self._end_turn()
        if self._workers.closed or not self._task.is_wanted():
            raise StoppedError
        if not self.is_slow and (slow or time.thread_time() > self._slow_after):
            self.is_slow = self._workers.promote(self, is_native=slow)
            if not self.is_slow and not slow:
                self.must_yield = True
        if self.must_yield:
            self._workers.postpone(self._task)
        is_crowded = not slow and self._others_were_busy()
        if self.is_slow and not slow:
            time.sleep(0)  # Lets another job take the turn.
            # Its holder may be inside an engine.
            self._has_turn = self._workers.turn.acquire(timeout=_TURN_SECONDS)
        # Without a pause, the step would wait 5 ms for the interpreter after every native call.
        self._pause(_GIVE_WAY_SECONDS if is_crowded and time.thread_time() > self._long_after else 0)

    def _pause(self, seconds: float) -> None:
        self._others_before, began = _others_time(), time.monotonic()
        time.sleep(seconds)
        self._resumed = time.monotonic()
        self._paused_for = self._resumed - began

    def _others_were_busy(self) -> bool:
        """Whether other threads, such as the one that launches the model, made use of the last pause."""
        return _others_time() - self._others_before > self._paused_for / 2

    def _end_turn(self) -> None:
        if self._has_turn:
            self._has_turn = False
            self._workers.turn.release()


def _others_time() -> float:
    return time.process_time() - time.thread_time()


@atexit.register
def _close_all() -> None:
    for workers in list(_pools):
        workers.close()
