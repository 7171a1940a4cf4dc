"""The numerals that Pydantic reads as a `Decimal` within its limits. No float stands between."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

from structured_output.constraints.schema import digits
from structured_output.constraints.schema.scientific import (
    MAX_EXPONENT,
    exponent,
    scientific,
    scientific_to_places,
)
from structured_output.language.terms import Term, alt, literal, optional, repeat, seq

STRING_DIGITS = 100
"""The most digits on each side of the point, where the numeral stands in a string."""
_LARGEST = Fraction(repr(sys.float_info.max))
"""A JSON reader must be able to hold it in a float."""
_HAIR = Fraction(1, 10**MAX_EXPONENT)
"""No numeral lies this close to another, so it turns an exclusive bound into an inclusive one."""
_PRECISION = 28
"""Python cannot divide by a step if the result has more digits."""
_ZERO, _POINT = literal("0"), literal(".")


class DecimalLimits(NamedTuple):
    low: Fraction
    high: Fraction
    total_digits: int | None
    places: int | None
    step: Fraction | None
    """A step that `places` does not express, such as 0.25."""
    has_whole_digits: bool
    """If False, even zero needs its point, since Pydantic counts a bare `0` as a whole digit."""

    def hold(self, numeral: str) -> bool:
        is_multiple = self.step is None or Fraction(numeral) % self.step == 0
        return is_multiple and decimal_term(self, STRING_DIGITS).matches(numeral)


def decimal_limits(given: Mapping[str, Any]) -> DecimalLimits:
    """From the limits as Pydantic names them."""
    lows = [Fraction(given[name]) + margin for name, margin in (("ge", 0), ("gt", _HAIR)) if name in given]
    highs = [Fraction(given[name]) - margin for name, margin in (("le", 0), ("lt", _HAIR)) if name in given]
    total_digits = given.get("max_digits")
    places = given.get("decimal_places")
    largest = _LARGEST
    has_whole_digits = True
    if total_digits is not None:
        whole_digits = max(total_digits - (places or 0), 0)
        largest = min(largest, 10**whole_digits - _HAIR)
        has_whole_digits = whole_digits > 0
    step = Fraction(given["multiple_of"]) if "multiple_of" in given else None
    if step is not None:
        largest = min(largest, step * 10**_PRECISION - _HAIR)
        needed = digits.places_of(step)
        places = needed if places is None else min(places, needed)
        step = None if step == Fraction(1, 10**needed) else step
    return DecimalLimits(
        max([-largest, *lows]), min([largest, *highs]), total_digits, places, step, has_whole_digits
    )


@lru_cache(maxsize=256)
def decimal_term(limits: DecimalLimits, max_digits: int) -> Term:
    """It leaves out `limits.step`. Zeros at the end of a fraction are free, as in Pydantic."""
    options = []
    if limits.high >= 0:
        options.append(_unsigned(max(limits.low, Fraction(0)), limits.high, limits, max_digits))
    if limits.low < 0:
        magnitudes = _unsigned(max(-limits.high, Fraction(0)), -limits.low, limits, max_digits)
        options.append(seq(literal("-"), magnitudes))
    return alt(options)


def _unsigned(low: Fraction, high: Fraction, limits: DecimalLimits, max_digits: int) -> Term:
    integers = digits.whole(math.ceil(low), math.floor(high), max_digits)
    counts = [count for count in (limits.places, limits.total_digits) if count is not None]
    if not counts:
        plain = digits.decimal(low, high, max_digits, max_digits)
        return alt([integers, plain, scientific(low, high, max_digits)])
    places = min(*counts, MAX_EXPONENT)
    padding = repeat(_ZERO, 0, max_digits)
    options = [
        seq(integers, _POINT, repeat(_ZERO, 1, max_digits)),
        *(seq(fraction, padding) for fraction in _fractions(low, high, places, limits, max_digits)),
        scientific_to_places(low, high, places, limits.total_digits or max_digits, padding),
    ]
    if limits.has_whole_digits:
        options.append(integers)
    if low == 0:  # Python spells some zeros as 0E-8.
        most = MAX_EXPONENT if limits.has_whole_digits else -1
        options.append(seq(_ZERO, optional(seq(_POINT, _ZERO, padding)), exponent(-MAX_EXPONENT, most)))
    return alt(options)


def _fractions(
    low: Fraction, high: Fraction, places: int, limits: DecimalLimits, max_digits: int
) -> Iterator[Term]:
    """The numerals with a point. Under a total, each digit before the point leaves one less after it."""
    places = min(places, max_digits)
    total = limits.total_digits
    if total is None or high < 10 ** (total - places):
        if places:
            yield digits.decimal(low, high, max_digits, places)
        return
    for whole_digits in range(min(total, max_digits + 1)):
        first = max(low, Fraction(10 ** (whole_digits - 1) if whole_digits else 0))
        last = min(high, 10**whole_digits - _HAIR)
        if first <= last and places:
            yield digits.decimal(first, last, max_digits, min(places, total - whole_digits))
