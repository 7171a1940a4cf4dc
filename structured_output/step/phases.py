"""A reasoner's phases as the core's memo: a table from a phase and a token to what follows.

The core asks about each pair once, and every request with the same reasoner then shares the answer.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from threading import Lock
from typing import TypeVar, cast

from cachetools import LRUCache

from reasoners.matcher import Boundary, MarkerReasoner, Phase
from structured_output._core import Boundary as CoreBoundary
from structured_output._core import Edge
from structured_output._core import Phase as CorePhase
from structured_output.tokens.vocabulary import ModelVocabulary

_MAX_EDGES = 200_000
_MAX_TABLES = 16


class Table:
    """It owns the core's phases, so whoever stands at one must keep its table."""

    def __init__(self) -> None:
        self.edge_count = 0

    def remember(self, phase: CorePhase, token: int, edge: Edge) -> None:
        phase.remember(token, edge)
        self.edge_count += 1


class OwnTable(Table):
    """For a caller's own reasoner. All that is known of it is that it thinks until it says otherwise."""

    def __init__(self, implicit_ends: Iterable[int]) -> None:
        super().__init__()
        enders = [(token, CoreBoundary(takes_token=True)) for token in implicit_ends]
        self.thinking = CorePhase(0, is_thinking=True, enders=enders)


class MarkerTable(Table):
    def __init__(
        self, markers: MarkerReasoner, vocabulary: ModelVocabulary, stops: frozenset[int], needs_answer: bool
    ) -> None:
        super().__init__()
        self._markers = markers
        self._vocabulary = vocabulary
        self._stops = stops
        self._needs_answer = needs_answer
        self._in_core: dict[Phase, CorePhase] = {}
        self._by_number: list[Phase] = []
        self._lock = Lock()  # A moved request is read on the compile pool, beside the steps.

    def in_core(self, phase: Phase) -> CorePhase:
        """The core counts the tokens of the reasoning itself, so their count is no part of its phase."""
        phase = phase._replace(length=0)
        with self._lock:
            if phase not in self._in_core:
                self._by_number.append(phase)
                self._in_core[phase] = self._new_phase(phase, len(self._by_number) - 1)
            return self._in_core[phase]

    def follow(self, number: int, token: int) -> Edge:
        phase = self._by_number[number]
        outcome = self._markers.step(phase, token)
        edge = Edge(self.in_core(outcome) if isinstance(outcome, Phase) else self._boundary(outcome))
        self.remember(self._in_core[phase], token, edge)
        return edge

    def _new_phase(self, phase: Phase, number: int) -> CorePhase:
        patterns = self._markers.patterns
        if phase.thinking:
            enders = self._enders(phase, patterns.ending_tokens(phase.tail))
            closer = next(iter(self._usable(patterns.closing_tokens(phase.tail))), None)
            return CorePhase(number, True, enders, closer=closer, closing_length=patterns.closing_length)
        openers = self._usable(patterns.opening_tokens(phase.tail))
        return CorePhase(
            number,
            False,
            self._enders(phase, openers),
            openers,
            self._boundary(self._markers.skip(phase)),
            closing_length=patterns.closing_length,
            opening_length=next(
                (len(start) - len(phase.tail) for start in patterns.starts if start.startswith(phase.tail)), 0
            ),
        )

    def _enders(self, phase: Phase, candidates: Iterable[int]) -> list[tuple[int, CoreBoundary]]:
        """Those after which the answer already has some text. A bare end marker is always allowed."""
        outcomes = {token: self._markers.step(phase, token) for token in self._usable(candidates)}
        return [
            (token, self._boundary(outcome))
            for token, outcome in outcomes.items()
            if isinstance(outcome, Boundary) and (outcome.takes_token or _text_of(outcome))
        ]

    def _boundary(self, boundary: Boundary) -> CoreBoundary:
        text = _text_of(boundary)
        return CoreBoundary(
            self._vocabulary.spellings.spell(text) if self._needs_answer else [],
            boundary.takes_token,
            has_gap=boundary.after_marker,
            blanks=len(boundary.carried) - len(text),
            gap_openers=self._usable(self._markers.patterns.after_end),
        )

    def _usable(self, tokens: Iterable[int]) -> list[int]:
        return usable(tokens, self._vocabulary, self._stops)


AnyTable = TypeVar("AnyTable", bound=Table)


class Tables:
    """A manager's tables. One that has grown large is left to the requests that have it."""

    def __init__(self) -> None:
        self._tables: LRUCache[object, Table] = LRUCache(_MAX_TABLES)
        self._lock = Lock()

    def get(self, key: object, make: Callable[[], AnyTable]) -> AnyTable:
        with self._lock:
            table = self._tables.get(key)
            if table is None or table.edge_count > _MAX_EDGES:
                table = self._tables[key] = make()
        return cast(AnyTable, table)


def usable(tokens: Iterable[int], vocabulary: ModelVocabulary, stops: frozenset[int]) -> list[int]:
    """A token cannot be part of a marker if it ends the request or the model has no logit for it."""
    return [token for token in tokens if 0 <= token < vocabulary.size and token not in stops]


def _text_of(boundary: Boundary) -> bytes:
    return boundary.carried.lstrip() if boundary.after_marker else boundary.carried
