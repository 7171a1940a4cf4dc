"""The rows of one step."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from structured_output.errors import StructuredOutputError
from structured_output.masks import Masks
from structured_output.step.drafts import DraftTree, as_draft, last_row, tree_rows
from structured_output.step.request import Request, state_of
from structured_output.step.services import Services


def step_masks(
    services: Services, requests: Iterable[Request], drafts: Mapping[str, Any], *, last_only: bool
) -> Masks:
    rows: list[bytes] = []
    ranges: dict[str, range] = {}
    failed: list[str] = []
    no_draft: list[int] = []
    for request in requests:
        if type(request) is not Request and not isinstance(request, Request):
            raise StructuredOutputError(f"masks takes a list of requests, not of {type(request).__name__}")
        if not request._has_rows:
            continue
        state = request._handle.state
        if state is None or state.services is not services:
            state = state_of(request, services)
        request_id, start = request.request_id, len(rows)
        if request_id in ranges:
            raise StructuredOutputError(f"two requests in one batch have the id {request_id!r}")
        draft = as_draft(drafts[request_id]) if request_id in drafts else no_draft
        if type(draft) is list:
            rows += state.rows(draft, last_row if last_only else None)
        elif last_only and isinstance(draft, DraftTree):
            raise StructuredOutputError("last_only takes a list of drafts, since a tree has no last row")
        else:
            rows += state.rows(draft, tree_rows)
        ranges[request_id] = range(start, len(rows))
        if state.record.error is not None:
            failed.append(request_id)
    return Masks(rows, ranges, failed, services.vocabulary.width)
