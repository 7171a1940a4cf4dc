"""A string argument whose text has rules of its own, as the input of a custom tool does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from structured_output.constraints.schema.context import Context
from structured_output.language.members import Layout, Members
from structured_output.language.rules import Loop, Rule, Symbol, reachable
from structured_output.language.search import is_empty
from structured_output.language.terms import NOTHING, Term, both


class GivenText(NamedTuple):
    root: Rule
    pointer: str

    @property
    def only_term(self) -> Term | None:
        match self.root.options:
            case [(Term() as only,)]:
                return only
        return None

    def raw(self, banned: Term, context: Context) -> Rule:
        return self.written(lambda term: term, banned, context)

    def written(self, spell: Callable[[Term], Term], banned: Term, context: Context) -> Rule:
        """No term holds a text in `banned`. One that is spelt across two terms is left to the final check."""
        if self.only_term is None or not context.can_match(both([spell(self.only_term)], banned)):
            context.relax((self.pointer,))
        copies = {rule: context.rule([]) for rule in reachable(self.root)}

        def copy(symbol: Symbol) -> Symbol:
            if isinstance(symbol, Loop):
                return Loop(copy(symbol.body), symbol.low, symbol.high)
            if isinstance(symbol, Rule):
                return copies[symbol]
            if isinstance(symbol, Members):
                return symbol._replace(layout=copy_layout(symbol.layout))
            return _without(spell(symbol), banned, context)

        @cache
        def copy_layout(layout: Layout) -> Layout:
            return replace(
                layout,
                keys=[key._replace(symbols=tuple(map(copy, key.symbols))) for key in layout.keys],
                separator=copy(layout.separator),
                close=tuple(map(copy, layout.close)),
                close_empty=tuple(map(copy, layout.close_empty)),
            )

        for rule, twin in copies.items():
            twin.options = [tuple(map(copy, option)) for option in rule.options]
        return copies[self.root]


def _without(term: Term, banned: Term, context: Context) -> Term:
    if is_empty(both([term, banned])) or not context.can_match(guarded := both([term], banned)):
        return term
    return NOTHING if is_empty(guarded) else guarded
