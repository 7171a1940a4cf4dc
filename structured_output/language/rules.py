"""Context-free rules over terms."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from heapq import heapify, heappop, heappush
from math import inf

from structured_output.language import terms
from structured_output.language.terms import Term
from structured_output.pacing import checkpoint


class Rule:
    """A choice among sequences of symbols. `options` may be filled in later, to allow recursion."""

    __slots__ = ("is_json", "options", "shortest")

    def __init__(self, options: Iterable[tuple[Symbol, ...]] = (), *, is_json: bool = False) -> None:
        self.options = list(options)
        self.is_json = is_json  # The root of a JSON value, whose terms suit a greedy lexer.
        self.shortest = inf  # Set by `settle`.


class Loop:
    """`body`, from `low` to `high` times."""

    def __init__(self, body: Symbol, low: int = 0, high: float = inf) -> None:
        self.body, self.low, self.high = body, low, high

    @property
    def shortest(self) -> float:
        return self.low and terms.capped(self.low * self.body.shortest)

    @cached_property
    def again(self) -> Loop:
        """What is left after one round."""
        endless = self.low == 0 and self.high == inf
        return self if endless else Loop(self.body, max(self.low - 1, 0), self.high - 1)


Symbol = Term | Rule | Loop


def sequence(symbols: Iterable[Symbol]) -> Symbol:
    """`symbols` in order, with neighbouring terms joined into one."""
    joined: list[Symbol] = []
    run: list[Term] = []
    for symbol in symbols:
        if isinstance(symbol, Term):
            run.append(symbol)
        else:
            joined += [terms.seq(*run), symbol]
            run = []
    if not joined:
        return terms.seq(*run)
    return Rule([tuple(symbol for symbol in (*joined, terms.seq(*run)) if symbol is not terms.BLANK)])


def choice(symbols: Iterable[Symbol]) -> Symbol:
    symbols = list(symbols)
    regular = terms.alt(symbol for symbol in symbols if isinstance(symbol, Term))
    others: list[Symbol] = [symbol for symbol in symbols if not isinstance(symbol, Term)]
    options = others if others and regular is terms.NOTHING else [regular, *others]
    return options[0] if len(options) == 1 else Rule((option,) for option in options)


def loop(body: Symbol, low: int = 0, high: float = inf) -> Symbol:
    return terms.repeat(body, low, high) if isinstance(body, Term) else Loop(body, low, high)


def innermost(symbol: Symbol) -> Term | Rule:
    while isinstance(symbol, Loop):
        symbol = symbol.body
    return symbol


def reachable(root: Rule) -> dict[Rule, int]:
    """The rules that `root` uses, itself first, each with its distance from `root`."""
    found = {root: 0}
    queue = [root]
    for rule in queue:
        for option in rule.options:
            for symbol in option:
                if type(symbol) is Loop:
                    symbol = innermost(symbol)
                if type(symbol) is Rule and symbol not in found:
                    found[symbol] = found[rule] + 1
                    queue.append(symbol)
    return found


def settle(root: Rule) -> None:
    """Sets each rule's `shortest` and drops what can never end, so that no prefix is a dead end."""
    rules = list(reachable(root))
    _measure(rules)
    for rule in rules:
        if any(_is_dead(innermost(symbol)) for option in rule.options for symbol in option):
            rule.options = [
                tuple(symbol for symbol in option if not _is_dead(innermost(symbol)))
                for option in rule.options
                if not any(map(_is_dead, option))
            ]


def _is_dead(symbol: Symbol) -> bool:
    return symbol.shortest == inf


def _measure(rules: list[Rule]) -> None:
    """Knuth's generalisation of Dijkstra's algorithm: rules are fixed in order of length."""
    users: dict[Rule, list[tuple[int, tuple[Symbol, ...]]]] = {rule: [] for rule in rules}
    queue = []
    for rule in rules:
        rule.shortest = inf
    for index, rule in enumerate(rules):
        for option in rule.options:
            length: float = 0
            for symbol in option:
                length += symbol.shortest
                if type(inner := innermost(symbol) if type(symbol) is Loop else symbol) is Rule:
                    users[inner].append((index, option))
            if length < inf:
                queue.append((length, index))
    heapify(queue)
    while queue:
        length, index = heappop(queue)
        if (rule := rules[index]).shortest == inf:
            checkpoint()
            rule.shortest = terms.capped(length)
            for user, option in users[rule]:
                if (length := sum([symbol.shortest for symbol in option])) < inf:
                    heappush(queue, (length, user))
