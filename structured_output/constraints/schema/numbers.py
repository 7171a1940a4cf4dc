"""How the numbers of a case are written in JSON text.

Bounds hold for the decimal as written and also for the float that a parser rounds it to.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from math import inf

from structured_output.constraints.schema import digits
from structured_output.constraints.schema.cases import NUMBER, Number, as_written, join
from structured_output.constraints.schema.decimals import DecimalLimits, decimal_term
from structured_output.constraints.schema.scientific import (
    MAX_EXPONENT,
    exponent,
    scientific,
    scientific_to_places,
)
from structured_output.language.terms import (
    ANYTHING,
    BLANK,
    NOTHING,
    Term,
    alt,
    both,
    literal,
    optional,
    repeat,
    seq,
)

_MAX_LISTED = 500
_MINUS, _POINT = literal("-"), literal(".")
_ZEROS = repeat(literal("0"))
_FLOAT_POWER = 308
_FLOAT_DIGITS = 15
_SHORT_DIGITS = 9


def has_no_number(case: Number) -> bool:
    if case.among is not None:
        return False
    if case.whole:
        return not _whole_spans(case)
    return case.low == case.high and not case.holds(case.low)


def number_term(case: Number, max_digits: int) -> tuple[Term, tuple[str, ...]]:
    """The JSON texts of `case`, and the pointers of any `multipleOf` that they may break."""
    if case.among is not None:
        return alt(listed_number(value, case.whole) for value in case.among), ()
    if not case.decimals:
        return _unlisted(case, max_digits, repr((case.low, case.high, case.excluded)))
    parts = [decimal_numerals(limits, pointer, max_digits) for limits, pointer in case.decimals]
    others = case._replace(decimals=(), loose=())
    if others != NUMBER:
        parts.append(number_term(others, max_digits))
    return both(term for term, _ in parts), join(*(loose for _, loose in parts))


def decimal_numerals(limits: DecimalLimits, pointer: str, max_digits: int) -> tuple[Term, tuple[str, ...]]:
    """The texts of a Python `Decimal`, and `pointer` if they may break its step."""
    term = decimal_term(limits, max_digits)
    if limits.step is None:
        return term, ()
    multiples, loose = number_term(Number(steps=((limits.step, pointer),)), max_digits)
    if loose:
        return term, loose
    with_point = both([multiples, seq(ANYTHING, _POINT, ANYTHING)])
    return both([term, alt([multiples, seq(with_point, _ZEROS)])]), ()


def listed_number(value: float, whole: bool | None) -> Term:
    """As the author wrote it. A small whole number may also be `1`, and `1.0` unless the type is integer."""
    texts = [repr(value)]
    if value % 1 == 0 and abs(value) < 10**_FLOAT_DIGITS:
        texts += [repr(int(value))] if whole else [repr(int(value)), repr(float(value))]
    return alt(map(literal, texts))


@lru_cache(maxsize=1024)
def _unlisted(case: Number, max_digits: int, bounds_as_written: str) -> tuple[Term, tuple[str, ...]]:
    """The last argument is for the cache, to which an int and a float of one value are one key."""
    if case._replace(loose=()) == NUMBER:
        return _any_number(max_digits), ()
    steps = [step for step, _ in case.steps] + [Fraction(1)] * bool(case.whole)
    if not case.steps:
        plain = _in_range(case, max_digits, 0 if case.whole else max_digits)
        return alt([plain, _with_exponent(case, lambda low, high: scientific(low, high, max_digits))]), ()
    step = Fraction(math.lcm(*(s.numerator for s in steps)), math.gcd(*(s.denominator for s in steps)))
    places = digits.places_of(step)
    if not case.whole:
        # With more digits than a float keeps, a multiple could round to something that is not one.
        max_digits = min(max_digits, max(_FLOAT_DIGITS - places, places))
    term = _in_range(case, max_digits, min(places, max_digits))
    if step == Fraction(1, 10**places):
        largest = Fraction(10**max_digits) - step

        def to_places(low: Fraction, high: Fraction) -> Term:
            return scientific_to_places(
                low, min(high, largest), places, min(max_digits + 1, _FLOAT_DIGITS), BLANK
            )

        return alt([_padded(term, case), _with_exponent(case, to_places)]), ()
    if (
        -inf < case.low
        and case.high < inf
        and as_written(case.high) - as_written(case.low) < step * _MAX_LISTED
    ):
        counts = range(math.ceil(as_written(case.low) / step), math.floor(as_written(case.high) / step) + 1)
        values = (float(count * step) if places else int(count * step) for count in counts)
        return alt(_multiple(value, case.whole, max_digits) for value in values if case.holds(value)), ()
    if step.denominator == 1 and (multiples := digits.multiples(step.numerator)):
        return _padded(both([term, *(seq(optional(_MINUS), part) for part in multiples)]), case), ()
    if step.numerator == 1 and step.denominator <= _MAX_LISTED:
        tails = (
            f"{int(count * step * 10**places):0{places}}".rstrip("0") for count in range(step.denominator)
        )
        tail = seq(_POINT, alt(map(literal, tails)), _ZEROS)
        return both([term, seq(optional(_MINUS), repeat(digits.DIGIT), optional(tail))]), ()
    return term, tuple(pointer for _, pointer in case.steps)


@lru_cache(maxsize=16)
def _any_number(max_digits: int) -> Term:
    """No number may overflow a float, so one with more whole digits has a smaller exponent."""
    fraction = optional(seq(_POINT, repeat(digits.DIGIT, 1, max_digits)))

    def up_to(whole: Term, whole_digits: int) -> Term:
        return seq(whole, fraction, optional(exponent(-MAX_EXPONENT, _FLOAT_POWER - whole_digits)))

    short = up_to(digits.whole(0, inf, min(max_digits, _SHORT_DIGITS)), _SHORT_DIGITS)
    long = up_to(digits.whole(10**_SHORT_DIGITS, inf, max_digits), max_digits)
    lowest_left = Fraction(10 ** (_FLOAT_POWER - _SHORT_DIGITS + 1))
    largest = scientific_to_places(lowest_left, as_written(sys.float_info.max), 0, max_digits + 1, BLANK)
    return seq(optional(_MINUS), alt([short, long, largest]))


def _padded(term: Term, case: Number) -> Term:
    """Lets a whole multiple be written as `3.0` unless the type is integer."""
    is_whole = any(step.denominator == 1 for step, _ in case.steps)
    return seq(term, optional(literal(".0"))) if is_whole and not case.whole else term


def _multiple(value: float, whole: bool | None, max_digits: int) -> Term:
    """Unless the type is integer, it may end in zeros, as prices do."""
    text = repr(float(value))
    if whole or "e" in text or abs(value) >= 10**_FLOAT_DIGITS:
        return listed_number(value, whole)
    room = max(max_digits - len(text.partition(".")[2]), 0)
    return alt([listed_number(value, whole), seq(literal(text), repeat(literal("0"), 0, room))])


def _in_range(case: Number, max_digits: int, places: int) -> Term:
    options = []
    if case.whole is False:
        # With more digits than a float keeps, a fraction could round to a whole number.
        max_digits, places = min(max_digits, _FLOAT_DIGITS // 2), min(places, _FLOAT_DIGITS // 2 + 1)
    else:
        for low, high in _whole_spans(case):
            options += [seq(sign, digits.whole(*span, max_digits)) for sign, span in _by_sign(low, high)]
    if places:
        options += [seq(sign, digits.decimal(*span, max_digits, places)) for sign, span in _magnitudes(case)]
    if case.whole is False:
        return both([alt(options)], seq(optional(_MINUS), repeat(digits.DIGIT), _POINT, _ZEROS))
    return alt(options)


def _with_exponent(case: Number, unsigned: Callable[[Fraction, Fraction], Term]) -> Term:
    """A parser reads a numeral with an exponent as a float, so an integer has none."""
    if case.whole is not None:
        return NOTHING
    return alt(seq(sign, unsigned(*span)) for sign, span in _magnitudes(case))


def _magnitudes(case: Number) -> list[tuple[Term, tuple[Fraction, Fraction]]]:
    """The spans of `case` that a float can hold, each with its sign."""
    return [
        (sign, (as_written(least), as_written(min(most, sys.float_info.max))))
        for low, high in _float_spans(case)
        for sign, (least, most) in _by_sign(low, high)
        if least < inf
    ]


def _by_sign(low: float, high: float) -> list[tuple[Term, tuple[float, float]]]:
    """The magnitudes on each side of zero."""
    sides = [(literal(""), (max(low, 0), high))] if high >= 0 else []
    return [*sides, (_MINUS, (max(-high, 0), -low))] if low < 0 else sides


def _gaps(case: Number) -> list[tuple[float, float]]:
    inside = sorted(value for value in case.excluded if case.low < value < case.high)
    return list(pairwise([case.low, *inside, case.high]))


def _whole_spans(case: Number) -> list[tuple[float, float]]:
    spans, excluded = [], set(case.excluded)
    for low, high in _gaps(case):
        first = low if low == -inf else math.floor(low) + 1 if low in excluded else math.ceil(low)
        last = high if high == inf else math.ceil(high) - 1 if high in excluded else math.floor(high)
        spans.append((first, last))
    return [(first, last) for first, last in spans if first <= last]


def _float_spans(case: Number) -> list[tuple[float, float]]:
    excluded = set(case.excluded)

    def inward(bound: float, direction: float) -> float:
        if abs(bound) == inf:
            return bound
        near = float(max(-sys.float_info.max, min(bound, sys.float_info.max)))
        outside = near < bound if direction > 0 else near > bound
        return math.nextafter(near, direction) if outside or near in excluded else near

    spans = [(inward(low, inf), inward(high, -inf)) for low, high in _gaps(case)]
    return [(low, high) for low, high in spans if low <= high]
