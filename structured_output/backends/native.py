"""The core as a backend. It reads our rules as they are."""

from __future__ import annotations

from collections.abc import Callable

from structured_output._core import Core, Grammar, Matcher
from structured_output.backends.interface import Fitted, Lark, Rules, Source
from structured_output.errors import UnsupportedError
from structured_output.language.freezing import MAX_NEEDS, freeze
from structured_output.language.members import Layout, Members
from structured_output.language.terms import Term
from structured_output.tokens.token_filter import TokenFilter


class NativeAbilities:
    name = "native"

    def can_match(self, term: Term) -> bool:
        return True

    def tells_apart(self, repeated: Term, last: Term) -> bool:
        return True  # It has no lexer.

    def fit_members(self, layout: Layout) -> Fitted:
        is_counted = layout.needs.bit_length() <= MAX_NEEDS
        return Fitted(Members(layout if is_counted else layout.uncounted()), is_counted)


class NativeGrammar:
    __slots__ = ("_core", "_rules", "size")

    def __init__(self, core: Core, rules: Grammar) -> None:
        self._core, self._rules, self.size = core, rules, rules.size

    def watch_size(self, on_growth: Callable[[], None]) -> None:
        """It does not grow: what the core finds out about it counts towards `shared_mask_bytes`."""

    def matcher(self, token_filter: TokenFilter, *, has_budget: bool) -> Matcher:
        return self._core.matcher(self._rules, token_filter.for_core)


class NativeBackend:
    abilities = NativeAbilities()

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
