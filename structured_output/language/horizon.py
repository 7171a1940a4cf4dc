"""Merges positions that no single token can tell apart."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from math import inf

from structured_output.language.positions import Position
from structured_output.language.terms import Alt, Chars, Ranges, Repeat, Seq, Term, alt, repeat, seq


class Horizon:
    """A count that no token can use up gives the same mask as any larger count.

    So a string with room for 4,000 characters shares its mask with one that has room for 3,990.
    """

    def __init__(self, longest_run: Callable[[Ranges | None], int]) -> None:
        self._longest_run = longest_run
        self._clamped = lru_cache(maxsize=16384)(self._clamp)

    def view(self, position: Position) -> Position:
        """A position with the same mask."""
        try:
            return frozenset(
                [
                    stack.rest.push(self._clamped(stack.top))
                    if type(stack.top) in (Seq, Repeat, Alt)
                    else stack
                    for stack in position
                ]
            )
        except RecursionError:
            return position

    def _clamp(self, term: Term) -> Term:
        if not term.plain:
            return term
        match term:
            case Seq(parts=parts):
                return seq(*map(self._clamped, parts))
            case Alt(options=options):
                return alt(map(self._clamped, options))
            case Repeat(item=item, low=low, high=high) if 1 < high < inf:
                reach = self._longest_run(item.ranges if isinstance(item, Chars) else None) + 1
                return repeat(item, low, min(high, low + reach))
        return term
