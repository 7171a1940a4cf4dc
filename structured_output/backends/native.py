"""The core as a backend. It reads our rules as they are."""

from __future__ import annotations

from collections.abc import Callable

from structured_output._core import Core, Grammar, Matcher
from structured_output.tokens.token_filter import TokenFilter


class NativeGrammar:
    __slots__ = ("_core", "_rules", "size")

    def __init__(self, core: Core, rules: Grammar) -> None:
        self._core = core
        self._rules = rules
        self.size = rules.size

    def watch_size(self, on_growth: Callable[[], None]) -> None:
        """It does not grow: what the core finds out about it counts towards `shared_mask_bytes`."""

    def matcher(self, token_filter: TokenFilter, *, has_budget: bool) -> Matcher:
        return self._core.matcher(self._rules, token_filter.for_core)


class NativeBackend:
    def __init__(self, core: Core) -> None:
        self._core = core

    def compile(self, rules: Grammar | None, text: None, *, spells_special: bool) -> NativeGrammar:
        assert rules is not None
        return NativeGrammar(self._core, rules)
