"""Lets long compile work be slowed or stopped without knowing who runs it."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Protocol


class Pacer(Protocol):
    def checkpoint(self, *, slow: bool) -> None: ...


pacer: ContextVar[Pacer | None] = ContextVar("pacer", default=None)


def checkpoint(*, slow: bool = False) -> None:
    """May pause, or raise if the work is no longer wanted. `slow` announces a long native call."""
    current = pacer.get()
    if current is not None:
        current.checkpoint(slow=slow)
