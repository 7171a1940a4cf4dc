"""`reasoning_ended` and `reasoning_end_token_index`, which both the request and its caller may set."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from structured_output.step.cursor import Ended
from structured_output.step.points import Point
from structured_output.step.record import Assignment


class Marks(NamedTuple):
    reasoning_ended: bool | None = None
    reasoning_end_token_index: int | None = None

    def assigned(self, assignments: Iterable[Assignment]) -> Marks:
        return self._replace(**{each.name: each.value for each in assignments})

    def after_move(self, start: Point, end: Point) -> Marks:
        """For a request whose reasoning was not known to have ended at `start`."""
        if end.phase is not None:
            return self._replace(reasoning_ended=False) if end.phase.thinking else self
        if start.phase is None:
            return self._replace(reasoning_ended=True)
        first = end
        while first.parent.phase is None:
            first = first.parent
        return self if type(first.state) is Ended else Marks(True, first.length - 1)
