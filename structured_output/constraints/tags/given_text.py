"""A string argument whose text has rules of its own, as the input of a custom tool does."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from structured_output.constraints.schema.context import Context
from structured_output.constraints.schema.strings import escaped
from structured_output.language.rules import Loop, Rule, Symbol, reachable
from structured_output.language.search import is_empty
from structured_output.language.terms import NOTHING, Term, both


class GivenText(NamedTuple):
    root: Rule
    pointer: str

    def escaped(self, quote: str, banned: Term, context: Context) -> Rule:
        """As it stands between two of `quote`."""
        return self._written(lambda term: escaped(term, quote), banned, context)

    def raw(self, banned: Term, context: Context) -> Rule:
        return self._written(lambda term: term, banned, context)

    def _written(self, spell: Callable[[Term], Term], banned: Term, context: Context) -> Rule:
        """No term holds a text in `banned`. One that is spelt across two terms is left to the final check."""
        match self.root.options:
            case [(Term() as only,)] if context.engine.can_match(both([spell(only)], banned)):
                pass
            case _:
                context.relax((self.pointer,))
        copies = {rule: context.rule([]) for rule in reachable(self.root)}

        def copy(symbol: Symbol) -> Symbol:
            if isinstance(symbol, Loop):
                return Loop(copy(symbol.body), symbol.low, symbol.high)
            if isinstance(symbol, Rule):
                return copies[symbol]
            assert isinstance(symbol, Term), "a grammar has no members"
            return _without(spell(symbol), banned, context)

        for rule, twin in copies.items():
            twin.options = [tuple(map(copy, option)) for option in rule.options]
        return copies[self.root]


def _without(term: Term, banned: Term, context: Context) -> Term:
    if is_empty(both([term, banned])) or not context.engine.can_match(guarded := both([term], banned)):
        return term
    return NOTHING if is_empty(guarded) else guarded
