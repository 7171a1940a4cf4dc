"""Parses a regular expression: ECMA-262, plus the common spellings of Python and Rust."""

from __future__ import annotations

import re
from bisect import bisect_left
from functools import cache, lru_cache
from math import inf
from typing import NamedTuple, NoReturn

import regex

from structured_output.errors import StructuredOutputError
from structured_output.language import terms
from structured_output.language.terms import Ranges, Term, chars, complement
from structured_output.limits import Limits
from structured_output.pacing import checkpoint


class Anchor(NamedTuple):
    at_start: bool


class Lookahead(NamedTuple):
    body: Syntax
    negated: bool


class Concat(NamedTuple):
    parts: list[Syntax]


class Union(NamedTuple):
    options: list[Syntax]


class Quantified(NamedTuple):
    body: Syntax
    low: int
    high: float


class Irregular(NamedTuple):
    """A feature that masks cannot enforce; `cover` holds every text that it could match."""

    feature: str
    cover: Term


Syntax = Term | Anchor | Lookahead | Concat | Union | Quantified | Irregular

_LINE_ENDS: Ranges = ((0xA, 0xA), (0xD, 0xD), (0x2028, 0x2029))
_SPACES = (0x20, 0xA0, 0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000, 0xFEFF)
_CLASSES: dict[str, Ranges] = {
    "d": ((0x30, 0x39),),
    "w": ((0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)),
    "s": ((0x9, 0xD), (0x2000, 0x200A), *((point, point) for point in _SPACES)),
}
_CONTROLS = {"n": 0xA, "r": 0xD, "t": 0x9, "f": 0xC, "v": 0xB, "a": 0x7, "e": 0x1B}
_QUANTIFIER = re.compile(r"(?:([*+?])|\{([0-9]{1,18})\}|\{(?!,\})([0-9]{0,18}),([0-9]{0,18})\})\??")
_GROUP = re.compile(r"\?(?:(?P<look><?[=!])|P?<\w+>|(?P<on>[isu]*)(?:-(?P<off>[is]+))?(?P<end>[:)]))")
_CODE_POINT = re.compile(r"[xu]\{([0-9a-f]{1,6})\}|(?-i:x(\w\w)|u(\w{4})|U(\w{8}))", re.I | re.A)
_OCTAL = re.compile("0[0-7]{0,2}")
_LOW_SURROGATE = re.compile(r"\\u(d[c-f][0-9a-f]{2})", re.I)
_PROPERTY = re.compile(r"[pP](?:\{([\w =-]+)\}|([A-Z]))")
_BACKREFERENCE = re.compile(r"\\(?:[1-9][0-9]*|k<\w+>)|\(\?P=\w+\)")
_ANCHOR = re.compile(r"(\^|\\A)|\$|\\[zZ]")
_BOUNDARY = re.compile(r"\\[bB]")
_POSIX_CLASS = re.compile(r"\[:(\^?)([a-z]+):\]")


class Parser:
    def __init__(self, pattern: str, limits: Limits) -> None:
        self._pattern = pattern
        self._limits = limits
        self._at = 0
        self._flags: set[str] = set()

    def parse(self) -> Syntax:
        syntax = self._union(0)
        if self._at < len(self._pattern):
            self._fail("unmatched )")
        return syntax

    def _fail(self, problem: str) -> NoReturn:
        raise StructuredOutputError(f"invalid regex: {problem} at position {self._at}")

    def _take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        if found := token.match(self._pattern, self._at):
            self._at = found.end()
        return found

    def _skip(self, text: str) -> bool:
        found = self._pattern.startswith(text, self._at)
        self._at += found * len(text)
        return found

    def _char(self, missing: str) -> str:
        if self._at == len(self._pattern):
            self._fail(missing)
        self._at += 1
        return self._pattern[self._at - 1]

    def _union(self, depth: int) -> Syntax:
        self._limits.check("max_nesting", depth, "the nesting of the regex")
        options = [self._concat(depth)]
        while self._skip("|"):
            options.append(self._concat(depth))
        plain = [option for option in options if isinstance(option, Term)]
        return terms.alt(plain) if len(plain) == len(options) else Union(options)

    def _concat(self, depth: int) -> Syntax:
        parts: list[Syntax] = []
        run: list[Term] = []
        while self._at < len(self._pattern) and self._pattern[self._at] not in "|)":
            checkpoint()
            part = self._quantified(self._atom(depth))
            if isinstance(part, Term):
                run.append(part)
            else:
                parts += [terms.seq(*run), part]
                run = []
        return Concat([*parts, terms.seq(*run)]) if parts else terms.seq(*run)

    def _quantified(self, body: Syntax) -> Syntax:
        if not (found := self._take(_QUANTIFIER)):
            return body
        sign, exact, least, most = found.groups()
        low = int(exact or least or sign == "+")
        high = int(exact or most) if exact or most else 1 if sign == "?" else inf
        if low > high:
            self._fail("a repeat's bounds are out of order")
        count = low if high == inf else high
        if isinstance(body, Term):
            count = max(count, low * body.shortest if body is not terms.NOTHING else 0)
        self._limits.check("max_repeat", count, "a repeat count in the regex")
        return terms.repeat(body, low, high) if isinstance(body, Term) else Quantified(body, low, high)

    def _atom(self, depth: int) -> Syntax:
        if self._pattern[self._at] in "^$\\(":
            if found := self._take(_ANCHOR):
                return Anchor(at_start=bool(found[1]))
            if self._take(_BOUNDARY):
                return Irregular("a word boundary", terms.BLANK)
            if self._take(_BACKREFERENCE):
                return Irregular("a back-reference", terms.ANYTHING)
        if _QUANTIFIER.match(self._pattern, self._at):
            self._fail("nothing to repeat")
        match self._char(""):
            case "(":
                return self._group(depth + 1)
            case "[":
                return self._class()
            case ".":
                return terms.ANY_CHAR if "s" in self._flags else chars(complement(_LINE_ENDS))
            case "\\":
                return chars(self._folded(self._escape()))
            case char:
                return chars(self._folded(((ord(char), ord(char)),)))

    def _group(self, depth: int) -> Syntax:
        outer, look = self._flags, None
        if found := self._take(_GROUP):
            look = found["look"]
            self._flags = (outer | set(found["on"] or "")) - set(found["off"] or "")
            if found["end"] == ")":
                return terms.BLANK
        elif self._skip("?"):
            self._fail("an unknown group or flag")
        body = self._union(depth)
        self._char("missing )")
        self._flags = outer
        if look is None:
            return body
        return Irregular("a look-behind", terms.BLANK) if look[0] == "<" else Lookahead(body, look == "!")

    def _class(self) -> Term:
        negated = self._skip("^")
        ranges: list[tuple[int, int]] = []
        merged = 1_000
        # `[]` and `[^]` are whole classes in ECMA-262; elsewhere `[]a]` holds a bracket.
        if re.match(r"\][^\[]*\]", self._pattern[self._at : self._at + 200]):
            ranges += self._member()
        while not self._skip("]"):
            checkpoint()
            if len(ranges) > 2 * merged:  # A named class brings hundreds of ranges each time.
                ranges = list(complement(complement(ranges)))
                merged = max(merged, len(ranges))
            first = self._member()
            if self._pattern[self._at : self._at + 2] == "-]" or not self._skip("-"):
                ranges += first
                continue
            last = self._member()
            if not (_is_single(first) and _is_single(last)):
                ranges += [*first, (0x2D, 0x2D), *last]
            elif first > last:
                self._fail("a range is out of order")
            else:
                ranges.append((first[0][0], last[0][0]))
        folded = self._folded(tuple(ranges))
        return chars(complement(folded) if negated else folded)

    def _member(self) -> Ranges:
        if found := self._take(_POSIX_CLASS):
            ranges = self._named_class(f"(?a)[[:{found[2]}:]]")
            return complement(ranges) if found[1] else ranges
        if self._skip("\\b"):
            return ((8, 8),)
        char = self._char("missing ]")
        return self._escape() if char == "\\" else ((ord(char), ord(char)),)

    def _escape(self) -> Ranges:
        if found := self._take(_PROPERTY):
            ranges = self._named_class(rf"\p{{{found[1] or found[2]}}}")
            return complement(ranges) if found[0][0] == "P" else ranges
        if found := self._take(_CODE_POINT):
            digits = found[found.lastindex or 0]
            if not re.fullmatch("[0-9a-fA-F]+", digits) or (point := int(digits, 16)) > 0x10FFFF:
                self._fail("a bad code point")
            if 0xD800 <= point < 0xDC00 and (low := self._take(_LOW_SURROGATE)):
                point = 0x10000 + (point - 0xD800 << 10) + int(low[1], 16) - 0xDC00
            return ((point, point),)
        if found := self._take(_OCTAL):
            return ((int(found[0], 8),) * 2,)
        char = self._char("a backslash ends the pattern")
        if char in "dwsDWS":
            return _CLASSES[char] if char.islower() else complement(_CLASSES[char.lower()])
        if char == "c":
            point = ord(self._char("a letter must follow \\c")) % 32
        elif char.isascii() and char.isalnum() and char not in _CONTROLS:
            self._fail(f"the unknown escape \\{char}")
        else:
            point = _CONTROLS.get(char, ord(char))
        return ((point, point),)

    def _named_class(self, source: str) -> Ranges:
        try:
            return _matching(source)
        except regex.error:
            self._fail("an unknown character class")

    def _folded(self, ranges: Ranges) -> Ranges:
        if "i" not in self._flags:
            return ranges
        pairs = _case_pairs()
        others = [
            other
            for low, high in complement(complement(ranges))
            for _, other in pairs[bisect_left(pairs, (low,)) : bisect_left(pairs, (high + 1,))]
        ]
        return (*ranges, *((point, point) for point in others))


def _is_single(ranges: Ranges) -> bool:
    return len(ranges) == 1 and ranges[0][0] == ranges[0][1]


@cache
def _every_char() -> str:
    return "".join(map(chr, range(0x110000)))


@lru_cache(maxsize=256)
def _matching(source: str) -> Ranges:
    return tuple((run.start(), run.end() - 1) for run in regex.finditer(source + "+", _every_char()))


@cache
def _case_pairs() -> list[tuple[int, int]]:
    swapped = ((char, char.swapcase()) for char in map(chr, range(0x1F000)))
    return [(ord(a), ord(b)) for a, b in swapped if a != b and len(b) == 1 and b.swapcase() == a]
