"""What a manager lends to its requests."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from threading import RLock
from typing import Any, NoReturn
from weakref import WeakSet

from structured_output._core import Core
from structured_output.compiling.compiler import Compiler
from structured_output.errors import StructuredOutputError
from structured_output.stats import Stats
from structured_output.step.phases import Tables
from structured_output.tokens.token_filter import TokenFilters
from structured_output.tokens.vocabulary import ModelVocabulary


@dataclass(eq=False)
class Services:
    vocabulary: ModelVocabulary
    core: Core
    compiler: Compiler
    stats: Stats
    reasoner_cls: Callable[..., Any] | None

    def __post_init__(self) -> None:
        self.lock: Any = RLock()
        """Held while a request's state is used."""
        self.start_lock: Any = RLock()
        """Held briefly while a request starts, so that this need not wait for a step."""
        self.filters = TokenFilters(self.vocabulary)
        self.tables = Tables()
        self.states: WeakSet[Any] = WeakSet()
        """Those of its requests, to tell them of a new `reasoner_cls`. It needs `start_lock`."""
        _alive.add(self)

    @property
    def was_forked(self) -> bool:
        return isinstance(self.lock, _ForkedLock)

    def check_process(self) -> None:
        if self.was_forked:
            self.lock.acquire()


class _ForkedLock:
    """Takes the place of a lock in a child process, which has none of the threads that a step waits for."""

    def acquire(self, blocking: bool = True) -> NoReturn:
        raise StructuredOutputError("this manager was used before os.fork; build a new one in the child")

    __enter__ = acquire

    def __exit__(self, *exception: object) -> None:
        """Never reached."""


def _refuse_used_managers() -> None:
    for services in _alive:
        if services.stats.requests_started or services.stats.steps:
            services.lock = services.start_lock = _ForkedLock()


_alive: WeakSet[Services] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_refuse_used_managers)
