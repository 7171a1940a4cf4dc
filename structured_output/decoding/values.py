"""An answer's value while it is being written."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from structured_output.decoding.answer import Answer, unless_refused
from structured_output.decoding.batch import PromptBatch
from structured_output.manager import StructuredOutputManager


class Values(Iterator[Any]):
    """Gives the value so far whenever it has changed, and last the whole one. The batch has one prompt."""

    def __init__(self, batch: PromptBatch, manager: StructuredOutputManager) -> None:
        self.answer: Answer[Any] | None = None
        """Set once the output has ended."""
        self._values = self._grow(batch, manager)

    def __next__(self) -> Any:
        return next(self._values)

    def _grow(self, batch: PromptBatch, manager: StructuredOutputManager) -> Iterator[Any]:
        text, last = "", None
        while not (finished := batch.step()):
            if not batch.running:
                continue  # The model is still replying freely.
            [request] = (generation.request for generation in batch.running)
            manager.wait(request)
            before, text = text, manager.text(request).answer
            if text == before:
                continue
            value = text if request.constraint is None else request.constraint.parse(text, partial=True)
            if value != last:
                yield (last := value)
        [(_, answer)] = finished
        self.answer = unless_refused(answer)
        yield answer.value
