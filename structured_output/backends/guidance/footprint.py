"""Estimates the memory of a compiled grammar, which llguidance does not report.

Its lexer gains states as outputs reach them, and keeps them. So a counted string costs little to compile,
and several kilobytes for each character that is ever written.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from math import inf, prod

from structured_output.language.terms import Alt, Both, Chars, Repeat, Seq, Term

_BASE_BYTES = 100_000
_BYTES_PER_SOURCE_CHAR = 100
_BYTES_PER_TOKEN = 20_000
_BYTES_PER_STATE = 160
_UTF8_STATES = 16
_UNREAD_ROOM = 16 << 20
_REPORT_BYTES = 256 << 10


class Footprint:
    def __init__(self, source: str, room: int) -> None:
        self.size = self._reported = _BASE_BYTES + _BYTES_PER_SOURCE_CHAR * len(source)
        self.room = room
        """How much it can still grow."""
        self.on_growth: Callable[[], None] | None = None

    def grow(self, tokens: int) -> None:
        growth = min(_BYTES_PER_TOKEN * tokens, self.room)
        self.room -= growth
        self.size += growth
        if self.on_growth is not None and self.size >= self._reported + _REPORT_BYTES:
            self._reported = self.size
            self.on_growth()


def room_to_grow(terms: Iterable[Term] | None) -> int:
    """In bytes. `terms` are the lexer's, or None for a grammar that only the engine has read."""
    return _UNREAD_ROOM if terms is None else _BYTES_PER_STATE * sum(map(_counting_states, terms))


def _counting_states(term: Term) -> int:
    """Those past what any JSON grammar has, for its strings, numbers and whitespace."""
    return max(_states(term) - 200, 0)


@lru_cache(maxsize=4096)
def _states(term: Term) -> int:
    """Fixed texts have none here, since they count by the length of the source."""
    match term:
        case Chars(ranges=ranges):
            return 1 if ranges[-1][1] < 0x80 else _UTF8_STATES
        case Seq(parts=parts) | Alt(options=parts):
            return sum(map(_states, parts))
        case Repeat(item=item, low=low, high=high):
            return max(_states(item), 1) * int(low + 1 if high == inf else high)
        case Both(include=include):
            return prod(max(_states(part), 1) for part in include)
    return 0
