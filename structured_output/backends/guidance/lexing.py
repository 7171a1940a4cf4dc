"""Tells whether a greedy lexer reads a grammar as it is written.

Such a lexer ends a term only when none of the terms under way can take the next character. So it
loses texts if one term may end where it, or a rival, could go on. The test here errs towards "no".
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import product

from structured_output.language.members import Members
from structured_output.language.rules import Loop, Rule, Symbol, innermost, outline
from structured_output.language.search import TooLargeError, branches, is_empty
from structured_output.language.terms import (
    ANYTHING,
    NOTHING,
    Term,
    Text,
    both,
    chars,
    one_of,
    seq,
    without_blank,
)

_MAX_PAIRS = 50_000
_MAX_FLOWS = 300_000
_NUMBER_CHARS = one_of("0123456789.eE+-")

Unit = Term | Rule
"""A term, or a whole rule that `has_distinct_terms`, such as a JSON value."""


def suits_greedy_lexer(root: Rule) -> bool:
    if root.has_distinct_terms or (
        len(root.options) == len(root.options[0]) == 1 and isinstance(root.options[0][0], Term)
    ):
        return True
    try:
        first, follow = _first_and_follow(root)
    except TooLargeError:
        return False
    # JSON values that run side by side end together, so what follows them competes too.
    after_json = set().union(*(units for unit, units in follow.items() if isinstance(unit, Rule)))
    rivals = {frozenset(first), frozenset(after_json), *map(frozenset, follow.values())}
    if sum(len(units) * sum(not isinstance(unit, Text) for unit in units) for units in rivals) > _MAX_PAIRS:
        return False
    # Many units, such as the calls of all tools, have the same followers.
    next_char = cache(lambda units: _alike_in_first_byte(_first_chars(units)))
    next_chars = {unit: next_char(frozenset(units)) for unit, units in follow.items()}
    pairs = {pair for units in rivals for pair in _pairs(units)}
    return not any(_clash(unit, rival, next_chars[unit]) for unit, rival in pairs)


def _pairs(units: frozenset[Unit]) -> Iterator[tuple[Unit, Unit]]:
    """Those that could clash. Of fixed texts, such as the names of many tools, one must begin the other."""
    texts = sorted((unit for unit in units if isinstance(unit, Text)), key=lambda unit: unit.text)
    others = units.difference(texts)
    yield from product(others, units)
    yield from product(texts, others)
    beginnings: list[Text] = []
    for text in texts:
        while beginnings and not text.text.startswith(beginnings[-1].text):
            beginnings.pop()
        yield from ((beginning, text) for beginning in beginnings)
        beginnings.append(text)


def _clash(unit: Unit, rival: Unit, next_char: Term) -> bool:
    if isinstance(unit, Text) and isinstance(rival, Text):
        return rival.text.startswith(unit.text) and next_char.matches(rival.text[len(unit.text) :][:1])
    if not _overlap(_first_chars({unit}), _first_chars({rival})):
        return False
    if isinstance(unit, Rule) and isinstance(rival, Rule):
        return _overlap(_first_chars({unit}), _NUMBER_CHARS) and _overlap(next_char, _NUMBER_CHARS)
    if isinstance(unit, Rule) or isinstance(rival, Rule):
        return True
    text = without_blank(unit)
    return (unit is not rival and _overlap(text, rival)) or _overlap(seq(text, next_char, ANYTHING), rival)


def _alike_in_first_byte(term: Term) -> Term:
    """The lexer decides to go on when it sees the first byte of a character."""
    return chars((_byte_block(low)[0], _byte_block(high)[1]) for low, high in _first_ranges(term))


def _byte_block(point: int) -> tuple[int, int]:
    """The first and last code points whose UTF-8 starts with the same byte as that of `point`."""
    size = len(chr(point).encode())
    later_bits = (1 << 6 * (size - 1)) - 1
    return max(point & ~later_bits, (0, 0x80, 0x800, 0x10000)[size - 1]), min(point | later_bits, 0x10FFFF)


def _overlap(left: Term, right: Term) -> bool:
    return left is not NOTHING and not is_empty(both([left, right]))


def _first_chars(units: set[Unit]) -> Term:
    leading: list[Term] = []
    todo: list[Unit | Members] = list(units)
    for unit in todo:
        if isinstance(unit, Term):
            leading.append(unit)
        elif isinstance(unit, Members):
            todo.append(outline(unit))
        else:
            for option in filter(None, unit.options):
                head = innermost(option[0])
                # A JSON value may begin with optional space, and with nothing else that is optional.
                todo += [head, *map(innermost, option[1:2])] if head.shortest == 0 else [head]
    return chars(pair for term in leading for pair in _first_ranges(term))


@lru_cache(maxsize=4096)
def _first_ranges(term: Term) -> list[tuple[int, int]]:
    return [pair for ranges in branches(term).values() for pair in ranges]


def _first_and_follow(root: Rule) -> tuple[set[Unit], dict[Unit, set[Unit]]]:
    """The units that may come first, and those that may follow each unit."""
    first: dict[Symbol, set[Unit]] = {}
    follow: dict[Symbol, set[Unit]] = {root: set()}
    flows: list[tuple[set[Unit], set[Unit]]] = []

    def link(parent: Symbol, symbols: tuple[Symbol, ...]) -> None:
        opening = True
        pending: list[set[Unit]] = []
        for symbol in symbols:
            if len(flows) > _MAX_FLOWS:
                raise TooLargeError
            if symbol not in first:
                first[symbol], follow[symbol] = set(), set()
                todo.append(symbol)
            flows.extend((first[symbol], target) for target in [first[parent]] * opening + pending)
            nullable = symbol.nullable if isinstance(symbol, Term) else symbol.shortest == 0
            opening &= nullable
            pending = [*pending, follow[symbol]] if nullable else [follow[symbol]]
        flows.extend((follow[parent], target) for target in pending)

    first[root] = set()
    todo: list[Symbol] = [root]
    units: list[Unit] = []
    for symbol in todo:
        if isinstance(symbol, Loop):
            link(symbol, (symbol.body,))
            if symbol.high > 1:
                flows.append((first[symbol.body], follow[symbol.body]))
        elif isinstance(symbol, Members):
            link(symbol, (outline(symbol),))
        elif isinstance(symbol, Rule) and not symbol.has_distinct_terms:
            for option in symbol.options:
                link(symbol, option)
        else:
            first[symbol].add(symbol)
            units.append(symbol)
    while any([_pour(source, target) for source, target in flows + flows[::-1]]):  # noqa: C419
        pass
    return first[root], {unit: follow[unit] for unit in units}


def _pour(source: set[Unit], target: set[Unit]) -> bool:
    size = len(target)
    target |= source
    return len(target) > size
