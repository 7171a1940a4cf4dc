"""The sets of characters that a regular expression can name."""

from __future__ import annotations

from bisect import bisect_left
from functools import cache, lru_cache

import numpy as np
import regex

from structured_output.language.terms import Ranges, complement

_SPACES = (0x20, 0xA0, 0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000, 0xFEFF)
ECMA_LINE_ENDS: Ranges = ((0xA, 0xA), (0xD, 0xD), (0x2028, 0x2029))
ECMA_CLASSES: dict[str, Ranges] = {
    "d": ((0x30, 0x39),),
    "w": ((0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)),
    "s": ((0x9, 0xD), (0x2000, 0x200A), *((point, point) for point in _SPACES)),
}
HIGH_SURROGATES, LOW_SURROGATES = range(0xD800, 0xDC00), range(0xDC00, 0xE000)


@cache
def every_char() -> str:
    return np.arange(0x110000, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@lru_cache(maxsize=256)
def matching(source: str) -> Ranges:
    """The characters in a class of the `regex` package. Raises regex.error."""
    return tuple((run.start(), run.end() - 1) for run in regex.finditer(source + "+", every_char()))


def in_either_case(ranges: Ranges) -> Ranges:
    pairs = _case_pairs()
    others = [
        other
        for low, high in complement(complement(ranges))
        for _, other in pairs[bisect_left(pairs, (low,)) : bisect_left(pairs, (high + 1,))]
    ]
    return (*ranges, *((point, point) for point in others))


@cache
def _case_pairs() -> list[tuple[int, int]]:
    swapped = ((char, char.swapcase()) for char in map(chr, range(0x1F000)))
    return [(ord(a), ord(b)) for a, b in swapped if a != b and len(b) == 1 and b.swapcase() == a]


def paired(high: int, low: int) -> int:
    """The code point that UTF-16 writes as these two surrogates."""
    return 0x10000 + (high - HIGH_SURROGATES.start << 10) + low - LOW_SURROGATES.start


def all_paired(first: Ranges, second: Ranges) -> Ranges:
    """The characters whose two surrogates are in `first` and `second`."""
    highs = {high for start, end in _within(first, HIGH_SURROGATES) for high in range(start, end + 1)}
    lows = set(_within(second, LOW_SURROGATES))
    return tuple((paired(high, start), paired(high, end)) for high in highs for start, end in lows)


def has_any(ranges: Ranges, block: range) -> bool:
    return bool(_within(ranges, block))


def _within(ranges: Ranges, block: range) -> Ranges:
    clipped = ((max(low, block.start), min(high, block.stop - 1)) for low, high in ranges)
    return tuple((low, high) for low, high in clipped if low <= high)
