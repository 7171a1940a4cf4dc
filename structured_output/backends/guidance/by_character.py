"""Rewrites rules that llguidance's greedy lexer could misread."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from math import inf

from structured_output.language import terms
from structured_output.language.lowering import state_rules
from structured_output.language.members import Members
from structured_output.language.rules import Loop, Rule, Symbol, reachable
from structured_output.language.terms import BLANK, Term, literal

_ROUND_DEPTH = 8


def by_character(root: Rule) -> Rule:
    """The same language with no term longer than one character, which no lexer can misread."""
    copies: dict[Rule, Rule] = {}

    def copy_rules(start: Rule) -> Rule:
        fresh = [rule for rule in reachable(start) if rule not in copies]
        copies.update((rule, Rule()) for rule in fresh)
        for rule in fresh:
            copies[rule].options = [tuple(map(copy, option)) for option in rule.options]
        return copies[start]

    @cache
    def copy(symbol: Symbol) -> Symbol:
        match symbol:
            case Rule():
                return copies.get(symbol) or copy_rules(symbol)
            case Loop(body=body, low=low, high=high) | terms.Repeat(item=body, low=low, high=high):
                return Loop(copy(least_round(body, _ROUND_DEPTH) if high == inf else body), low, high)
            case Members(layout=layout):
                copied = replace(
                    layout,
                    keys=[key._replace(symbols=tuple(map(copy, key.symbols))) for key in layout.keys],
                    separator=copy(layout.separator),
                    close=tuple(map(copy, layout.close)),
                    close_empty=tuple(map(copy, layout.close_empty)),
                )
                return Members(copied)
            case Term(plain=False):
                return copy_rules(state_rules(symbol))
            case terms.Text(text=text) if len(text) > 1:
                return Rule([tuple(map(literal, text))])
            case terms.Seq(parts=parts):
                return Rule([tuple(map(copy, parts))])
            case terms.Alt(options=options):
                return Rule((copy(option),) for option in options)
        return Rule([()]) if symbol is BLANK else symbol

    @cache
    def least_round(body: Symbol, depth: int) -> Symbol:
        """A body that gives an endless loop the same texts in fewer ways: `(a+ b?)*` is `(a b?)*`.

        The parser would follow each way to share a run among the rounds.
        """
        options: list[tuple[Symbol, ...]]
        match body:
            case Loop(body=item, low=0 | 1) | terms.Repeat(item=item, low=0 | 1) if body.high == inf:
                return least_round(item, depth) if body.low else Loop(least_round(item, depth), 0, 1)
            case Rule() if depth:
                options = body.options
            case terms.Alt(plain=True) if depth:
                options = [(option,) for option in body.options]
            case terms.Seq(plain=True) if depth:
                options = [body.parts]
            case _:
                return body
        shortened = [least_option(option, depth - 1) for option in options]
        return body if shortened == options else Rule(shortened)

    def least_option(option: tuple[Symbol, ...], depth: int) -> tuple[Symbol, ...]:
        """Only a part that can be the whole of a round may hand its own rounds to the loop."""
        needed = [at for at, part in enumerate(option) if not _is_optional(part)]
        free = range(len(option)) if not needed else needed if len(needed) == 1 else ()
        return tuple(least_round(part, depth) if at in free else part for at, part in enumerate(option))

    return copy_rules(root)


def _is_optional(symbol: Symbol) -> bool:
    """True only if `symbol` surely has the empty text."""
    if isinstance(symbol, Term):
        return symbol.nullable
    return symbol.low == 0 if isinstance(symbol, Loop) else isinstance(symbol, Rule) and symbol.shortest == 0
