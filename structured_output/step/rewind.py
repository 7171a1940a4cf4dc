"""Takes a request back to fewer tokens: along its trail where it can, and otherwise from the start."""

from __future__ import annotations

from structured_output.errors import StructuredOutputError
from structured_output.pacing import checkpoint
from structured_output.step.marks import Marks
from structured_output.step.state import RequestState

SHORT_HISTORY = 64
"""So many tokens can be read again within a step."""


def go_back(state: RequestState, length: int) -> None:
    """Takes back all that the tokens past `length` led to."""
    record, read_until = state.record.cut_at(length), min(state.read_until, length)
    needs_replay = length < state.traceable_from or record.assignments != state.record.assignments
    state.record, state.plain, guide = record, None, state.guide
    state.ignored_until = min(state.ignored_until, length)
    if needs_replay:
        state.start_over()
        replay(state, read_until)
        return
    if had_drifted := bool(state.drift):
        guide.answer.rollback(len(state.drift.ahead))
        state.read -= state.drift.withdrawn
        state.drift.clear()
    if length < state.read:
        guide.length, state.read = state.read, length
        guide.go_back(length)
        if guide.phase is not None:
            state.marks = Marks().assigned(record.assignments)
            if length > state.options.prompt_length:
                state.marks = state.marks.following(guide)
    state.is_finished = record.error is None and (guide.has_ended or record.finished_at is not None)
    state.is_steered = guide.is_steered
    if had_drifted and state.read < length:
        state.advance(length)


def follow_cut(state: RequestState, length: int) -> None:
    """As `go_back`, for a caller who edits the tokens. On the lower layer it may roll back as well."""
    depth, drift = state.guide.answer.depth, state.drift
    go_back(state, length)
    if drift.is_used:
        state.drift.is_used = True
        state.drift.cut_early = drift.cut_early + max(depth - state.guide.answer.depth, 0)


def replay(state: RequestState, end: int) -> None:
    """From the start, goes through the request's first `end` tokens and its record."""
    record, prompt_length = state.record, state.options.prompt_length
    error, failed_at, record.error = record.error, record.failed_at, None
    try:
        for each in record.assignments:
            _read_in_pieces(state, min(each.length, end) if each.length > prompt_length else 0)
            state.marks, state.plain = state.marks.assigned([each]), None
        if record.finished_at is not None:
            _read_in_pieces(state, record.finished_at)
            state.finish(record.finished_at)
        _read_in_pieces(state, max(end, prompt_length))
        if (budget := state.guide.budget) is not None and state.is_running:
            state.choose_walker()
            if state.guide.phase is None:
                budget.check(state.guide.answer, state.read)
    except StructuredOutputError as fault:
        state.fail(fault, max(state.read, prompt_length))
    if error is not None:
        record.error, record.failed_at, state.plain, state.is_finished = error, failed_at, None, False


def _read_in_pieces(state: RequestState, end: int) -> None:
    while state.read < min(end, len(state.tokens)) and state.is_running:
        checkpoint()
        piece_end = min(state.read + SHORT_HISTORY, end)
        if state.read >= state.options.prompt_length:
            state.advance(piece_end)
            continue
        # The budget has no say in the part of the answer that the prompt holds.
        tokens = state.tokens[state.read : min(piece_end, state.options.prompt_length)]
        taken = state.guide.answer.accept(tokens)
        state.read += taken
        state.conclude(state.guide.answer, tokens, taken)
