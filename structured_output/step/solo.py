"""Rows for requests that share their grammar with nobody, so that following positions could not pay.

Each draft window goes to the engine whole, and the rows are kept only until the step's tokens arrive.
"""

from __future__ import annotations

from collections import defaultdict
from time import perf_counter

from structured_output.backends.interface import Backend, EngineError, Matcher
from structured_output.errors import StructuredOutputError
from structured_output.step.automaton import State
from structured_output.step.grammar import Grammar
from structured_output.step.request import Request
from structured_output.tokens.token_filter import TokenFilter
from structured_output.tokens.vocabulary import allows


class _Group:
    """The windows of one engine call, as columns."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.grammars: list[Grammar] = []
        self.matchers: list[Matcher] = []
        self.drafts: list[list[int]] = []
        self.valid: list[list[int]] = []
        """The leading drafts that are allowed as text."""
        self.first_rows: list[int] = []
        self.moves: list[tuple[Matcher, int]] = []
        """The matchers that have yet to consume their request's last token."""


class SoloWindows:
    def __init__(self, packed: list[bytes]) -> None:
        self._packed = packed
        self._groups: defaultdict[tuple[Backend, TokenFilter], _Group] = defaultdict(_Group)
        self.troubled: list[tuple[Request, Grammar]] = []
        """Those that failed or have an empty row."""

    def add(self, request: Request, grammar: Grammar, draft: list[int]) -> bool:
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
        group = self._groups[replay.route]
        group.requests.append(request)
        group.grammars.append(grammar)
        group.matchers.append(matcher)
        group.drafts.append(draft)
        group.valid.append(valid)
        group.first_rows.append(len(self._packed))
        if pending is not None:
            group.moves.append((matcher, pending))
        self._packed += [b""] * (len(draft) + 1)
        return True

    def compute(self) -> None:
        for (backend, token_filter), group in self._groups.items():
            shared, started = group.grammars[0].automaton.shared, perf_counter()
            try:
                backend.consume(group.moves)
                rows = token_filter.rows(backend.fill_windows(group.matchers, group.valid))
            except EngineError:
                rows = []
            shared.stats.engine_rows += len(rows)
            was_slow = perf_counter() - started > shared.mask_seconds
            self._place(group, rows, shared.vocabulary.nothing)
            if was_slow:
                for grammar in group.grammars:
                    if grammar.replay is not None:
                        grammar.replay.may_be_slow = True

    def _place(self, group: _Group, rows: list[bytes], nothing: bytes) -> None:
        columns = group.requests, group.grammars, group.matchers, group.drafts, group.valid, group.first_rows
        end = 0
        for request, grammar, matcher, draft, valid, first in zip(*columns, strict=True):
            start, end = end, end + len(valid) + 1
            own = rows[start:end]
            if not own or not matcher.is_sound():
                own = _one_by_one(grammar, valid)
            if grammar.error is not None or nothing in own:
                self.troubled.append((request, grammar))
            else:
                grammar.tried, grammar.tried_rows = valid, own
            if len(valid) < len(draft):
                token, token_filter = draft[len(valid)], grammar.automaton.filter
                has_stopped = token in token_filter.stops and allows(own[-1], token)
                own = own + [token_filter.stop_row if has_stopped else own[-1]] * (len(draft) - len(valid))
            self._packed[first : first + len(own)] = own


def _one_by_one(grammar: Grammar, valid: list[int]) -> list[bytes]:
    """After an engine error: this way retries on a new matcher, and shows whose fault it was."""
    if grammar.replay is not None:
        grammar.replay.reset()
    try:
        return [grammar.row(State(), tuple(valid[:size])) for size in range(len(valid) + 1)]
    except StructuredOutputError as error:
        grammar.fail(error)
        return [grammar.automaton.stop_row] * (len(valid) + 1)
