"""How the numbers of a case are written in JSON text.

Bounds hold for the decimal as written and also for the float that a parser rounds it to.
"""

from __future__ import annotations

import math
import sys
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from math import inf

from structured_output.constraints.schema import digits
from structured_output.constraints.schema.cases import NUMBER, Number, as_written
from structured_output.language.terms import NOTHING, Term, alt, both, literal, one_of, optional, repeat, seq

_MAX_LISTED = 500
_MINUS, _POINT = literal("-"), literal(".")
_ZEROS = repeat(literal("0"))
_MAX_EXPONENT = 307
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
    return _unlisted(case, max_digits, repr((case.low, case.high, case.excluded)))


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
        return _in_range(case, max_digits, 0 if case.whole else max_digits, scientific=not case.whole), ()
    step = Fraction(math.lcm(*(s.numerator for s in steps)), math.gcd(*(s.denominator for s in steps)))
    places = next(count for count in range(400) if (step * 10**count).denominator == 1)
    if not case.whole:
        # With more digits than a float keeps, a multiple could round to something that is not one.
        max_digits = min(max_digits, max(_FLOAT_DIGITS - places, places))
    term = _in_range(case, max_digits, min(places, max_digits), scientific=False)
    if step == Fraction(1, 10**places):
        return _padded(term, case), ()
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


def _any_number(max_digits: int) -> Term:
    fraction = seq(_POINT, repeat(digits.DIGIT, 1, max_digits))
    # No number may overflow a float, so a long one has a smaller exponent.
    short = seq(digits.whole(0, inf, min(max_digits, _SHORT_DIGITS)), optional(fraction), _exponent(299))
    long = digits.whole(10**_SHORT_DIGITS, inf, max_digits)
    long = seq(long, optional(fraction), _exponent(_MAX_EXPONENT + 1 - max_digits))
    return seq(optional(_MINUS), alt([short, long]))


def _exponent(most: int) -> Term:
    """Or none. `most` is at least 100, and holds for a positive one."""
    small = alt([repeat(digits.DIGIT, 1, 2), seq(literal("0"), repeat(digits.DIGIT, 2, 2))])
    positive = seq(optional(literal("+")), alt([small, digits.whole(100, most, 3)]))
    negative = seq(_MINUS, alt([small, digits.whole(100, 299, 3)]))
    return optional(seq(one_of("eE"), alt([positive, negative])))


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


def _in_range(case: Number, max_digits: int, places: int, *, scientific: bool) -> Term:
    options = []
    if case.whole is False:
        # With more digits than a float keeps, a fraction could round to a whole number.
        max_digits, places = min(max_digits, _FLOAT_DIGITS // 2), min(places, _FLOAT_DIGITS // 2 + 1)
    else:
        for low, high in _whole_spans(case):
            options += [seq(sign, digits.whole(*span, max_digits)) for sign, span in _by_sign(low, high)]
    for low, high in _float_spans(case) if places else ():
        for sign, span in _by_sign(low, high):
            options.append(seq(sign, digits.decimal(*span, max_digits, places)))
            if scientific and case.whole is None:
                options.append(seq(sign, _scientific(*span, max_digits)))
    if case.whole is False:
        return both([alt(options)], seq(optional(_MINUS), repeat(digits.DIGIT), _POINT, _ZEROS))
    return alt(options)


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


def _scientific(low: float, high: float, max_digits: int) -> Term:
    """`1.5e-7` and the like, for each power of ten that lies wholly in the range."""
    if high == 0 or low == inf:
        return NOTHING
    least = math.floor(math.log10(low)) if low else -inf
    least = max(least + (least > -inf and 10.0**least < low), -_MAX_EXPONENT)
    most = _MAX_EXPONENT if high == inf else math.floor(math.log10(high)) - 1
    most -= high < inf and 10.0 ** (most + 1) > high
    exponents = [
        seq(
            sign if sign is _MINUS else optional(literal("+")), optional(literal("0")), digits.whole(*span, 3)
        )
        for sign, span in (_by_sign(least, most) if least <= most else ())
    ]
    mantissa = seq(digits.span(1, 9), optional(seq(_POINT, repeat(digits.DIGIT, 1, max_digits))))
    return seq(mantissa, one_of("eE"), alt(exponents))
