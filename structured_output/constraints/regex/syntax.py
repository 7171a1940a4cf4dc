"""Parses a regular expression: ECMA-262, plus the common spellings of Python and Rust."""

from __future__ import annotations

import re
from math import inf
from typing import NoReturn

import regex

from structured_output.checkpoints import checkpoint
from structured_output.constraints.regex import characters, nodes
from structured_output.constraints.regex.characters import HIGH_SURROGATES
from structured_output.constraints.regex.nodes import Anchor, Backreference, Lookahead, Lookbehind, Syntax
from structured_output.errors import StructuredOutputError
from structured_output.language import terms
from structured_output.language.terms import Ranges, Term, chars, complement
from structured_output.limits import Limits

_CONTROLS = {"n": 0xA, "r": 0xD, "t": 0x9, "f": 0xC, "v": 0xB, "a": 0x7, "e": 0x1B}
_QUANTIFIER = re.compile(r"(?:([*+?])|\{([0-9]{1,18})\}|\{(?!,\})([0-9]{0,18}),([0-9]{0,18})\})([?+]?)")
_GROUP = re.compile(
    r"\?(?:(?P<look><?[=!])|P?<(?P<name>\w+)>|(?P<on>[imsux]*)(?:-(?P<off>[imsx]+))?(?P<end>[:)]))"
)
_COMMENTS = re.compile(r"(?:\(\?#[^)]*+\))*+")
_LAYOUT = re.compile(r"(?:\(\?#[^)]*+\)|\s|#[^\n]*+)*+", re.ASCII)
_CODE_POINT = re.compile(r"[xu]\{([0-9a-f]{1,6})\}|(?-i:x(\w\w)|u(\w{4})|U(\w{8}))", re.I | re.A)
_OCTAL = re.compile("0[0-7]{0,2}")
_LOW_SURROGATE = re.compile(r"\\u(d[c-f][0-9a-f]{2})", re.I)
_LOW_HALF = re.compile(r"\[?(?:\\u[dD][c-fC-F]|[\udc00-\udfff])")
_PROPERTY = re.compile(r"[pP](?:\{([\w =-]+)\}|([A-Z]))")
_BACKREFERENCE = re.compile(r"\\([1-9][0-9]*)|\\k<(\w+)>|\(\?P=(\w+)\)")
_ANCHOR = re.compile(r"(\^|\\A)|\$|\\[zZ]")
_BOUNDARY = re.compile(r"\\[bB]")
_POSIX_CLASS = re.compile(r"\[:(\^?)([a-z]+):\]")
_BRACKET_AS_MEMBER = re.compile(r"\](?:\[|(?:\\.|[^\[\]\\])*)\]")
# Valid in some common dialect, so the error must not call them invalid.
_FOREIGN_GROUP = re.compile(r"\?(?:[>(|&R0-9']|P>|[+-][0-9]|[a-zA-Z^-]+[:)])|\*[A-Z]")
_FOREIGN_ESCAPES = "EGHKNQRVXgho"


class RegexParser:
    """A subclass may change the dialect through `_line_ends`, `_shorthand` and `_repeat`."""

    _line_ends = characters.ECMA_LINE_ENDS

    def __init__(self, pattern: str, limits: Limits) -> None:
        self._pattern = pattern
        self._limits = limits
        self._at = 0
        self._flags: set[str] = set()
        self.group_count = 0
        self.refers_by_number = False
        self._groups: dict[str, int] = {}
        """The number of each group so far, under that number as text and under any name."""
        self._referred = {"".join(names) for names in _BACKREFERENCE.findall(pattern)}

    def parse(self) -> Syntax:
        syntax = self._union(0)
        if self._at < len(self._pattern):
            self._fail("unmatched )")
        return syntax

    def _fail(self, problem: str) -> NoReturn:
        raise StructuredOutputError(f"invalid regex: {problem} at position {self._at}")

    def _refuse(self, feature: str) -> NoReturn:
        raise StructuredOutputError(f"unsupported regex: {feature} at position {self._at}")

    def _take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        if found := token.match(self._pattern, self._at):
            self._at = found.end()
        return found

    def _skip(self, text: str) -> bool:
        found = self._pattern.startswith(text, self._at)
        if found:
            self._at += len(text)
        return found

    def _skip_layout(self) -> None:
        self._take(_LAYOUT if "x" in self._flags else _COMMENTS)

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
        return nodes.union(options)

    def _concat(self, depth: int) -> Syntax:
        parts: list[Syntax] = []
        self._skip_layout()
        while self._at < len(self._pattern) and self._pattern[self._at] not in "|)":
            checkpoint()
            parts.append(self._quantified(self._atom(depth)))
            self._skip_layout()
        return nodes.concat(parts)

    def _quantified(self, body: Syntax) -> Syntax:
        self._skip_layout()
        if not (found := self._take(_QUANTIFIER)):
            return body
        sign, exact, least, most, manner = found.groups()
        if manner == "+":
            self._refuse("a possessive repeat")
        low = 1 if sign == "+" else int(exact or least or 0)
        high = int(exact or most) if exact or most else 1 if sign == "?" else inf
        if low > high:
            self._fail("a repeat's bounds are out of order")
        count = low if high == inf else high
        if isinstance(body, Term):
            count = max(count, low * body.shortest if body is not terms.NOTHING else 0)
        self._limits.check("max_repeat", count, "a repeat count in the regex")
        return self._repeat(body, low, high, is_lazy=manner == "?")

    def _repeat(self, body: Syntax, low: int, high: float, *, is_lazy: bool) -> Syntax:
        """Laziness does not change whether a text matches."""
        return nodes.quantified(body, low, high)

    def _atom(self, depth: int) -> Syntax:
        if self._pattern[self._at] in "^$\\(":
            if found := self._take(_ANCHOR):
                return self._anchor(found[0], at_start=bool(found[1]))
            if found := self._take(_BOUNDARY):
                return self._boundary(is_wanted=found[0] == "\\b")
            if found := self._take(_BACKREFERENCE):
                self.refers_by_number |= bool(found[1])
                group = self._groups.get("".join(found.groups("")), 0)  # No group has the number 0.
                return Backreference(group, ignores_case="i" in self._flags)
        if _QUANTIFIER.match(self._pattern, self._at):
            self._fail("nothing to repeat")
        if self._skip("("):
            return self._group(depth + 1)
        if self._skip("."):
            return terms.ANY_CHAR if "s" in self._flags else chars(complement(self._line_ends))
        first = self._set()
        if _LOW_HALF.match(self._pattern, self._at) and characters.has_any(first, HIGH_SURROGATES):
            second = self._set()
            pairs = chars(characters.all_paired(first, second))
            return terms.alt([pairs, terms.seq(chars(first), chars(second))])
        return chars(first)

    def _anchor(self, source: str, *, at_start: bool) -> Syntax:
        if "m" not in self._flags or source not in ("^", "$"):
            return Anchor(at_start)
        in_line = chars(complement(self._line_ends))
        return Lookbehind(in_line, negated=True) if at_start else Lookahead(in_line, negated=True)

    def _boundary(self, *, is_wanted: bool) -> Syntax:
        word = chars(self._shorthand("w"))
        after_word = nodes.Concat([Lookbehind(word, negated=False), Lookahead(word, negated=is_wanted)])
        elsewhere = nodes.Concat([Lookbehind(word, negated=True), Lookahead(word, negated=not is_wanted)])
        return nodes.Union([after_word, elsewhere])

    def _group(self, depth: int) -> Syntax:
        outer, look = self._flags, None
        if found := self._take(_GROUP):
            look = found["look"]
            self._flags = (outer | set(found["on"] or "")) - set(found["off"] or "")
            if found["end"] == ")":
                return terms.BLANK
        elif found := _FOREIGN_GROUP.match(self._pattern, self._at):
            self._refuse(f"the group or flag ({found[0][:20]}")
        elif self._skip("?"):
            self._fail("an unknown group or flag")
        captured = self._count_group(found and found["name"]) if not found or found["name"] else None
        body = self._union(depth)
        self._char("missing )")
        self._flags = outer
        if look is None:
            return nodes.Capture(body, captured) if captured else body
        if look in "=!":
            return Lookahead(body, negated=look == "!")
        return Lookbehind(body, negated=look == "<!")

    def _count_group(self, name: str | None) -> int | None:
        """The number of the group that opens here, if something may refer to it."""
        self.group_count += 1
        names = [str(self.group_count), name] if name else [str(self.group_count)]
        self._groups.update(dict.fromkeys(names, self.group_count))
        return None if self._referred.isdisjoint(names) else self.group_count

    def _set(self) -> Ranges:
        """A class, an escape or a plain character, with any surrogates that it names."""
        match self._char(""):
            case "[":
                return self._class()
            case "\\":
                return self._folded(self._escape())
            case char:
                return self._folded(((ord(char), ord(char)),))

    def _starts_with_bracket(self) -> bool:
        """`[]` and `[^]` are whole classes in ECMA-262; elsewhere `[]a]` holds a bracket."""
        return bool(_BRACKET_AS_MEMBER.match(self._pattern, self._at, self._at + 200))

    def _class(self) -> Ranges:
        negated = self._skip("^")
        ranges: list[tuple[int, int]] = []
        merged = 1_000
        if self._starts_with_bracket():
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
            # In `[\ud800-\udbff\udc00-\udfff]`, the two escapes in the middle are not a pair.
            last = self._member(may_pair=not characters.has_any(first, HIGH_SURROGATES))
            if not (_is_single(first) and _is_single(last)):
                ranges += [*first, (0x2D, 0x2D), *last]
            elif first > last:
                self._fail("a range is out of order")
            else:
                ranges.append((first[0][0], last[0][0]))
        folded = self._folded(tuple(ranges))
        return complement(folded) if negated else folded

    def _member(self, *, may_pair: bool = True) -> Ranges:
        if found := self._take(_POSIX_CLASS):
            ranges = self._named_class(f"(?a)[[:{found[2]}:]]")
            return complement(ranges) if found[1] else ranges
        if self._skip("\\b"):
            return ((8, 8),)
        char = self._char("missing ]")
        return self._escape(may_pair=may_pair) if char == "\\" else ((ord(char), ord(char)),)

    def _escape(self, *, may_pair: bool = True) -> Ranges:
        if found := self._take(_PROPERTY):
            ranges = self._named_class(rf"\p{{{found[1] or found[2]}}}")
            return complement(ranges) if found[0][0] == "P" else ranges
        if found := self._take(_CODE_POINT):
            digits = found[found.lastindex or 0]
            if not re.fullmatch("[0-9a-fA-F]+", digits) or (point := int(digits, 16)) > 0x10FFFF:
                self._fail("a bad code point")
            if may_pair and point in HIGH_SURROGATES and (low := self._take(_LOW_SURROGATE)):
                point = characters.paired(point, int(low[1], 16))
            return ((point, point),)
        if found := self._take(_OCTAL):
            return ((int(found[0], 8),) * 2,)
        char = self._char("a backslash ends the pattern")
        if char in "dwsDWS":
            return self._shorthand(char) if char.islower() else complement(self._shorthand(char.lower()))
        if char in _FOREIGN_ESCAPES:
            self._refuse(f"the escape \\{char}")
        if char == "c":
            point = ord(self._char("a letter must follow \\c")) % 32
        elif char.isascii() and char.isalnum() and char not in _CONTROLS:
            self._fail(f"the unknown escape \\{char}")
        else:
            point = _CONTROLS.get(char, ord(char))
        return ((point, point),)

    def _shorthand(self, letter: str) -> Ranges:
        return characters.ECMA_CLASSES[letter]

    def _named_class(self, source: str) -> Ranges:
        try:
            return characters.matching(source)
        except (regex.error, OverflowError):  # It reads any value as a number, even `inf`.
            self._fail("an unknown character class")

    def _folded(self, ranges: Ranges) -> Ranges:
        return characters.in_either_case(ranges) if "i" in self._flags else ranges


def _is_single(ranges: Ranges) -> bool:
    return len(ranges) == 1 and ranges[0][0] == ranges[0][1]
