"""Rewrites rules that llguidance's greedy lexer could misread."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from structured_output.language import terms
from structured_output.language.lowering import state_rules
from structured_output.language.members import Members
from structured_output.language.rules import Loop, Rule, Symbol, reachable
from structured_output.language.terms import BLANK, Term, literal
from structured_output.pacing import checkpoint


def by_character(root: Rule) -> Rule:
    """The same language with no term longer than one character, which no lexer can misread."""
    copies: dict[Rule, Rule] = {}

    def copy_rules(start: Rule) -> Rule:
        fresh = [rule for rule in reachable(start) if rule not in copies]
        copies.update((rule, Rule()) for rule in fresh)
        for rule in fresh:
            checkpoint()
            copies[rule].options = [tuple(map(copy, option)) for option in rule.options]
        return copies[start]

    @cache
    def copy(symbol: Symbol) -> Symbol:
        match symbol:
            case Rule():
                return copies[symbol]
            case Loop(body=body, low=low, high=high) | terms.Repeat(item=body, low=low, high=high):
                return Loop(copy(body), low, high)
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

    return copy_rules(root)
