"""`reasoning_ended` and `reasoning_end_token_index`, which both the request and its caller may set."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from structured_output.step.guide import Guide
from structured_output.step.record import Assignment


class Marks(NamedTuple):
    reasoning_ended: bool | None = None
    reasoning_end_token_index: int | None = None

    def assigned(self, assignments: Iterable[Assignment]) -> Marks:
        return self._replace(**{each.name: each.value for each in assignments})

    def following(self, guide: Guide) -> Marks:
        """With what the tokens that `guide` has read show."""
        if self.reasoning_ended or guide.reasoning is None or guide.ended_early:
            return self
        if guide.phase is not None:
            return Marks(False, self.reasoning_end_token_index) if guide.phase.thinking else self
        last = self.reasoning_end_token_index if guide.answer_start is None else guide.answer_start - 1
        return Marks(True, last)
