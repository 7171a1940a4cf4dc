"""Bounds how many characters an output can come to owe before it may end."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from structured_output.language.members import Members
from structured_output.language.rules import Loop, Rule, Symbol
from structured_output.language.terms import Alt, Both, Repeat, Seq, Term


class Debts(NamedTuple):
    in_term: float
    """To end a term that has begun."""
    in_rules: float
    """To end the rules around it, without recursion."""
    each_recursion: float


def debts_of(root: Rule) -> Debts:
    owed: dict[Rule, float] = {root: 0}
    open_rules = {root}
    recursions: list[tuple[Rule, float]] = []
    in_term: float = 0
    stack: list[tuple[Rule, Iterator[tuple[Term | Rule, float]], float]] = [(root, _parts(root), 0)]
    while stack:
        rule, parts, outside = stack[-1]
        for part, after in parts:
            if isinstance(part, Term):
                in_term = max(in_term, _most_left(part))
            elif part in open_rules:
                recursions.append((part, after))
            elif part not in owed:
                owed[part] = 0
                open_rules.add(part)
                stack.append((part, _parts(part), after))
                break
            else:
                after += owed[part]
            owed[rule] = max(owed[rule], after)
        else:
            open_rules.remove(stack.pop()[0])
            if stack:
                owed[stack[-1][0]] = max(owed[stack[-1][0]], outside + owed[rule])
    return Debts(in_term, owed[root], max((owed[rule] + after for rule, after in recursions), default=0))


def _parts(rule: Rule) -> Iterator[tuple[Term | Rule, float]]:
    """Each term or rule inside `rule`, and the most that `rule` can still need after it."""
    for option in rule.options:
        yield from _sequence_parts(option, 0)


def _sequence_parts(symbols: tuple[Symbol, ...], after: float) -> Iterator[tuple[Term | Rule, float]]:
    for symbol in reversed(symbols):
        if isinstance(symbol, Loop):
            yield from _sequence_parts((symbol.body,), after + symbol.shortest)
        elif isinstance(symbol, Members):
            layout = symbol.layout
            # Inside a member, the rest of it is owed and at most all that the object needs.
            rest = after + layout.separator.shortest + symbol.shortest
            for key in layout.keys:
                yield from _sequence_parts(key.symbols, rest)
            yield from _sequence_parts(layout.close, after)
        else:
            yield symbol, after
        after += symbol.shortest


@lru_cache(maxsize=4096)
def _most_left(term: Term) -> float:
    """For an intersection this is an estimate."""
    match term:
        case Seq(parts=parts):
            most: float = 0
            for part in parts:
                most = max(most + part.shortest, _most_left(part))
            return most
        case Alt(options=parts) | Both(include=parts):
            return max(map(_most_left, parts))
        case Repeat(item=item):
            return _most_left(item) + term.shortest
    return term.shortest
