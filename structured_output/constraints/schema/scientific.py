"""Terms for unsigned numerals in scientific notation, with one digit before the point.

A value has a *power* and *significant digits*: 0.025 has the power -2 and the digits 25. Bounds limit the
digits only at their own powers. From 0.002 to 0.5, the power -3 takes the digits from 2 up, the power -2
takes any, and the power -1 takes those up to 5.
"""

from __future__ import annotations

import math
from collections import defaultdict
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from math import inf

from structured_output.constraints.schema import digits
from structured_output.language.terms import (
    BLANK,
    NOTHING,
    Term,
    alt,
    literal,
    one_of,
    optional,
    repeat,
    seq,
    without_blank,
)

MAX_EXPONENT = 999
_MAX_LEADING_ZEROS = 6
"""As in `0.0025e1`. Each count of zeros needs exponents of its own."""
_MAX_VARYING_DIGITS = 30
_ZERO, _POINT = literal("0"), literal(".")


def scientific(low: Fraction, high: Fraction, max_digits: int) -> Term:
    """The numerals from `low` to `high`, with up to `max_digits` digits after the point."""
    options = []
    if low == 0:
        zero = seq(_ZERO, optional(seq(_POINT, repeat(_ZERO, 1, max_digits))))
        options.append(seq(zero, exponent(-MAX_EXPONENT, MAX_EXPONENT)))
    for first, last in _runs_of_powers(low, high, ()):
        significant = _significant(low, high, first, max_digits + 1)
        options.append(seq(_with_point(significant, BLANK), exponent(first, last)))
        for zeros in range(min(_MAX_LEADING_ZEROS + 1, max_digits)):
            shift = zeros + 1
            options.append(
                seq(literal("0." + "0" * zeros), significant, exponent(first + shift, last + shift))
            )
    return alt(options)


def scientific_to_places(
    low: Fraction, high: Fraction, places: int, most_significant: int, padding: Term
) -> Term:
    """Those from `low` to `high` whose value has up to `places` decimal places, but not zero.

    With 2 places, that is `5e-2` and `2.5e-1`, but not `2.5e-2`. `padding` may follow the last digit.
    """
    low = max(low, Fraction(1, 10**places))
    most_significant = min(most_significant, _MAX_VARYING_DIGITS)
    options = []
    for first, last in _runs_of_powers(low, high, range(-places, most_significant - places)):
        significant = _significant(low, high, first, min(first + places + 1, most_significant))
        options.append(seq(_with_point(significant, padding), exponent(first, last)))
    return alt(options)


@lru_cache(maxsize=256)
def exponent(low: int, high: int) -> Term:
    """`e`, and a whole number from `low` to `high` that may have a plus sign and leading zeros."""
    positive = seq(optional(literal("+")), _three_digits_at_most(max(low, 0), high))
    negative = seq(literal("-"), _three_digits_at_most(max(-high, 0), -low))
    return seq(one_of("eE"), alt([positive, negative]))


def _three_digits_at_most(low: int, high: int) -> Term:
    return alt(digits.padded(low, high, width) for width in (1, 2, 3))


def _runs_of_powers(low: Fraction, high: Fraction, also_apart: range | tuple[()]) -> list[tuple[int, int]]:
    """The first and last of each run of powers that allow the same digits."""
    if high == 0 or low > high:
        return []
    first = _power(low) if low else -MAX_EXPONENT - _MAX_LEADING_ZEROS - 1
    last = _power(high)
    starts = {first, last + 1, *(power for power in also_apart if first < power <= last)}
    if low and low != Fraction(10) ** first:
        starts.add(first + 1)
    starts.add(last)
    return [(start, end - 1) for start, end in pairwise(sorted(starts))]


def _power(value: Fraction) -> int:
    estimate = len(str(value.numerator)) - len(str(value.denominator))
    return estimate if value >= Fraction(10) ** estimate else estimate - 1


def _significant(low: Fraction, high: Fraction, power: int, count: int) -> Term:
    """Up to `count` significant digits, of the values from `low` to `high` that have this power."""
    kept = min(count, digits.BOUND_PLACES)
    scale = Fraction(10) ** (kept - 1 - power)
    least = max(math.ceil(low * scale), 10 ** (kept - 1))
    most = math.floor(high * scale) if high * scale < 10**kept else inf
    if least > most or least >= 10**kept:
        return NOTHING
    return digits.fraction(str(least).rstrip("0"), None if most == inf else str(most).rstrip("0"), count)


def _with_point(significant: Term, padding: Term) -> Term:
    """Puts a point after the first digit, unless that is the only one."""
    leading_to: defaultdict[Term, str] = defaultdict(str)
    for first in "123456789":
        leading_to[significant.after(first)] += first
    options = []
    for rest, firsts in leading_to.items():
        tail = seq(_POINT, without_blank(seq(rest, padding)))
        options.append(seq(one_of(firsts), optional(tail) if rest.nullable else tail))
    return alt(options)
