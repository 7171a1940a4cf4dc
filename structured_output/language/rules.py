"""Context-free rules over terms."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from heapq import heapify, heappop, heappush
from math import inf

from structured_output._core import Grammar, Kind
from structured_output.language import terms
from structured_output.language.members import Members, length_of
from structured_output.language.terms import Term


class Rule:
    """A choice among sequences of symbols. `options` may be filled in later, to allow recursion."""

    __slots__ = ("has_distinct_terms", "is_text_or_json", "options", "shortest")
    kind = Kind.RULE

    def __init__(
        self, options: Iterable[tuple[Symbol, ...]] = (), *, has_distinct_terms: bool = False
    ) -> None:
        self.options = list(options)
        self.has_distinct_terms = has_distinct_terms
        """Whether it is known that, as in JSON, no term inside can be taken for the start of a rival."""
        self.is_text_or_json = False
        """Whether its two options are raw text and a JSON container, which may start alike all the same."""
        self.shortest = inf  # Set by `settle`.


class Loop:
    """`body`, from `low` to `high` times."""

    kind = Kind.LOOP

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


class Mark(Rule):
    """Matches the empty text. `Recogniser.open_marks` tells which are still ahead."""

    __slots__ = ("label",)
    kind = Kind.MARK

    def __init__(self, label: int) -> None:
        super().__init__([()])
        self.label, self.shortest = label, 0


class Tokens(Rule):
    """One whole token, whatever its bytes: one of `ids` or, if it is negated, any other."""

    __slots__ = ("ids", "is_negated")
    kind = Kind.TOKENS

    def __init__(self, ids: Iterable[int], *, is_negated: bool) -> None:
        super().__init__()
        self.ids = sorted(set(ids))
        self.is_negated = is_negated
        self.shortest = 1


class Frozen(Rule):
    """A rule that is frozen already. Only the core can read it, and `settle` leaves it alone."""

    __slots__ = ("grammar",)
    kind = Kind.PART

    def __init__(self, grammar: Grammar, shortest: float) -> None:
        super().__init__()
        self.grammar, self.shortest = grammar, shortest


Symbol = Term | Rule | Loop | Members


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


def outline(members: Members) -> Rule:
    """A rule with every text of `members` and more: any of its keys, any number of times."""
    layout = members.layout
    member = Rule(key.symbols for key in layout.keys)
    more = Rule([(layout.separator, member)])
    rule = Rule([(member, Loop(more), *layout.close)])
    if members.may_close:
        rule.options.append(layout.close_empty)
    member.shortest = min((key.shortest for key in layout.keys), default=inf)
    more.shortest = layout.separator.shortest + member.shortest
    rule.shortest = members.shortest
    return rule


def innermost(symbol: Symbol) -> Term | Rule | Members:
    while isinstance(symbol, Loop):
        symbol = symbol.body
    return symbol


def rules_in(symbols: Iterable[Symbol]) -> list[Rule]:
    """The rules among `symbols`, and those in their loops and members."""
    rules = []
    for symbol in symbols:
        if type(symbol) is Rule:
            rules.append(symbol)
        elif type(symbol) is Loop:
            rules += rules_in((symbol.body,))
        elif type(symbol) is Members:
            rules += rules_in(symbol.layout.symbols())
    return rules


def reachable(root: Rule) -> dict[Rule, int]:
    """The rules that `root` uses, itself first, each with its distance from `root`."""
    found = {root: 0}
    queue = [root]
    for rule in queue:
        for option in rule.options:
            for used in rules_in(option):
                if used not in found:
                    found[used] = found[rule] + 1
                    queue.append(used)
    return found


def settle(root: Rule) -> None:
    """Sets each rule's `shortest` and drops what can never end, so that no prefix is a dead end."""
    rules = list(reachable(root))
    _measure(rules)
    for rule in rules:
        rule.options = [_live_part(option) for option in rule.options if length_of(option) < inf]


def _live_part(option: tuple[Symbol, ...]) -> tuple[Symbol, ...]:
    for symbol in option:
        if type(symbol) is Members:
            symbol.layout.drop_dead_keys()
        elif type(symbol) is Loop and innermost(symbol).shortest == inf:
            option = tuple([other for other in option if other is not symbol])
    return option


def _measure(rules: list[Rule]) -> None:
    """Knuth's generalisation of Dijkstra's algorithm: rules are fixed in order of length."""
    users: defaultdict[Rule, list[tuple[int, tuple[Symbol, ...]]]] = defaultdict(list)
    queue = []
    for rule in rules:
        rule.shortest = inf
    for index, rule in enumerate(rules):
        for option in rule.options:
            if (length := length_of(option)) < inf:
                queue.append((length, index))
            if length == inf or _has_counted_members(option):
                # Otherwise the option's shortest text needs no rule, so no rule can change it.
                for used in set(rules_in(option)):
                    users[used].append((index, option))
    heapify(queue)
    while queue:
        length, index = heappop(queue)
        if (rule := rules[index]).shortest == inf:
            rule.shortest = terms.capped(length)
            for user, option in users.get(rule, ()):
                if rules[user].shortest == inf and (length := length_of(option)) < inf:
                    heappush(queue, (length, user))


def _has_counted_members(option: tuple[Symbol, ...]) -> bool:
    return Members in map(type, option) and any(type(s) is Members and s.layout.is_counted for s in option)
