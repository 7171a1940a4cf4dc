"""An answer's value while it is being written."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from structured_output.asking.answer import Answer, unless_refused
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request

Steps = Iterator[Request | Answer[Any]]
"""The request after each step of an engine, and last the answer."""


class Values(Iterator[Any]):
    """Gives the value so far whenever it has changed, and last the whole one."""

    def __init__(self, steps: Steps, manager: StructuredOutputManager) -> None:
        self.answer: Answer[Any] | None = None
        """Set once the output has ended."""
        self._values = self._grow(steps, manager)

    def __next__(self) -> Any:
        return next(self._values)

    def _grow(self, steps: Steps, manager: StructuredOutputManager) -> Iterator[Any]:
        text, last = "", None
        while isinstance(step := next(steps), Request):
            manager.wait(step)
            before, text = text, manager.text(step).answer
            if text == before:
                continue
            value = text if step.constraint is None else step.constraint.parse(text, partial=True)
            if value != last:
                yield (last := value)
        self.answer = unless_refused(step)
        yield step.value
