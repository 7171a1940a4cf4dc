"""The rows of one step: walk each request's drafts, fetch the rows that are missing, and read them all."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from structured_output.errors import StructuredOutputError
from structured_output.step import faults
from structured_output.step.cursor import fetch_rows, fetch_solo_rows
from structured_output.step.drafts import Draft, as_draft, parents_of
from structured_output.step.points import Point, Walker, walk
from structured_output.step.request import Request, state_of
from structured_output.step.services import Services
from structured_output.step.state import RequestState


class Rows(NamedTuple):
    packed: list[bytes]
    ranges: dict[str, range]
    failed: list[str]


@dataclass(slots=True)
class _Walked:
    state: RequestState
    walker: Walker
    root: Point
    points: list[Point]
    """One for each row."""


def step_rows(
    services: Services, requests: Iterable[Request], drafts: Mapping[str, Any], *, last_only: bool
) -> Rows:
    packed: list[bytes] = []
    ranges: dict[str, range] = {}
    walked: dict[str, _Walked] = {}
    unknown: dict[str, RequestState] = {}
    reasoner_cls = services.reasoner_cls
    for request in requests:
        if type(request) is not Request and not isinstance(request, Request):
            raise StructuredOutputError(f"masks takes a list of requests, not of {type(request).__name__}")
        if not request._has_rows:
            continue
        state = request._handle.state
        if state is None or state.services is not services:
            state = state_of(request, services)
        request_id, start = request.request_id, len(packed)
        if request_id in ranges:
            raise StructuredOutputError(f"two requests in one batch have the id {request_id!r}")
        is_plain = state.reasoner_cls is reasoner_cls and len(state.tokens) < state.plain_until
        if is_plain and not (drafts and request_id in drafts):
            # A fast case: the one row is that of the request's own point, so there is nothing to walk.
            if not (row := state.point.state.row):
                unknown[request_id] = state
            packed.append(row or b"")
            ranges[request_id] = range(start, start + 1)
            continue
        draft, rows = as_draft(drafts.get(request_id)), None
        if type(draft) is not list:
            if last_only:
                raise StructuredOutputError("last_only takes a list of drafts, since a tree has no last row")
        elif is_plain and len(state.tokens) + len(draft) < state.plain_until:
            rows = state.cursor.known_rows(state.point.state, draft)
        if rows is None:
            walked[request_id] = _walk(state, draft, last_only=last_only)
            rows = [b""] * (len(draft) + 1)
        packed += rows[-1:] if last_only else rows
        ranges[request_id] = range(start, len(packed))

    if not (unknown or walked):
        return Rows(packed, ranges, [])
    fetch_solo_rows([each.cursor for each in unknown.values()], [each.point for each in unknown.values()])
    for request_id, state in unknown.items():
        if row := state.point.state.row:
            packed[ranges[request_id].start] = row
        else:
            walked[request_id] = _walk(state, [], last_only=last_only)
    fetch_rows((each.state.cursor, each.points) for each in walked.values())
    for request_id, each in walked.items():
        span = ranges[request_id]
        packed[span.start : span.stop] = _read_rows(each)
    failed = [request_id for request_id, each in walked.items() if each.state.record.error]
    return Rows(packed, ranges, sorted(failed, key=lambda request_id: ranges[request_id].start))


def _walk(state: RequestState, draft: Draft, *, last_only: bool) -> _Walked:
    """A refused draft repeats the point of its nearest ancestor that is not."""
    walker, root = state.start_walk(len(draft))
    points = [root]
    if draft:
        try:
            reached = walk(walker, root, draft)
        except StructuredOutputError as error:
            state.fail(error)
            return _walk(state, draft, last_only=last_only)
        for point, parent in zip(reached, parents_of(draft), strict=True):
            points.append(point or points[parent + 1])
    return _Walked(state, walker, root, points[-1:] if last_only else points)


def _read_rows(walked: _Walked) -> list[bytes]:
    """An empty row fails the request if it is the row of its present point, and not yet after a draft."""
    state, points = walked.state, walked.points
    nothing, stop_row = state.cursor.filter.nothing, state.cursor.filter.stop_row
    try:
        rows = list(map(walked.walker.row, points))
        if nothing not in rows:
            return rows
        if rows[0] == nothing and points[0] is walked.root:
            raise faults.dead_end(walked.root, state.budget, state.options)
    except StructuredOutputError as error:
        state.fail(error)
        return [stop_row] * len(points)
    return [stop_row if row == nothing else row for row in rows]
