"""A request's wait for the compile pool: for its program, and then for any preparation of its own."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import suppress
from math import inf
from time import monotonic
from weakref import WeakMethod

from structured_output.compiling.compiler import Job
from structured_output.compiling.program import Program
from structured_output.constraint import Constraint
from structured_output.errors import StructuredOutputError
from structured_output.step.services import Services

Plan = Callable[[Services, Program], Callable[[], None] | None]
"""Gives the work that a request needs before it is ready, if that is too long for the step."""


class Startup:
    """It does not keep its request alive, so dropping the request cancels the compile."""

    def __init__(self, services: Services, constraint: Constraint, plan: Plan) -> None:
        self._services, self._compiler, self._plan = services, services.compiler, WeakMethod(plan)
        self.program: Program | None = None
        self._job: Job
        self._done: Future[StructuredOutputError | None] = Future()
        self._done.set_running_or_notify_cancel()  # So that no waiter can cancel it for the others.
        self._compiler.compile(constraint, self)

    @property
    def error(self) -> StructuredOutputError | None:
        return self._done.result()

    def on_start(self, job: Job) -> None:
        self._job = job

    def on_end(self, job: Job) -> None:
        """Called under the compiler's lock."""
        plan, work = self._plan(), None
        if job.program is not None and plan is not None:
            self.program, work = job.program, plan(self._services, job.program)
        if work is None:
            self._settle(job.error)
        else:
            self._compiler.run(work, self)

    def is_done(self) -> bool:
        """Never blocks."""
        if not self._done.done():
            self._compiler.poll(self._job)
        return self._done.done()

    def end(self, error: StructuredOutputError) -> None:
        self._settle(error)
        self._compiler.leave(self._job, self)

    def _settle(self, error: StructuredOutputError | None) -> None:
        with suppress(InvalidStateError):  # The first outcome stands.
            self._done.set_result(error)

    def wait(self, timeout: float | None) -> None:
        end = inf if timeout is None else monotonic() + timeout
        while not self.is_done() and monotonic() < end:
            wait([self._done], self._seconds_until(end))

    async def ready(self) -> None:
        done = asyncio.wrap_future(self._done)
        try:
            while not self.is_done():
                await asyncio.wait([done], timeout=self._seconds_until(inf))
        finally:
            done.cancel()

    def _seconds_until(self, end: float) -> float | None:
        """A compile that is inside an engine cannot notice its own deadline."""
        end = min(end, self._job.deadline)
        return None if end == inf else max(end - monotonic(), 0)
