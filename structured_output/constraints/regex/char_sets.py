r"""Sets of characters, as terms of one character.

Python's `\w` has over 700 ranges. Here it is one object, so work on it is done once and remembered.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from itertools import pairwise
from typing import TypeVar

from structured_output.constraints.regex.edges import common, first_chars
from structured_output.language.terms import (
    NOTHING,
    Alt,
    Both,
    Chars,
    Repeat,
    Seq,
    Term,
    Text,
    chars,
    literal,
)

Outcome = TypeVar("Outcome", bound=Hashable)


def edge_sets(terms: Iterable[Term], direction: int = 1) -> frozenset[Term]:
    """The sets that `terms` test their first character against, or with a `direction` of -1 their last."""
    found: set[Term] = set()
    todo = list(terms)
    seen: set[Term] = set()
    while todo:
        if (term := todo.pop()) in seen:
            continue
        seen.add(term)
        match term:
            case Text(text=text):
                found.add(literal(text[0 if direction == 1 else -1]))
            case Chars():
                found.add(term)
            case Seq(parts=parts):
                for part in parts[::direction]:
                    todo.append(part)
                    if not part.nullable:
                        break
            case Alt(options=options):
                todo += options
            case Repeat(item=item):
                todo.append(item)
            case Both(include=include, exclude=exclude):
                todo += [*include, exclude]
    return frozenset(found)


@lru_cache(maxsize=1024)
def classes(sets: frozenset[Term]) -> dict[str, Term]:
    """The groups of characters that none of `sets` tells apart, each under its first character."""
    # Each set has a bit, which flips where one of its ranges starts or ends.
    flips: defaultdict[int, int] = defaultdict(int, dict.fromkeys((0, 0xD800, 0xE000, 0x110000), 0))
    for index, members in enumerate(sets):
        for low, high in first_chars(members):
            flips[low] ^= 1 << index
            flips[high + 1] ^= 1 << index
    groups: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    bits = 0
    for low, end in pairwise(sorted(flips)):
        bits ^= flips[low]
        if low != 0xD800:
            groups[bits].append((low, end - 1))
    return {chr(ranges[0][0]): chars(ranges) for ranges in groups.values()}


def by_outcome(sets: frozenset[Term], outcome: Callable[[str], Outcome]) -> dict[Outcome, Term]:
    """The characters that lead to each outcome, where that depends only on which of `sets` hold them."""
    found: dict[Outcome, list[Term]] = {}
    for char, members in classes(sets).items():
        found.setdefault(outcome(char), []).append(members)
    return {key: united(*groups) for key, groups in found.items()}


@lru_cache(maxsize=1024)
def united(*sets: Term) -> Term:
    return sets[0] if len(sets) == 1 else chars(pair for members in sets for pair in first_chars(members))


@lru_cache(maxsize=4096)
def shared(left: Term, right: Term) -> Term:
    if isinstance(left, Text):
        return left if right.matches(left.text) else NOTHING
    return chars(common(first_chars(left), first_chars(right)))
