"""Lets long work in the user's process be stopped without knowing who runs it.

That is the final check, the reading of a long history, and the search for why a text is refused.
A compile needs none, since its process can be killed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from time import thread_time

_CHECKPOINTS_FOR_A_CALL = 64
"""A call may read the CPU clock, which is a system call, and most work ends before it needs one."""


class _Watch:
    def __init__(self, call: Callable[[], None]) -> None:
        self.call = call
        self.checkpoints = 0


_watch: ContextVar[_Watch | None] = ContextVar("watch", default=None)


def checkpoint() -> None:
    """May raise, if the work must stop."""
    watch = _watch.get()
    if watch is not None:
        watch.checkpoints += 1
        if watch.checkpoints % _CHECKPOINTS_FOR_A_CALL == 0:
            watch.call()


@contextmanager
def at_checkpoints(call: Callable[[], None]) -> Iterator[None]:
    """In this context, `call` is called now and then. It stops the work by raising."""
    token = _watch.set(_Watch(call))
    try:
        yield
    finally:
        _watch.reset(token)


def time_limit(seconds: float) -> AbstractContextManager[None]:
    """In this context, a checkpoint raises TimeoutError after `seconds` of CPU time."""
    deadline: float | None = None

    def check() -> None:
        nonlocal deadline
        if deadline is None:
            deadline = thread_time() + seconds
        if thread_time() > deadline:
            raise TimeoutError

    return at_checkpoints(check)
