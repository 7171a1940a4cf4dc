"""Narrows a term by its first or last character, with no intersection where the term had none."""

from __future__ import annotations

from functools import lru_cache

from structured_output.language.search import branches
from structured_output.language.terms import (
    ANYTHING,
    BLANK,
    NOTHING,
    Alt,
    Chars,
    Ranges,
    Repeat,
    Seq,
    Term,
    Text,
    alt,
    both,
    chars,
    complement,
    repeat,
    seq,
)


def first_chars(term: Term) -> Ranges:
    if isinstance(term, Chars):
        return term.ranges
    return complement(complement(pair for ranges in branches(term).values() for pair in ranges))


def common(left: Ranges, right: Ranges) -> Ranges:
    return complement([*complement(left), *complement(right)])


def starting_with(term: Term, allowed: Ranges) -> Term:
    """The texts of `term` that have a first character, and one in `allowed`."""
    return _narrowed(term, chars(allowed), 1)


def ending_with(term: Term, allowed: Ranges) -> Term:
    """The texts of `term` that have a last character, and one in `allowed`."""
    return _narrowed(term, chars(allowed), -1)


@lru_cache(maxsize=4096)
def _narrowed(term: Term, allowed: Term, direction: int) -> Term:
    """`direction` is 1 to read from the front, and -1 to read from the back."""
    match term:
        case Text(text=text):
            return term if allowed.matches(text[::direction][0]) else NOTHING
        case Chars(ranges=ranges):
            return chars(common(ranges, first_chars(allowed)))
        case Alt(options=options) if type(term) is Alt:
            return alt(_narrowed(option, allowed, direction) for option in options)
        case Seq(parts=parts):
            inward, narrowed = parts[::direction], []
            for index, part in enumerate(inward, 1):
                narrowed.append(seq(*(_narrowed(part, allowed, direction), *inward[index:])[::direction]))
                if not part.nullable:
                    break
            return alt(narrowed)
        case Repeat(item=item, low=low, high=high):
            outermost = _narrowed(item, allowed, direction)
            if outermost is item:
                return repeat(item, max(low, 1), high)
            return seq(*(outermost, repeat(item, max(low - 1, 0), high - 1))[::direction])
    if term is BLANK or term is NOTHING:
        return NOTHING
    return both([term, seq(*(allowed, ANYTHING)[::direction])])
