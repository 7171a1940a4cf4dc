"""The rows of one step."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import accumulate, chain, pairwise, starmap
from typing import Any

from structured_output.errors import StructuredOutputError
from structured_output.masks import Masks
from structured_output.step.drafts import as_draft, last_row, tree_rows
from structured_output.step.request import Request, state_of
from structured_output.step.services import Services


class _StepMasks(Masks):
    """It works out `rows` only if asked, since a scheduler that takes the dense bitmask never does."""

    def __init__(self, windows: dict[str, list[bytes]], failed: list[str], vocab_size: int) -> None:
        self._windows, self._packed = windows, list(chain.from_iterable(windows.values()))
        self.failed, self.vocab_size = failed, vocab_size

    @cached_property
    def rows(self) -> dict[str, range]:  # type: ignore[override]
        starts = accumulate(map(len, self._windows.values()), initial=0)
        return dict(zip(self._windows, starmap(range, pairwise(starts)), strict=True))


def step_masks(
    services: Services, requests: Iterable[Request], drafts: Mapping[str, Any], *, last_only: bool
) -> Masks:
    rows: dict[str, list[bytes]] = {}
    failed: list[str] = []
    no_draft: list[int] = []
    list_walk = last_row if last_only else None
    for request in requests:
        if type(request) is not Request and not isinstance(request, Request):
            raise StructuredOutputError(f"masks takes a list of requests, not of {type(request).__name__}")
        if not request._has_rows:
            continue
        state, request_id = request._handle.state, request.request_id
        if state is None or state.services is not services:
            state = state_of(request, services)
        if request_id in rows:
            raise StructuredOutputError(f"two requests in one batch have the id {request_id!r}")
        draft = as_draft(drafts[request_id]) if request_id in drafts else no_draft
        if type(draft) is list:
            rows[request_id] = state.rows(draft, list_walk)
        elif last_only:
            raise StructuredOutputError("last_only takes a list of drafts, since a tree has no last row")
        else:
            rows[request_id] = state.rows(draft, tree_rows)
        if state.record.error is not None:
            failed.append(request_id)
    return _StepMasks(rows, failed, services.vocabulary.width)
