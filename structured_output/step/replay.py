"""A request's engine matcher, which is moved only when a row is needed from it."""

from __future__ import annotations

from copy import copy
from time import thread_time

from structured_output.backends.interface import DeadEndError, EngineError, Matcher
from structured_output.compiling.program import Program
from structured_output.errors import StructuredOutputError
from structured_output.step.automaton import Automaton
from structured_output.tokens.vocabulary import Words, allows, edited

SKIPPED = -1
"""Stands in a history for a token that the engine does not see."""

_MAX_SLOW_MASKS = 3


class Replay:
    def __init__(self, automaton: Automaton, program: Program) -> None:
        self._shared, self._filter, self.program = automaton.shared, automaton.filter, program
        self.route = program.backend, automaton.filter
        """Requests with the same route can share an engine call."""
        self._matcher: Matcher | None = None
        self._consumed: list[int] = []
        self.agreed = 0
        """How much of the request's history is known to match what was consumed."""
        self.may_be_slow = False
        self._slow_masks = 0

    def seek(self, history: list[int], branch: tuple[int, ...]) -> Matcher:
        """The matcher, after `history` and then `branch`."""
        matcher, consumed = self._matcher, self._consumed
        if matcher is None:
            matcher = self._matcher = self.program.compiled.matcher()
        at = self.agreed
        if at == len(history) == len(consumed) and not branch:
            return matcher
        wanted = [*history[at:], *branch]
        if len(consumed) > at:
            for token in wanted:
                if at == len(consumed) or consumed[at] != token:
                    break
                at += 1
            del wanted[: at - self.agreed]
            if extra := len(consumed) - at - consumed[at:].count(SKIPPED):
                matcher.rollback(extra)
            del consumed[at:]
        if fed := [int(token) for token in wanted if token != SKIPPED]:
            matcher.consume(fed)
        consumed += wanted
        self.agreed = len(history)
        return matcher

    def seek_but_one(self, history: list[int]) -> tuple[Matcher, int | None]:
        """`seek`, but a single missing token is left for the caller to consume in a batch."""
        if (
            self._matcher is None
            or not self.agreed == len(self._consumed) == len(history) - 1
            or history[-1] == SKIPPED
        ):
            return self.seek(history, ()), None
        self._consumed.append(history[-1])
        self.agreed += 1
        return self._matcher, int(history[-1])

    def row(self, history: list[int], branch: tuple[int, ...]) -> bytes:
        """Raises if the engine fails even on a matcher of its own, or keeps being slow."""
        started = thread_time()
        try:
            row = self._row(history, branch)
        except EngineError:
            self.reset()
            self._matcher = self.program.compiled.matcher(isolated=True)
            try:
                row = self._row(history, branch)
            except DeadEndError:
                # After a draft, this must not fail the request.
                self.reset()
                row = self._shared.vocabulary.nothing
        limit = self._shared.mask_seconds
        if thread_time() - started > limit:
            self.may_be_slow = True
            self._slow_masks += 1
            if self._slow_masks >= _MAX_SLOW_MASKS:
                raise StructuredOutputError(f"masks keep taking longer than the limit mask_seconds={limit:g}")
        return row

    def reset(self) -> None:
        """Drops a matcher that is broken."""
        self._matcher, self._consumed, self.agreed = None, [], 0

    def _row(self, history: list[int], branch: tuple[int, ...]) -> bytes:
        matcher = self.seek(history, branch)
        return self.finish(matcher, self.program.backend.fill([matcher])[0])

    def finish(self, matcher: Matcher, mask: Words) -> bytes:
        """The row for the mask that `matcher` has just given."""
        self._shared.stats.engine_rows += 1
        if not matcher.is_sound():
            raise matcher.error()
        row = self._filter.row(mask)
        # A stop token that the grammar spells out, such as the end of a tool call, may complete it.
        for token in self._filter.named_stops:
            if allows(mask.tobytes(), token):
                probe = matcher.copy()
                probe.consume([token])
                row = edited(row, [token]) if probe.is_complete() else row
        return row

    def fork(self) -> Replay:
        twin = copy(self)
        twin._matcher, twin._consumed = self._matcher and self._matcher.copy(), self._consumed[:]
        return twin
