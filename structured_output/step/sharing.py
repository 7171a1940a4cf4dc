"""Finds the automaton for a request, and keeps all automata within one memory bound."""

from __future__ import annotations

from collections import deque
from functools import lru_cache, partial
from threading import Lock, RLock
from weakref import WeakValueDictionary

from structured_output.compiling.program import Program
from structured_output.language.horizon import Horizon
from structured_output.stats import Stats
from structured_output.step.automaton import Automaton
from structured_output.tokens.token_filter import TokenFilter
from structured_output.tokens.vocabulary import Vocabulary


class SharedMasks:
    def __init__(self, vocabulary: Vocabulary, max_bytes: int, mask_seconds: float, stats: Stats) -> None:
        self.vocabulary, self.mask_seconds, self.stats = vocabulary, mask_seconds, stats
        self.enabled = max_bytes > 0
        self.horizon = Horizon(vocabulary.longest_run)
        self._max_bytes = max_bytes
        self._filter = lru_cache(maxsize=256)(partial(TokenFilter, vocabulary))
        self._known: WeakValueDictionary[object, Automaton] = WeakValueDictionary()
        self._charged: deque[Automaton] = deque()
        self._known_lock = Lock()
        self.lock = RLock()
        """Held while any automaton or matcher is used."""

    def automaton(
        self,
        program: Program | None,
        stops: frozenset[int],
        allowed: frozenset[int] | None,
    ) -> Automaton:
        """A grammar's first request goes solo: most grammars that come once never come again."""
        token_filter = self._filter(stops, allowed, program.named if program else frozenset())
        if program is None:
            return Automaton(self, None, token_filter, is_shared=False)
        is_first, program.was_used = not program.was_used, True
        can_go_solo = program.root is not None and not token_filter.named_stops
        if self._max_bytes and not (is_first and can_go_solo and program.compiled.has_cheap_masks):
            return self.join(program, token_filter)
        return Automaton(self, program, token_filter, is_shared=False, follows=not can_go_solo)

    def join(self, program: Program, token_filter: TokenFilter) -> Automaton:
        if not self.enabled:
            return Automaton(self, program, token_filter, is_shared=False)
        with self._known_lock:
            automaton = self._known.get((program, token_filter))
            if automaton is None:
                automaton = self._known[program, token_filter] = Automaton(
                    self, program, token_filter, is_shared=True
                )
        automaton.recently_used = True
        return automaton

    def charge(self, automaton: Automaton, size: int) -> None:
        if not automaton.cost:
            self._charged.append(automaton)
            # Keeping an automaton keeps its compiled grammar, and a few fixed rows.
            size += 20 * self.vocabulary.words + (automaton.program.compiled.size if automaton.program else 0)
        automaton.cost += size
        self.stats.shared_mask_bytes += size
        if self.stats.shared_mask_bytes > self._max_bytes:
            self.shrink(self._max_bytes)

    def shrink(self, max_bytes: int) -> None:
        """Empties the oldest automata, sparing once each that a new request has joined."""
        while self.stats.shared_mask_bytes > max_bytes:
            automaton = self._charged.popleft()
            if automaton.recently_used:
                automaton.recently_used = False
                self._charged.append(automaton)
            else:
                self.stats.shared_mask_bytes -= automaton.cost
                automaton.cost = 0
                automaton.forget()
