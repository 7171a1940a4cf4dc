"""The threads that compile, arranged so that a slow job holds up neither quick ones nor the step.

A job starts on one of a few quick workers. If it runs long it keeps its thread, a new quick worker
takes its place, and it takes turns with the other slow jobs.
"""

from __future__ import annotations

import atexit
import threading
import time
from collections import deque
from collections.abc import Callable
from weakref import WeakSet

from structured_output.pacing import pacer

# Both engines recurse along chains of rules. The stack is address space, not memory.
_STACK_BYTES = 256 << 20
_MAX_SLOW = 16
_SLOW_SECONDS = 0.02
_SLICE_SECONDS = 0.002
_IDLE_SECONDS = 10.0
_EXIT_SECONDS = 1.0

_stack_size_lock = threading.Lock()
_pools: WeakSet[Workers] = WeakSet()


class StoppedError(Exception):
    """Raised inside a job that is no longer wanted."""


class Workers:
    def __init__(self, count: int) -> None:
        self._count = count
        self._queue: deque[tuple[Callable[[], None], Callable[[], bool]]] = deque()
        self._changed = threading.Condition()
        self._threads: WeakSet[threading.Thread] = WeakSet()
        self._quick = self._idle = self._slow = 0
        self.turn = threading.Lock()
        self.closed = False
        _pools.add(self)

    def submit(self, work: Callable[[], None], is_wanted: Callable[[], bool]) -> None:
        """`work` gets StoppedError from a checkpoint once `is_wanted` turns false."""
        with self._changed:
            self._queue.append((work, is_wanted))
            self._staff()

    def close(self) -> None:
        """Waits briefly. A thread inside an engine cannot be stopped, and ends when the engine returns."""
        with self._changed:
            self.closed = True
            self._queue.clear()
            self._changed.notify_all()
            threads = list(self._threads)
        deadline = time.monotonic() + _EXIT_SECONDS
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def promote(self) -> bool:
        """Moves the calling thread to the slow lane, unless that is full."""
        with self._changed:
            if self._slow == _MAX_SLOW:
                return False
            self._slow += 1
            self._quick -= 1
            self._staff()
            return True

    def _staff(self) -> None:
        self._changed.notify()
        if len(self._queue) > self._idle and self._quick < self._count:
            thread = threading.Thread(target=self._serve, name="structured-output-compile", daemon=True)
            with _stack_size_lock:
                previous = threading.stack_size(_STACK_BYTES)  # The setting is process-wide.
                try:
                    thread.start()
                finally:
                    threading.stack_size(previous)
            self._threads.add(thread)
            self._quick += 1

    def _serve(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        with self._changed:
            self._idle += 1
            self._changed.wait_for(lambda: self._queue or self.closed, _IDLE_SECONDS)
            self._idle -= 1
            if not self._queue:
                self._quick -= 1
                return False
            work, is_wanted = self._queue.popleft()
        run = _Run(self, is_wanted)
        token = pacer.set(run)
        try:
            work()
        finally:
            pacer.reset(token)
            run.end_turn()
        if run.is_slow:
            with self._changed:
                self._slow -= 1
        return not run.is_slow


class _Run:
    def __init__(self, workers: Workers, is_wanted: Callable[[], bool]) -> None:
        self._workers, self._is_wanted = workers, is_wanted
        self._started = self._resumed = time.monotonic()
        self._has_turn = self.is_slow = False

    def checkpoint(self, *, slow: bool) -> None:
        now = time.monotonic()
        if now - self._resumed < _SLICE_SECONDS and not slow:
            return
        self.end_turn()
        if self._workers.closed or not self._is_wanted():
            raise StoppedError
        if not self.is_slow and (slow or now - self._started > _SLOW_SECONDS):
            self.is_slow = self._workers.promote()
        if self.is_slow and not slow:
            time.sleep(0)  # Lets another job take the turn.
            self._has_turn = self._workers.turn.acquire()
        # Without a pause, the step would wait 5 ms for the interpreter after every engine call.
        time.sleep(_SLICE_SECONDS / 2 if self._has_turn else 0)
        self._resumed = time.monotonic()

    def end_turn(self) -> None:
        if self._has_turn:
            self._has_turn = False
            self._workers.turn.release()


@atexit.register
def _close_all() -> None:
    for workers in list(_pools):
        workers.close()
