"""Writes rules in llguidance's dialect of Lark."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from math import inf
from typing import NamedTuple

from structured_output.backends.guidance.members import MemberRules
from structured_output.backends.guidance.tail_calls import Options
from structured_output.language import terms
from structured_output.language.members import Members
from structured_output.language.rules import Loop, Rule, Symbol
from structured_output.language.terms import BLANK, Term, without_blank

_MAX_REGEX = 1_000
_MAX_GROUPS = 40
_UNSAFE = re.compile(r"[^A-Za-z0-9_]")


class LarkText(NamedTuple):
    text: str
    terms: list[Term] | None = None
    """What its lexer reads; None if we did not write the text."""


def write_lark(root: Rule, replaced: Mapping[Rule, Options] | None = None) -> LarkText:
    """`replaced` has other options, with the same texts, for some of the rules."""
    return _LarkWriter(replaced or {}).write(root)


class _LarkWriter:
    def __init__(self, replaced: Mapping[Rule, Options]) -> None:
        self._replaced = replaced
        self._names: dict[Symbol, str] = {}
        self._terminals: dict[Term, str] = {}
        self._rules: list[Rule | Members] = []
        self._lines: list[str] = []

    def write(self, root: Rule) -> LarkText:
        self._lines.append(f"start:{self._symbol(root)}")
        for rule in self._rules:
            if isinstance(rule, Members):
                self._lines += MemberRules(rule.layout, self._names[rule], self._sequence).lines()
            else:
                options = self._replaced.get(rule, rule.options)
                self._lines.append(f"{self._names[rule]}:{'|'.join(map(self._sequence, options))}")
        return LarkText("\n".join(self._lines), [each for each in self._names if isinstance(each, Term)])

    def _sequence(self, symbols: tuple[Symbol, ...]) -> str:
        names = self._names
        return " ".join([names.get(symbol) or self._symbol(symbol) for symbol in symbols]) or '""'

    def _symbol(self, symbol: Symbol) -> str:
        if symbol in self._names:
            return self._names[symbol]
        if isinstance(symbol, Rule | Members):
            name = f"r{len(self._rules)}"
            self._rules.append(symbol)
        elif isinstance(symbol, Loop):
            body = symbol.body
            bare = (
                Rule([(body,)])
                if isinstance(body, Loop) or (isinstance(body, Term) and body.nullable)
                else body
            )
            name = self._symbol(bare) + quantifier(symbol.low, symbol.high) if symbol.high else '""'
        elif symbol.nullable:
            # A lexeme must not match the empty text.
            rest = without_blank(symbol)
            name = '""' if rest is terms.NOTHING else f"{self._terminal(rest)}?"
        else:
            name = self._terminal(symbol)
        self._names[symbol] = name
        return name

    def _terminal(self, term: Term) -> str:
        if type(term) is terms.Text or term is BLANK:
            return json.dumps(getattr(term, "text", "")).replace("\x7f", "\\u007f")
        if term not in self._terminals:
            body = self._definition(term)
            self._terminals[term] = f"T{len(self._terminals)}"
            self._lines.append(f"{self._terminals[term]}:{body}")
        return self._terminals[term]

    def _definition(self, term: Term) -> str:
        match term:
            case Term() if (source := _regex(term)) is not None:
                return f"/{source}/"
            case terms.Seq(parts=parts):
                return " ".join(map(self._terminal, parts))
            case terms.Alt(options=options):
                return "|".join(map(self._terminal, options))
            case terms.Repeat(item=item, low=low, high=high):
                return self._terminal(item) + quantifier(low, high)
            case terms.Both(include=include, exclude=exclude):
                excluded = [] if exclude is terms.NOTHING else [f"~{self._terminal(exclude)}"]
                return "&".join([*map(self._terminal, include), *excluded])
        return r"/[^\s\S]/"


def quantifier(low: int, high: float) -> str:
    if high == inf:
        return "*" if low == 0 else "+" if low == 1 else f"{{{low},}}"
    return "?" if (low, high) == (0, 1) else f"{{{low},{int(high)}}}"


@lru_cache(maxsize=8192)
def _regex(term: Term) -> str | None:
    """None if the term is better split into named terminals."""
    match term:
        case terms.Chars(ranges=ranges):
            outside = terms.complement(ranges)
            negated = 0 < len(outside) < len(ranges)
            members = (_char(a) + f"-{_char(b)}" * (a < b) for a, b in (outside if negated else ranges))
            return f"[{'^' * negated}{''.join(members)}]"
        case terms.Text(text=text):
            return _UNSAFE.sub(lambda found: _char(ord(found[0])), text)
        case terms.Seq(parts=parts) if term.plain:
            return _joined("", parts, "{}")
        case terms.Alt(options=options) if term.plain and not all(type(o) is terms.Text for o in options):
            return _joined("|", options, "({})")
        case terms.Repeat(item=item, low=low, high=high) if term.plain:
            source = _joined("", (item,), "{}" if isinstance(item, terms.Chars | terms.Alt) else "({})")
            return source and source + quantifier(low, high)
    return "" if term is BLANK else None


def _joined(separator: str, parts: tuple[Term, ...], frame: str) -> str | None:
    sources = []
    for part in parts:
        if (source := _regex(part)) is None:
            return None
        sources.append(source)
    joined = frame.format(separator.join(sources))
    return joined if len(joined) <= _MAX_REGEX and joined.count("(") <= _MAX_GROUPS else None


def _char(point: int) -> str:
    if point >= 0x80:
        return f"\\x{{{point:x}}}"
    return chr(point) if chr(point).isalnum() else f"\\x{point:02x}"
