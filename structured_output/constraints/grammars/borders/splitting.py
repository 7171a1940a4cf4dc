"""Splits each rule by the border at its start and the borders at its end.

First it finds the exits of each symbol from each border at which it can start. Then it writes a copy of
a rule for each set of exits that some user needs. A border that makes no difference to what follows causes no
copy, so a grammar such as JSON comes out as it went in.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping
from functools import cache
from math import inf
from typing import NamedTuple

from structured_output.constraints.grammars.borders.border import FREE, START, Border, Exit
from structured_output.constraints.grammars.borders.terminal import Terminal
from structured_output.errors import StructuredOutputError
from structured_output.language.rules import Loop, Rule, Symbol
from structured_output.language.terms import ANYTHING
from structured_output.limits import Limits

Symbols = tuple[Symbol, ...]
Exits = dict[Exit, None]  # A set with an order, so that every process writes the same rules.

_MAX_BORDERS = 1_000
_MAX_SEQUENCE = 16
_PARTS_PER_RULE = 4  # Each group, loop and terminal is a rule here, and most of them are joined again.


class Split(NamedTuple):
    root: Rule
    origins: dict[Rule, Symbol]
    """What each new rule is a copy of."""


class _Start(NamedTuple):
    symbol: Symbol
    entry: Border


def split(root: Rule, terminals: Mapping[Symbol, Terminal], limits: Limits) -> Split:
    """`root` is settled, and has nothing but rules and loops above the rules that stand for `terminals`."""
    return _Splitter(root, terminals, limits).split()


class _Splitter:
    def __init__(self, root: Rule, terminals: Mapping[Symbol, Terminal], limits: Limits) -> None:
        self._root, self._terminals, self._limits = root, terminals, limits
        self._options: dict[Symbol, list[Symbols]] = {}
        self._led_by: dict[Symbol, list[Symbol]] = {}
        """For each symbol, those that can begin with it."""
        self._unfold()
        self._needing_last = self._led(symbol for symbol, each in terminals.items() if each.needs_last)
        self._minding = cache(
            lambda ahead: self._led(symbol for symbol, each in terminals.items() if each.minds(ahead))
        )
        self._exits: dict[_Start, Exits] = {}
        self._users: dict[_Start, dict[_Start, None]] = {}
        self._stale: dict[_Start, None] = {}
        self._borders: set[Exit] = set()
        self._copies: dict[tuple[_Start, frozenset[Exit]], Rule] = {}
        self._unwritten: deque[tuple[Rule, _Start, frozenset[Exit]]] = deque()
        self._choice = cache(Rule)
        self._start = cache(self._new_start)
        self._widened = cache(self._new_widened)

    def split(self) -> Split:
        start = self._start(self._root, START)
        self._find_exits(start)
        ends = [exit for exit in self._exits[start] if exit is None or exit.ahead.nullable]
        root = Rule([self._copy(start, ends)] if ends else [])
        while self._unwritten:
            rule, start, wanted = self._unwritten.popleft()
            rule.options = self._written(start, wanted)
        return Split(root, {rule: start.symbol for (start, _), rule in self._copies.items()})

    # The shape of the grammar.

    def _unfold(self) -> None:
        todo: list[Symbol] = [self._root]
        for symbol in todo:
            if symbol in self._options or symbol in self._terminals:
                continue
            assert isinstance(symbol, Rule | Loop)
            options = _rounds(symbol) if isinstance(symbol, Loop) else list(map(_shortened, symbol.options))
            self._options[symbol] = options
            for option in options:
                todo += option
                for part in option:
                    self._led_by.setdefault(part, []).append(symbol)
                    if part.shortest:
                        break

    def _led(self, firsts: Iterable[Symbol]) -> set[Symbol]:
        """`firsts`, and the symbols that can begin with one of them."""
        found = set(firsts)
        todo = list(found)
        while todo:
            new = set(self._led_by.get(todo.pop(), ())) - found
            found |= new
            todo += new
        return found

    def _new_start(self, symbol: Symbol, border: Border) -> _Start:
        """Keeps only as much of `border` as makes a difference to `symbol`."""
        last = border.last if symbol in self._needing_last else FREE.last
        minds = border.ahead is not ANYTHING and symbol in self._minding(border.ahead)
        return _Start(symbol, Border(last, border.ahead if minds else ANYTHING))

    # The exits of each symbol.

    def _find_exits(self, first: _Start) -> None:
        self._exits[first], self._stale[first] = {}, None
        while self._stale:
            stale, self._stale = self._stale, {}
            for start in reversed(stale):
                exits = self._exits[start]
                before = len(exits)
                for option in self._options[start.symbol]:
                    exits |= self._walk(start, option)[-1]
                if len(exits) > before:
                    self._stale |= self._users.get(start, {})

    def _walk(self, user: _Start, option: Symbols) -> list[Exits]:
        """The borders that can stand before each symbol of `option`, and after the last."""
        reached: list[Exits] = [{None: None}]
        for symbol in option:
            after: Exits = {}
            for start, borders in self._starts(symbol, reached[-1], user.entry).items():
                exits = self._known_exits(start, user)
                after |= {exit: None for exit in exits if exit}
                after |= dict.fromkeys(borders if None in exits else ())
            reached.append(after)
        return reached

    def _starts(self, symbol: Symbol, borders: Exits, entry: Border) -> dict[_Start, list[Exit]]:
        starts: dict[_Start, list[Exit]] = {}
        for border in borders:
            starts.setdefault(self._start(symbol, border or entry), []).append(border)
        return starts

    def _known_exits(self, start: _Start, user: _Start) -> Exits:
        if start not in self._exits:
            self._limits.check("max_rules", len(self._exits) // _PARTS_PER_RULE, "the grammar")
            if terminal := self._terminals.get(start.symbol):
                self._exits[start] = terminal.exits(start.entry)
                self._count_borders(self._exits[start])
            else:
                self._exits[start], self._stale[start] = {}, None
        self._users.setdefault(start, {})[user] = None
        return self._exits[start]

    def _count_borders(self, exits: Exits) -> None:
        self._borders.update(exits)
        if len(self._borders) > _MAX_BORDERS:
            raise StructuredOutputError(
                f"unsupported grammar: its terminals put over {_MAX_BORDERS} different conditions "
                "on the text after them"
            )

    # The copies.

    def _copy(self, start: _Start, exits: Iterable[Exit]) -> Symbols:
        """The texts of a symbol that leave one of `exits`."""
        wanted = frozenset(exits)
        if wanted == {None}:
            return ()
        if (start, wanted) not in self._copies:
            self._limits.check("max_rules", len(self._copies) // _PARTS_PER_RULE, "the grammar")
            rule = self._copies[start, wanted] = Rule()
            self._unwritten.append((rule, start, wanted))
        return (self._copies[start, wanted],)

    def _written(self, start: _Start, wanted: frozenset[Exit]) -> list[Symbols]:
        if terminal := self._terminals.get(start.symbol):
            return [(terminal.texts(start.entry, wanted),)]
        if isinstance(start.symbol, Loop) and (options := self._as_loop(start.symbol, start.entry, wanted)):
            return options
        return [way for option in self._options[start.symbol] for way in self._ways(start, option, wanted)]

    def _as_loop(self, loop: Loop, entry: Border, wanted: frozenset[Exit]) -> list[Symbols] | None:
        """A loop stays one if all its rounds start alike. Then only its last round depends on `wanted`."""
        if loop.high < 2:
            return None
        body = self._start(loop.body, entry)
        exits = [exit for exit in self._exits[body] if exit]
        if any(self._start(loop.body, exit) != body for exit in exits):
            return None
        [any_round] = self._copy(body, exits)
        low = 0 if None in self._exits[body] else loop.low
        if wanted.issuperset(exits):
            return [(Loop(any_round, low if None in wanted else max(low, 1), loop.high),)]
        rounds = Loop(any_round, max(low - 1, 0), loop.high - 1), *self._copy(body, wanted - {None})
        return [rounds, ()] if None in wanted else [rounds]

    def _ways(self, user: _Start, option: Symbols, wanted: frozenset[Exit]) -> list[Symbols]:
        """Works from the end of `option`, and knows at each point what is left to write from each border."""
        *befores, ends = self._walk(user, option)
        left: dict[Exit, tuple[Symbols, ...]] = {exit: ((),) for exit in ends if exit in wanted}
        for symbol, borders in zip(reversed(option), reversed(befores), strict=True):
            rests = {
                exit: ways[0] if len(ways) == 1 else (self._choice(ways),) for exit, ways in left.items()
            }
            left = {}
            for start, alike in self._starts(symbol, borders, user.entry).items():
                # The borders of one start differ only in what is left if the symbol is empty.
                known: dict[Symbols | None, tuple[Symbols, ...]] = {}
                for border in alike:
                    if (if_empty := rests.get(border)) not in known:
                        known[if_empty] = self._joined(start, {**rests, None: if_empty})
                    if known[if_empty]:
                        left[border] = known[if_empty]
        return list(left.get(None, ()))

    def _joined(self, start: _Start, rests: Mapping[Exit, Symbols | None]) -> tuple[Symbols, ...]:
        """The symbol and then the rest. The exits after which the same rest is left share one copy."""
        groups: dict[Symbols, list[Exit]] = {}
        for exit in self._exits[start]:
            if (rest := rests.get(exit)) is not None:
                groups.setdefault(rest, []).append(exit)
        return tuple(
            (*self._copy(start, self._widened(start, tuple(group))), *rest) for rest, group in groups.items()
        )

    def _new_widened(self, start: _Start, group: tuple[Exit, ...]) -> frozenset[Exit]:
        """Adds the exits that ask no more than one in `group`. That makes more copies equal."""
        wanted = frozenset(group)
        others = [exit for exit in self._exits[start] if exit and exit not in wanted]
        return wanted.union(
            exit for exit in others if any(own and exit.asks_no_more_than(own) for own in group)
        )


def _rounds(loop: Loop) -> list[Symbols]:
    """A loop as options. Each step halves a count, so that a large one needs few rules."""
    body, low, high = loop.body, loop.low, loop.high
    if high <= 1:
        return [(body,) * count for count in range(low, int(high) + 1)]
    if high == inf and low <= 1:
        return [(body,) * low, (loop, body)]
    if 0 < low < high:
        return [(Loop(body, low, low), Loop(body, 0, high - low))]
    if high % 2 == 0 and low == 0:
        return [(), (body, Loop(body, 0, high - 1))]
    pairs = Loop(_rule_of((body, body)), low // 2, high // 2)
    return [(pairs, Loop(body, low % 2, high % 2))]


def _shortened(option: Symbols) -> Symbols:
    """A long sequence would be walked and copied again for each of its symbols."""
    while len(option) > _MAX_SEQUENCE:
        option = tuple(
            _rule_of(option[at : at + _MAX_SEQUENCE]) for at in range(0, len(option), _MAX_SEQUENCE)
        )
    return option


def _rule_of(option: Symbols) -> Rule:
    rule = Rule([option])
    rule.shortest = sum(symbol.shortest for symbol in option)
    return rule
