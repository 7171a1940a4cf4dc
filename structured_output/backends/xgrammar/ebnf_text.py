"""Writes rules in xgrammar's EBNF."""

from __future__ import annotations

import re
from math import inf
from os.path import commonprefix
from typing import NamedTuple

from structured_output.backends.xgrammar.runs import Runs, Spaces, is_wide
from structured_output.language import terms
from structured_output.language.lowering import state_rules
from structured_output.language.rules import Loop, Rule, Symbol, reachable
from structured_output.language.terms import BLANK, Term, seq

# A look-ahead changes no mask. It spares xgrammar a list of every word for each place in whitespace.
_AFTER_JSON_SPACE = r'after_space ::= ["\[\]{},:0-9-] | "true" | "false" | "null"'
_UNSAFE = re.compile(r"[^A-Za-z0-9_ ]")


class Ebnf(NamedTuple):
    text: str
    wide_states: int
    """Places that allow many tokens. Each costs xgrammar a pass over the vocabulary."""


def write_ebnf(root: Rule, *, is_json: bool = False) -> Ebnf:
    """Raises TooLargeError if an intersection has too many states."""
    return _EbnfWriter().write(root, is_json=is_json)


class _EbnfWriter:
    def __init__(self) -> None:
        self._names: dict[Symbol, str] = {}
        self._todo: list[Symbol] = []
        self._wide_states = 0
        self._runs = Runs()
        self._spaces = Spaces()

    def write(self, root: Rule, *, is_json: bool) -> Ebnf:
        lines = [f"root ::= {self._name(root)}", _AFTER_JSON_SPACE]
        for symbol in self._todo:
            hint = " (= after_space)" if is_json and symbol in self._spaces.tails else ""
            lines.append(f"{self._names[symbol]} ::= {self._body(symbol)}{hint}")
        return Ebnf("\n".join(lines), self._wide_states)

    def _name(self, symbol: Symbol) -> str:
        if symbol not in self._names:
            self._names[symbol] = f"r{len(self._names)}"
            self._todo.append(symbol)
        return self._names[symbol]

    def _item(self, symbol: Symbol) -> str:
        match symbol:
            case terms.Text(text=text):
                return f'"{_UNSAFE.sub(lambda found: _char(ord(found[0])), text)}"'
            case terms.Chars(ranges=ranges):
                self._wide_states += is_wide(symbol)
                return _char_class(ranges)
        return '""' if symbol is BLANK else self._name(symbol)

    def _sequence(self, symbols: tuple[Symbol, ...]) -> str:
        return " ".join(map(self._item, symbols)) or '""'

    def _body(self, symbol: Symbol) -> str:
        match symbol:
            case Rule(options=options):
                return " | ".join(self._sequence(self._spaces.moved(option)) for option in options)
            case Loop(body=body, low=low, high=high):
                return self._item(body) + _count(low, high)
            case Term(plain=False):
                return self._name(_with_shared_exits(state_rules(symbol)))
            case Term() if self._runs.should_spell(symbol):
                return self._sequence(self._runs.spelled(symbol))
            case terms.Alt(options=choices):
                return " | ".join(map(self._sequence, _factored(choices)))
            case terms.Repeat(item=item, low=low, high=high):
                return self._item(item) + _count(low, high)
            case terms.Seq(parts=parts):
                return self._sequence(parts)
        return self._item(symbol)


def _with_shared_exits(start: Rule) -> Rule:
    """Joins each way out of an intersection into one term, whose tables many states then share."""
    for rule in reachable(start):
        rule.options = [
            (seq(*option),) if option and isinstance(option[1], Term) else option  # type: ignore[arg-type]
            for option in rule.options
        ]
    return start


def _factored(options: tuple[Term, ...]) -> list[tuple[Term, ...]]:
    """Texts that start alike share their start, or xgrammar would follow each of them apart."""
    groups: dict[str, list[str]] = {}
    for option in options:
        if isinstance(option, terms.Text):
            groups.setdefault(option.text[0], []).append(option.text)
    factored: list[tuple[Term, ...]] = [(option,) for option in options if not isinstance(option, terms.Text)]
    for texts in groups.values():
        start = commonprefix(texts)  # noqa: RUF071  These are not paths.
        rest = terms.alt(terms.literal(text[len(start) :]) for text in texts)
        factored.append((terms.literal(start),) if rest is BLANK else (terms.literal(start), rest))
    return factored


def _count(low: int, high: float) -> str:
    if high == inf:
        return "*" if low == 0 else f"{{{low},}}"
    return f"{{{low},{int(high)}}}"


def _char_class(ranges: terms.Ranges) -> str:
    """Never negated: xgrammar would let surrogates in."""
    members = (_char(low) + f"-{_char(high)}" * (low < high) for low, high in ranges)
    return f"[{''.join(members)}]"


def _char(point: int) -> str:
    if point < 0x80 and chr(point).isalnum():
        return chr(point)
    return f"\\u{point:04x}" if point <= 0xFFFF else f"\\U{point:08x}"
