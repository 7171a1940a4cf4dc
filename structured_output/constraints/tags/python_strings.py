"""How a string is written in a call in Python: in any of four quotation marks, with Python's escapes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from math import inf

from structured_output.constraints.schema.cases import String
from structured_output.constraints.schema.strings import Spelling, value_term
from structured_output.constraints.tags.free_text import any_but
from structured_output.constraints.tags.markup import (
    AFTER_PYTHON_STRING,
    PYTHON_BLANKS,
    PYTHON_ESCAPES,
    PythonDialect,
)
from structured_output.language.terms import Term, alt, both, literal, one_of, optional, repeat, seq

_CONTROLS = "".join(map(chr, range(0x20)))
_INVISIBLE = _CONTROLS + "".join(map(chr, range(0x7F, 0xA1))) + "\u2028\u2029"

_HEX = one_of("0123456789abcdefABCDEF")
_HEX2 = repeat(_HEX, 2, 2)
_HEX4 = repeat(_HEX, 4, 4)
# Python does not join two surrogates into one character, as JSON does.
_NO_SURROGATE = alt(
    [seq(one_of("0123456789abcefABCEF"), _HEX, _HEX2), seq(one_of("dD"), one_of("01234567"), _HEX2)]
)
_HIGHER_PLANE = alt([seq(literal("0"), one_of("123456789abcdefABCDEF")), literal("10")])
_CODES = [
    seq(literal("x"), _HEX2),
    seq(alt([literal("u"), literal("U0000")]), _NO_SURROGATE),
    seq(literal("U00"), _HIGHER_PLANE, _HEX4),
]
_ESCAPE = seq(literal("\\"), alt([one_of("".join(PYTHON_ESCAPES)), *_CODES]))


@dataclass(frozen=True, eq=False)
class Quotes:
    """One way to quote a string."""

    mark: str
    raw_blanks: str
    """The control characters that need no escape."""
    holds_own_quote: bool = False
    """Whether the mark's character needs no escape either, where it cannot be taken for the end."""

    def around(self, case: String) -> Term:
        """The literals of `case`."""
        if case.among is not None or case.shapes:
            return self.around_term(value_term(case))
        if not self.holds_own_quote:
            return self._quoted(repeat(self._character, case.low, case.high))
        if case.low == 0 and case.high == inf:
            return self._quoted(self._unbroken)
        counted = repeat(alt([self._character, literal(self.mark[0])]), case.low, case.high)
        return self._quoted(both([counted, self._unbroken]))

    def around_term(self, values: Term) -> Term:
        escaping = self.spelling.of(values)
        sparing = self._sparing.of(values) if self.holds_own_quote else escaping
        # Most lists of values hold no quotation mark, and so need no intersection.
        return self._quoted(escaping if sparing is escaping else both([sparing, self._unbroken]))

    @cached_property
    def spelling(self) -> Spelling:
        """It always escapes the mark's character, so each part of a string can be spelled on its own."""
        return _spelling(self._needing_escape)

    @cached_property
    def _sparing(self) -> Spelling:
        return _spelling(self._needing_escape.replace(self.mark[0], ""))

    @cached_property
    def _needing_escape(self) -> str:
        return "".join(char for char in _CONTROLS if char not in self.raw_blanks) + "\\" + self.mark[0]

    @cached_property
    def _unbroken(self) -> Term:
        """The insides in which no bare quotation mark ends the string early."""
        quote = literal(self.mark[0])
        character = self._character
        if len(self.mark) == 3:
            return repeat(seq(repeat(quote, 0, 2), character))
        # In `'it's'`, the mark in the middle is followed by nothing that may follow a string. Nor does
        # another string follow it, since Python would join the two.
        inner = seq(quote, repeat(one_of(self.raw_blanks + " ")))
        going_on = alt([any_but(self._needing_escape + AFTER_PYTHON_STRING + PYTHON_BLANKS + '"'), _ESCAPE])
        rest = seq(repeat(alt([character, seq(inner, going_on)])), optional(inner))
        return optional(seq(character, rest))

    @cached_property
    def _character(self) -> Term:
        """Any character, as it is written."""
        return alt([any_but(self._needing_escape), _ESCAPE])

    def _quoted(self, inside: Term) -> Term:
        return seq(literal(self.mark), inside, literal(self.mark))


@cache
def plain_quotes(dialect: PythonDialect) -> tuple[Quotes, ...]:
    """Those in which each character is spelled without regard to its neighbours."""
    return tuple(Quotes(mark, _raw_blanks(dialect.is_lenient)) for mark in "\"'")


@cache
def all_quotes(dialect: PythonDialect) -> tuple[Quotes, ...]:
    double, single = plain_quotes(dialect)
    if dialect.is_lenient:
        single = Quotes("'", single.raw_blanks, holds_own_quote=True)
    triples = [Quotes(mark * 3, _raw_blanks(dialect.has_newlines), holds_own_quote=True) for mark in "\"'"]
    return double, single, *triples


def _raw_blanks(has_newlines: bool) -> str:
    """Python would read a carriage return as a newline."""
    return "\t\n" if has_newlines else "\t"


@cache
def _spelling(needing_escape: str) -> Spelling:
    """For a string with a pattern or a list of values. Only the characters named here have escapes."""
    ways: dict[str, list[str]] = {char: [] for char in _INVISIBLE + "\"'\\"}
    for letter, char in PYTHON_ESCAPES.items():
        ways[char].append("\\" + letter)
    for char in _INVISIBLE:
        point = ord(char)
        ways[char] += [f"\\u{point:04x}", f"\\u{point:04X}"]
        if point <= 0xFF:
            ways[char] += [f"\\x{point:02x}", f"\\x{point:02X}"]
    for char in ways:
        if char not in needing_escape:
            ways[char].append(char)
    return Spelling(ways)
