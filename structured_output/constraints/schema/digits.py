"""Terms for unsigned decimal numerals."""

from __future__ import annotations

import math
from fractions import Fraction
from itertools import count
from math import inf

from structured_output.language.terms import (
    BLANK,
    NOTHING,
    Term,
    alt,
    chars,
    literal,
    repeat,
    seq,
    without_blank,
)

BOUND_PLACES = 24
"""A bound with more digits is rounded inwards."""
_MAX_ENDINGS = 250
_MAX_MODULUS = 9


def span(low: int, high: int) -> Term:
    """One digit from `low` to `high`."""
    return chars([(0x30 + low, 0x30 + high)]) if low <= high else NOTHING


DIGIT = span(0, 9)


def whole(low: float, high: float, max_digits: int) -> Term:
    """The integers from `low` to `high`, with no leading zero."""
    high = min(high, 10**max_digits - 1)
    if low > high:
        return NOTHING
    if low == 0:
        return alt([literal("0"), whole(1, high, max_digits)])
    first, last = str(int(low)), str(int(high))
    if len(first) == len(last):
        return _between(first, last)
    least, most = len(first), len(last)
    options = []
    if first != "1" + "0" * (least - 1):
        options.append(_between(first, "9" * least))
        least += 1
    if last != "9" * most:
        options.append(_between("1" + "0" * (most - 1), last))
        most -= 1
    return alt([seq(span(1, 9), repeat(DIGIT, least - 1, most - 1)), *options])


def padded(low: int, high: int, width: int) -> Term:
    """The integers from `low` to `high` that fit `width` digits, with leading zeros up to that width."""
    high = min(high, 10**width - 1)
    return _between(f"{low:0{width}}", f"{high:0{width}}") if low <= high else NOTHING


def places_of(value: Fraction) -> int:
    """How many digits a decimal has after its point."""
    return next(places for places in count() if 10**places % value.denominator == 0)


def _between(first: str, last: str) -> Term:
    """The digit strings from `first` to `last`, which have one length."""
    if first == last:
        return literal(first)
    low, high, size = int(first[0]), int(last[0]), len(first) - 1
    if low == high:
        return seq(literal(first[0]), _between(first[1:], last[1:]))
    options = []
    if first[1:] != "0" * size:
        options.append(seq(literal(first[0]), _between(first[1:], "9" * size)))
        low += 1
    if last[1:] != "9" * size:
        options.append(seq(literal(last[0]), _between("0" * size, last[1:])))
        high -= 1
    return alt([seq(span(low, high), repeat(DIGIT, size, size)), *options])


def decimal(low: Fraction, high: Fraction, max_digits: int, places: int) -> Term:
    """The numerals from `low` to `high` that have a point and up to `places` digits after it."""
    kept = min(places, BOUND_PLACES)
    scale = 10**kept

    def part(first: float, last: float, least: int, most: int | None) -> Term:
        upper = None if most is None else f"{most:0{kept}}".rstrip("0")
        tail = fraction(f"{least:0{kept}}".rstrip("0"), upper, places)
        return seq(whole(first, last, max_digits), literal("."), without_blank(tail))

    first, least = divmod(math.ceil(low * scale), scale)
    lowest = part(first, first, least, None) if least else NOTHING
    if high >= 10**max_digits:
        return alt([lowest, part(first + bool(least), inf, 0, None)])
    last, most = divmod(math.floor(high * scale), scale)
    if (first, least) > (last, most):
        return NOTHING
    if first == last:
        return part(first, last, least, most)
    return alt([lowest, part(first + bool(least), last - 1, 0, None), part(last, last, 0, most)])


def fraction(low: str, high: str | None, room: int) -> Term:
    """The digits after the point, from 0.`low` to 0.`high`."""
    if not low and not high:
        return repeat(DIGIT if high is None else literal("0"), 0, room)
    first = int(low[:1] or 0)
    last = 10 if high is None else int(high[:1] or 0)
    options = [NOTHING if low else BLANK, seq(span(first + 1, last - 1), repeat(DIGIT, 0, room - 1))]
    upper = None if high is None else high[1:]
    options.append(seq(span(first, first), fraction(low[1:], upper if first == last else None, room - 1)))
    if first < last < 10:
        options.append(seq(span(last, last), fraction("", upper, room - 1)))
    return alt(options)


def multiples(divisor: int) -> list[Term] | None:
    """Terms that all hold just the multiples of `divisor`, or None if they would be too large."""
    round_part = math.gcd(divisor, 10**64)
    modulus = divisor // round_part
    size = next(size for size in range(65) if 10**size % round_part == 0)
    if modulus > _MAX_MODULUS or 10**size // round_part > _MAX_ENDINGS:
        return None
    values = range(0, 10**size, round_part)
    endings = seq(repeat(DIGIT), alt(literal(f"{value:0{size}}") for value in values))
    by_ending = [alt([endings, *(literal(str(value)) for value in values)])] if size else []
    return [*by_ending, _by_remainder(modulus)] if modulus > 1 else by_ending


def _by_remainder(modulus: int) -> Term:
    """Eliminates the states of the automaton whose state is the remainder so far."""
    states = range(modulus)
    paths = {
        (a, b): chars((0x30 + digit, 0x30 + digit) for digit in range(10) if (a * 10 + digit) % modulus == b)
        for a in states
        for b in states
    }
    for gone in reversed(states[1:]):
        stay = repeat(paths[gone, gone])
        paths = {
            (a, b): alt([paths[a, b], seq(paths[a, gone], stay, paths[gone, b])])
            for a in range(gone)
            for b in range(gone)
        }
    return repeat(paths[0, 0])
