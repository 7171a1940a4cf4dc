"""The calls of a step. They run in the core, which comes back here for what is not usual."""

from __future__ import annotations

from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import Any

from structured_output._core import Batch, Course, Event
from structured_output.masks import Masks
from structured_output.step import faults
from structured_output.step.drafts import as_draft
from structured_output.step.request import Request, state_of
from structured_output.step.services import Services
from structured_output.tokens.vocabulary import as_ints


class Step(Batch):
    """Every call needs the step's lock."""

    as_draft = staticmethod(as_draft)
    as_list = staticmethod(as_ints)

    def __init__(self, services: Services) -> None:
        super().__init__(services.core, services.vocabulary.keeps_spaces_whole)
        self._services = services

    def course_of(self, request: Any) -> Course:
        """For a request that is new here, or whose reasoner has changed. Raises for a wrong one."""
        state = state_of(request, self._services)
        state.guard(state.settled, on_error=None)
        return state.course

    def conclude(self, request: Request, event: Event) -> None:
        state_of(request, self._services).conclude(event)

    def fail(self, request: Request, error: BaseException) -> None:
        state_of(request, self._services).fail(error)

    def fail_at_dead_end(self, request: Request) -> None:
        state = state_of(request, self._services)
        state.fail(faults.dead_end(state.course, state.options))


class StepMasks(Masks):
    """It works out `rows` only if asked, since a scheduler that takes the dense bitmask never does."""

    def __init__(
        self, packed: list[bytes], counts: dict[str, int], failed: list[str], vocab_size: int
    ) -> None:
        self._packed = packed
        self._counts = counts
        self.failed = failed
        self.vocab_size = vocab_size

    @cached_property
    def rows(self) -> dict[str, range]:  # type: ignore[override]
        starts = accumulate(self._counts.values(), initial=0)
        return dict(zip(self._counts, starmap(range, pairwise(starts)), strict=True))
