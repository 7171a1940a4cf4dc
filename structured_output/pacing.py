"""Lets long work be slowed or stopped without knowing who runs it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import thread_time
from typing import Protocol


class Pacer(Protocol):
    def checkpoint(self, *, slow: bool) -> None: ...


pacer: ContextVar[Pacer | None] = ContextVar("pacer", default=None)
_clocks_run: ContextVar[bool] = ContextVar("clocks_run", default=True)


def checkpoint(*, slow: bool = False) -> None:
    """May pause, or raise if the work is no longer wanted. `slow` announces a long native call."""
    current = pacer.get()
    if current is not None:
        current.checkpoint(slow=slow)


@contextmanager
def clocks(*, run: bool) -> Iterator[None]:
    """Unless they `run`, no TimeLimit inside expires, so ranks that must agree get the same outcome."""
    token = _clocks_run.set(run)
    try:
        yield
    finally:
        _clocks_run.reset(token)


class TimeLimit:
    """For work on the step's thread: in this context, a checkpoint raises `error` after `seconds` of CPU."""

    def __init__(self, seconds: float, error: type[Exception]) -> None:
        self._seconds, self._error = seconds, error
        self._deadline: float | None = None
        self._count = 0

    def __enter__(self) -> None:
        self._token = pacer.set(self)

    def __exit__(self, *exception: object) -> None:
        pacer.reset(self._token)

    def checkpoint(self, *, slow: bool) -> None:
        self._count += 1
        # The CPU clock is a system call, which most work never needs.
        if self._count % 64 == 0 and _clocks_run.get():
            self._deadline = self._deadline or thread_time() + self._seconds
            if thread_time() > self._deadline:
                raise self._error
