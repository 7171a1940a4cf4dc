"""Finds the table for a request, and keeps all shared tables within one memory bound."""

from __future__ import annotations

from collections import deque
from functools import lru_cache, partial
from threading import Lock
from weakref import WeakValueDictionary

from structured_output.compiling.program import Program
from structured_output.language.horizon import Horizon
from structured_output.stats import Stats
from structured_output.step.tables import OwnTable, SharedTable, SoloTable, Table
from structured_output.tokens.token_filter import TokenFilter
from structured_output.tokens.vocabulary import Vocabulary


class Sharing:
    def __init__(self, vocabulary: Vocabulary, max_bytes: int, stats: Stats) -> None:
        self._vocabulary, self._max_bytes, self._stats = vocabulary, max_bytes, stats
        self.is_on = max_bytes > 0
        self.token_filter = lru_cache(maxsize=256)(partial(TokenFilter, vocabulary))
        self._horizon = Horizon(vocabulary.longest_run)
        self._tables: WeakValueDictionary[object, SharedTable] = WeakValueDictionary()
        self._tables_lock = Lock()
        self._charged: deque[SharedTable] = deque()

    def table_for(self, program: Program, token_filter: TokenFilter) -> Table:
        """A grammar's first request goes solo: most grammars that come once never come again."""
        is_first, program.was_used = not program.was_used, True
        if not self.is_on or (is_first and program.compiled.has_cheap_masks):
            return SoloTable()
        return self.join(program, token_filter)

    def join(self, program: Program, token_filter: TokenFilter) -> SharedTable:
        if not self.is_on:
            return self.own_table(program)
        with self._tables_lock:
            table = self._tables.get((program, token_filter))
            if table is None:
                table = SharedTable(program, self._vocabulary, self._horizon, self._charge)
                self._tables[program, token_filter] = table
        table.was_joined = True
        return table

    def own_table(self, program: Program) -> SharedTable:
        return OwnTable(program, self._vocabulary, self._horizon)

    def trim(self) -> None:
        """Empties the oldest tables, sparing once each that a new request has joined."""
        while self._stats.shared_mask_bytes > self._max_bytes and self._charged:
            table = self._charged.popleft()
            if table.was_joined:
                table.was_joined = False
                self._charged.append(table)
            else:
                self._stats.shared_mask_bytes -= table.cost
                table.cost = table.grammar_cost = 0
                table.forget()

    def close(self) -> None:
        self._max_bytes = 0
        self.trim()

    def _charge(self, table: SharedTable, size: int) -> None:
        if not table.cost:
            self._charged.append(table)
            size += 20 * self._vocabulary.words  # A few fixed rows.
        # Keeping a table keeps its compiled grammar, which may have grown.
        growth = table.program.compiled.size - table.grammar_cost
        table.grammar_cost += growth
        size += growth
        table.cost += size
        self._stats.shared_mask_bytes += size
