"""Rows for requests that share their grammar with nobody, so that following positions could not pay.

Each draft window goes to the engine whole, and the rows are kept only until the step's tokens arrive.
"""

from __future__ import annotations

from time import perf_counter
from typing import NamedTuple

from structured_output.automaton import State
from structured_output.backends.interface import Backend, EngineError, Matcher
from structured_output.errors import StructuredOutputError
from structured_output.grammar import Grammar, Window
from structured_output.replay import Replay
from structured_output.token_filter import TokenFilter
from structured_output.vocabulary import allows


class _Job(NamedTuple):
    grammar: Grammar
    replay: Replay
    matcher: Matcher
    pending: int | None
    """The last accepted token, if the matcher has yet to consume it."""
    draft: list[int]
    valid: list[int]
    """The leading drafts that are allowed as text."""
    first_row: int


class SoloWindows:
    def __init__(self, packed: list[bytes]) -> None:
        self._packed = packed
        self._groups: dict[tuple[Backend, TokenFilter], list[_Job]] = {}

    def add(self, grammar: Grammar, draft: list[int]) -> bool:
        """Appends blanks for `compute` to fill. False if the request must take the general path."""
        replay = grammar.replay
        if replay is None or replay.may_be_slow or not grammar.is_solo():
            return False
        try:
            valid = grammar.text_prefix(draft) if draft else draft
            matcher, pending = replay.seek_but_one(grammar.tokens)
        except EngineError:
            replay.reset()
            return False
        job = _Job(grammar, replay, matcher, pending, draft, valid, len(self._packed))
        self._groups.setdefault((replay.program.backend, grammar.automaton.filter), []).append(job)
        self._packed += [b""] * (len(draft) + 1)
        return True

    def compute(self) -> None:
        for (backend, token_filter), jobs in self._groups.items():
            shared, started = jobs[0].grammar.automaton.shared, perf_counter()
            try:
                backend.consume([(job.matcher, job.pending) for job in jobs if job.pending is not None])
                masks = backend.fill_windows([job.matcher for job in jobs], [job.valid for job in jobs])
                rows = token_filter.rows(masks)
            except EngineError:
                rows = []
            was_slow = perf_counter() - started > shared.mask_seconds
            shared.stats.engine_rows += len(rows)
            end = 0
            for job in jobs:
                start, end = end, end + len(job.valid) + 1
                job.replay.may_be_slow = was_slow
                self._place(job, rows[start:end] if rows and job.matcher.is_sound() else _one_by_one(job))

    def _place(self, job: _Job, rows: list[bytes]) -> None:
        grammar, _, _, _, draft, valid, first = job
        grammar.window = Window(valid, rows)
        if len(valid) < len(draft):
            token, token_filter = draft[len(valid)], grammar.automaton.filter
            has_stopped = token in token_filter.stops and allows(rows[-1], token)
            rows = rows + [token_filter.stop_row if has_stopped else rows[-1]] * (len(draft) - len(valid))
        self._packed[first : first + len(rows)] = rows


def _one_by_one(job: _Job) -> list[bytes]:
    """After an engine error: this way retries on a new matcher, and shows whose fault it was."""
    job.replay.reset()
    try:
        return [job.grammar.row(State(), tuple(job.valid[:size])) for size in range(len(job.valid) + 1)]
    except StructuredOutputError as error:
        job.grammar.fail(error)
        return [job.grammar.automaton.stop_row] * (len(job.valid) + 1)
