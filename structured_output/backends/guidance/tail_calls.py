"""Writes right recursion as a loop. In llguidance, a token costs the square of the depth of such recursion.

A rule `r: rounds r | exits` has the same texts as `r: rounds* exits`, whatever the two parts hold.
"""

from __future__ import annotations

from typing import NamedTuple

from structured_output.language.rules import Loop, Rule, Symbol, reachable

Options = list[tuple[Symbol, ...]]

_MAX_OPENED = 32


class _Split(NamedTuple):
    """Some texts as `rounds` and then the rule, or else `exits`."""

    rounds: Options
    exits: Options


def loops_for_tail_calls(root: Rule) -> dict[Rule, Options]:
    """New options for each rule that is found at the end of one of its own."""
    replaced: dict[Rule, Options] = {}
    for rule in () if root.has_distinct_terms else reachable(root):  # A JSON value ends with a bracket.
        rounds, exits = _TailSplitter(rule).split(rule.options)
        if rounds and exits:
            replaced[rule] = [(Loop(Rule(rounds)), Rule(exits))]
    return replaced


class _TailSplitter:
    def __init__(self, rule: Rule) -> None:
        self._known: dict[Symbol, _Split | None] = {rule: _Split([()], [])}

    def split(self, options: Options) -> _Split:
        rounds: Options = []
        exits: Options = []
        for option in options:
            last = self._split_symbol(option[-1]) if option else None
            if last is None:
                exits.append(option)
                continue
            rounds.append((*option[:-1], Rule(last.rounds)))
            if last.exits:
                exits.append((*option[:-1], Rule(last.exits)))
        return _Split(rounds, exits)

    def _split_symbol(self, symbol: Symbol) -> _Split | None:
        """None if a short look does not find the rule at its end."""
        if symbol in self._known or len(self._known) > _MAX_OPENED:
            return self._known.get(symbol)
        if isinstance(symbol, Rule):
            options = symbol.options
        elif isinstance(symbol, Loop) and (symbol.low, symbol.high) == (0, 1):
            options = [(symbol.body,), ()]
        else:
            return None
        self._known[symbol] = None  # If it is met again inside itself, it stays whole.
        if (split := self.split(options)).rounds:
            self._known[symbol] = split
        return self._known[symbol]
