"""The core as a backend. It reads our rules as they are."""

from __future__ import annotations

from collections.abc import Callable

from structured_output._core import Core, Grammar, Matcher
from structured_output.errors import UnsupportedError
from structured_output.language.bounds import CORE_BOUNDS
from structured_output.language.freezing import freeze
from structured_output.language.sources import Lark, Rules, Source
from structured_output.tokens.token_filter import TokenFilter


class NativeGrammar:
    __slots__ = ("_core", "_rules", "size")

    def __init__(self, core: Core, rules: Grammar) -> None:
        self._core, self._rules, self.size = core, rules, rules.size

    def watch_size(self, on_growth: Callable[[], None]) -> None:
        """It does not grow: what the core finds out about it counts towards `shared_mask_bytes`."""

    def matcher(self, token_filter: TokenFilter, *, has_budget: bool) -> Matcher:
        return self._core.matcher(self._rules, token_filter.for_core)


class NativeBackend:
    name = "native"
    bounds = CORE_BOUNDS

    def __init__(self, core: Core) -> None:
        self._core = core

    def compile(self, source: Source, *, spells_special: bool) -> NativeGrammar:
        if not isinstance(source, Rules):
            what = (
                "llguidance's dialect of Lark"
                if isinstance(source, Lark)
                else "token formats or Lark in a tag"
            )
            raise UnsupportedError(f'the native backend cannot read {what}; use backend="auto"')
        return NativeGrammar(self._core, freeze(source.root))
