"""Makes a backend of llguidance or xgrammar: stop tokens, special tokens and faults are handled here.

An engine sees no real stop token. It is given one more id, past the vocabulary, as its own EOS.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from time import thread_time
from typing import Any, Self, TypeVar

from structured_output._core import Core, Grammar, Matcher
from structured_output.backends.interface import (
    DeadEndError,
    Engine,
    EngineError,
    EngineGrammar,
    EngineParser,
)
from structured_output.errors import StructuredOutputError
from structured_output.stats import Stats
from structured_output.tokens.token_filter import TokenFilter
from structured_output.tokens.vocabulary import allows, edited

T = TypeVar("T")

_MAX_SLOW_MASKS = 3


class EngineBackend:
    def __init__(self, engine: Engine, core: Core, mask_seconds: float, stats: Stats) -> None:
        self._engine = engine
        self.core = core
        self.mask_seconds = mask_seconds
        self.stats = stats

    def compile(self, rules: Grammar | None, text: Any, *, spells_special: bool) -> CompiledByEngine:
        return CompiledByEngine(self, self._engine.compile(text, spells_special=spells_special), rules)


@dataclass(slots=True)
class CompiledByEngine:
    backend: EngineBackend
    grammar: EngineGrammar
    rules: Grammar | None
    """None if the engine has read the constraint itself."""

    @property
    def size(self) -> int:
        return self.grammar.size + (self.rules.size if self.rules else 0)

    def watch_size(self, on_growth: Callable[[], None]) -> None:
        self.grammar.watch_size(on_growth)

    def matcher(self, token_filter: TokenFilter, *, has_budget: bool) -> EngineMatcher:
        rules = self.rules if has_budget else None
        follower = rules and self.backend.core.matcher(rules, token_filter.for_core)
        return EngineMatcher(self, token_filter, follower)


class EngineMatcher:
    """`follower` goes through the same rules on the core, since an engine knows no endings."""

    def __init__(
        self, compiled: CompiledByEngine, token_filter: TokenFilter, follower: Matcher | None
    ) -> None:
        self._compiled = compiled
        self._filter = token_filter
        self._follower = follower
        self._tokens: list[int] = []
        self._has_stop = False
        self._slow_masks = 0
        self._row: bytes | None = None
        self._parser: EngineParser | None = None
        """It has taken `_tokens`. It is None while it is being used, so any exception leaves it rebuilt."""

    def tokens(self, start: int, /) -> list[int]:
        return self._tokens[start:]

    def take(self, token: int, /) -> bool:
        if not self._allows(token):
            return False
        if token in self._filter.stops:
            self._has_stop = True
            return True
        self._ask(lambda parser: parser.consume([token]), at_dead_end=None)
        self._tokens.append(token)
        self._row = None
        if self._follower is not None and not self._follower.accept([token]):
            self._follower = None  # The engine has gone where no text can be completed.
        return True

    def rollback(self, count: int, /) -> None:
        count -= self._has_stop
        self._has_stop = False
        if count:
            parser = self._parser
            self._parser = None
            self._row = None
            del self._tokens[-count:]
            if parser is not None:
                parser.rollback(count)
            if self._follower is not None:
                self._follower.rollback(count)
            self._parser = parser

    def row(self) -> bytes:
        if self._row is None:
            started = thread_time()
            row = self._ask(self._compute_row, at_dead_end=b"")
            self._note_time(thread_time() - started)
            self._row = row
        return self._row

    def is_complete(self) -> bool:
        return self._ask(lambda parser: parser.is_complete(), at_dead_end=False)

    def tokens_to_end(self) -> int:
        return 1 if self._follower is None else self._follower.tokens_to_end()

    def row_within(self, left: int, /) -> bytes | None:
        if self._follower is not None:
            fitting = self._follower.row_within(left)
        else:  # No ending is known, but the last token must be a stop token.
            fitting = None if left > 1 else self._filter.stop_row if left == 1 else b""
        if fitting is None:
            return None
        narrowed = self._filter.common(self.row(), fitting)
        return None if narrowed == self.row() else narrowed

    def copy(self) -> Self:
        twin = copy(self)
        twin._tokens = self._tokens[:]
        twin._parser = self._parser and self._parser.copy()
        twin._follower = self._follower and self._follower.copy()
        return twin

    def release(self) -> None:
        self._parser = self._row = None

    def _allows(self, token: int) -> bool:
        # An engine that has read the grammar itself may validate other tokens than its masks allow.
        if token in self._filter.stops or self._compiled.rules is None:
            return allows(self.row(), token)
        is_text = allows(self._filter.text_row, token)
        return is_text and self._ask(lambda parser: parser.allows(token), at_dead_end=False)

    def _ask(self, use: Callable[[EngineParser], T], at_dead_end: T) -> T:
        """A parser can be broken by another that shares its lexer, so a fault gets one more try."""
        try:
            return self._use(use, isolated=False)
        except EngineError:
            try:
                return self._use(use, isolated=True)
            except DeadEndError:
                return at_dead_end  # After a draft, this must not fail the request.

    def _use(self, use: Callable[[EngineParser], T], *, isolated: bool) -> T:
        parser = self._parser
        self._parser = None
        if parser is None:
            parser = self._compiled.grammar.parser(isolated=isolated)
            parser.consume(self._tokens)
        result = use(parser)
        self._parser = parser
        return result

    def _compute_row(self, parser: EngineParser) -> bytes:
        self._compiled.backend.stats.engine_rows += 1
        mask = parser.mask()
        row = self._filter.row_of(mask, is_complete=parser.is_complete())
        # A stop token that the grammar spells out, such as the end of a tool call, may complete it.
        for token in self._filter.named_stops:
            if allows(mask.tobytes(), token):
                probe = parser.copy()
                probe.consume([token])
                if probe.is_complete():
                    row = edited(row or self._filter.nothing, [token])
        return row

    def _note_time(self, seconds: float) -> None:
        limit = self._compiled.backend.mask_seconds
        self._slow_masks += seconds > limit
        if self._slow_masks >= _MAX_SLOW_MASKS:
            problem = f"masks keep taking longer than the limit mask_seconds={limit:g}"
            raise StructuredOutputError(problem, kind="limit")
