"""Rewrites runs of characters into the shapes for which xgrammar can compute masks ahead of time.

It judges a token at compile time only if the token stays inside the present rule. A run that ends in
a rule of its own leaves thousands of tokens to be parsed at every step, so here each run carries what
follows it along.
"""

from __future__ import annotations

from functools import cache
from math import inf

from structured_output.language.rules import Rule, Symbol
from structured_output.language.terms import BLANK, Alt, Chars, Repeat, Seq, Term, one_of, seq, without_blank

Symbols = tuple[Symbol, ...]

_WIDE = 25  # More than the hex digits, fewer than the letters.
_BLOCK = 128
_MAX_COUNT = 2 * _BLOCK
_MAX_NESTED = 8
_MAX_PLACES = 5_000
_MAX_RULES = 20_000
_MAX_SPACE = 128
_SPACE = one_of(" \n\r\t")


def is_wide(term: Term) -> bool:
    """Whether `term` is one character out of many, perhaps with escapes."""
    if isinstance(term, Alt):
        return any(map(is_wide, term.options))
    return isinstance(term, Chars) and sum(high - low + 1 for low, high in term.ranges) > _WIDE


def _is_long(low: int, high: float) -> bool:
    """Such a run is counted in blocks, and only the last few places of a block are slow."""
    return (low if high == inf else high) > _MAX_COUNT


class Runs:
    """Runs of wide characters."""

    def __init__(self) -> None:
        self._places = cache(self._count_places)
        self._counted: dict[tuple[Term, int, float, Symbols], Symbols] = {}

    def should_spell(self, term: Term) -> bool:
        return 0 < self._places(term) <= _MAX_PLACES and len(self._counted) < _MAX_RULES

    def _count_places(self, term: Term) -> float:
        match term:
            case Repeat(item=item, low=low, high=high):
                count = low + 1 if high == inf else high
                if count > _MAX_NESTED and self._places(item):
                    return inf  # Such runs tend to overlap, and each table would follow many at once.
                inside = self._places(item) + (high > 1 and is_wide(item))
                return inside * min(count, 2 * _MAX_COUNT + count // _BLOCK)
            case Seq(parts=parts) | Alt(options=parts):
                return sum(map(self._places, parts))
        return 0

    def spelled(self, term: Term, rest: Symbols = ()) -> Symbols:
        """`term` and then `rest`, with one rule for each place in a run."""
        if not self._places(term):
            return rest if term is BLANK else (term, *rest)
        if isinstance(term, Seq):
            for part in reversed(term.parts):
                rest = self.spelled(part, rest)
            return rest
        rest = (Rule([rest]),) if len(rest) > 1 else rest
        if isinstance(term, Repeat):
            return self._repeated(without_blank(term.item), term.low, term.high, rest)
        return (Rule(self._options(term, rest)),)

    def _options(self, term: Term, rest: Symbols) -> list[Symbols]:
        return [self.spelled(option, rest) for option in (term.options if isinstance(term, Alt) else (term,))]

    def _repeated(self, item: Term, low: int, high: float, rest: Symbols) -> Symbols:
        """Built from the end, so that runs of any length share their rules, and xgrammar their tables."""
        counts = [(low, high)]
        while (item, low, high, rest) not in self._counted and (low or 0 < high < inf):
            step = _BLOCK if _is_long(low, high) else 1
            low, high = max(low - step, 0), high - step
            counts.append((low, high))
        following: Symbols = ()
        for low, high in reversed(counts):
            if (item, low, high, rest) not in self._counted:
                self._counted[item, low, high, rest] = self._place(item, low, high, rest, following)
            following = self._counted[item, low, high, rest]
        return following

    def _place(self, item: Term, low: int, high: float, rest: Symbols, following: Symbols) -> Symbols:
        if high == 0:
            return rest
        rule = Rule()
        if _is_long(low, high):
            rule.options = [(*self._repeated(item, _BLOCK, _BLOCK, ()), *following)]
            if low < _BLOCK:
                rule.options.append(self._repeated(item, low, _BLOCK - 1, rest))
        else:
            rule.options = [rest] * (low == 0) + self._options(
                item, following if low or high < inf else (rule,)
            )
        return (rule,)


class Spaces:
    """Capped whitespace. Its first character joins what follows, since most tokens start with a space."""

    def __init__(self) -> None:
        self._before = cache(self._new_before)
        self._more = cache(self._new_more)
        self.tails: dict[Rule, None] = {}
        """The rules for whitespace past the second character. Nothing but whitespace ends in one."""

    def moved(self, symbols: Symbols) -> Symbols:
        """`symbols`, with the whitespace at each end of a term given to the symbol after it."""
        moved: list[Symbol] = []
        for symbol in reversed(symbols):
            if moved and isinstance(symbol, Seq) and (most := _most_space(symbol.parts[-1])):
                moved[-1] = self._before(most, moved[-1])
                symbol = seq(*symbol.parts[:-1])
            if isinstance(symbol, Seq) and (most := _most_space(symbol.parts[0])):
                symbol = self._before(most, seq(*symbol.parts[1:]))
            moved.append(symbol)
        return tuple(reversed(moved))

    def _new_before(self, most: int, symbol: Symbol) -> Rule:
        return Rule([(symbol,), (_SPACE, symbol), (_SPACE, self._more(most - 1), symbol)])

    def _new_more(self, most: int) -> Rule:
        tail: Symbols = ()
        for _ in range(most - 1):
            self.tails[rule := Rule([(), (_SPACE, *tail)])] = None
            tail = (rule,)
        return Rule([(_SPACE, *tail)])


def _most_space(term: Term) -> int:
    """The cap of a short, optional run of whitespace; 0 for any other term."""
    if isinstance(term, Repeat) and term.item is _SPACE and term.low == 0 and 1 < term.high <= _MAX_SPACE:
        return int(term.high)
    return 0
