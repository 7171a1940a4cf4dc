"""The core as a backend. It reads our rules as they are."""

from __future__ import annotations

from collections.abc import Callable
from math import inf

from structured_output._core import Core, Grammar, Matcher
from structured_output.backends.interface import Fitted, Lark, Rules, Source
from structured_output.errors import UnsupportedError
from structured_output.language.freezing import MAX_NEEDS, freeze
from structured_output.language.members import Layout, Members
from structured_output.language.terms import Alt, Both, Repeat, Seq, Term
from structured_output.tokens.token_filter import TokenFilter

_MAX_SEARCH = 2_000
"""Five words that must all occur within a length stay below it, and take a seventh of a second for a mask."""


def _dearest_search(term: Term) -> float:
    """About how many states the core may visit, to learn that some patterns no longer fit within a length.

    Each pattern may be met or not, and one of them may be partly read. Two patterns are never too many.
    """
    if term.plain:
        return 0
    match term:
        case Both(include=include, exclude=exclude):
            patterns = [part.shortest for part in include if part.longest == inf]
            is_dear = len(patterns) > 2 and term.longest < inf
            own = 2 ** min(len(patterns), 64) * sum(patterns) if is_dear else 0
            return max(own, *map(_dearest_search, (*include, exclude)))
        case Seq(parts=parts):
            return max(map(_dearest_search, parts))
        case Alt(options=options):
            return max(map(_dearest_search, options))
        case Repeat(item=item):
            return _dearest_search(item)
    return 0


class NativeAbilities:
    name = "native"

    def can_match(self, term: Term) -> bool:
        return _dearest_search(term) <= _MAX_SEARCH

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
