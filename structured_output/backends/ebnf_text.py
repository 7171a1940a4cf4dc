"""Writes rules in xgrammar's EBNF."""

from __future__ import annotations

import re
from functools import cache
from math import inf
from os.path import commonprefix
from typing import NamedTuple

from structured_output.language import terms
from structured_output.language.lowering import state_rules
from structured_output.language.rules import Loop, Rule, Symbol, reachable
from structured_output.language.terms import BLANK, Term, repeat, seq
from structured_output.pacing import checkpoint

_MAX_UNROLLED = 256
_UNSAFE = re.compile(r"[^A-Za-z0-9_ ]")


class Ebnf(NamedTuple):
    text: str
    wide_states: int
    """Places that allow many tokens. Each costs xgrammar a pass over the vocabulary."""
    has_long_runs: bool
    """Whether a counted string was too long to unroll. Each mask inside it costs such a pass."""


def write_ebnf(root: Rule) -> Ebnf:
    """Raises TooLargeError if an intersection has too many states."""
    return _Writer().write(root)


class _Writer:
    def __init__(self) -> None:
        self._names: dict[Symbol, str] = {}
        self._todo: list[Symbol] = []
        self._wide_states = 0
        self._unrolled = cache(_unrolled)
        self._has_long_runs = False

    def write(self, root: Rule) -> Ebnf:
        lines = [f"root ::= {self._name(root)}"]
        for symbol in self._todo:
            checkpoint()
            lines.append(f"{self._names[symbol]} ::= {self._body(symbol)}")
        return Ebnf("\n".join(lines), self._wide_states, self._has_long_runs)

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
                self._wide_states += sum(high - low + 1 for low, high in ranges) > 20
                return _char_class(ranges)
        return '""' if symbol is BLANK else self._name(symbol)

    def _sequence(self, symbols: tuple[Symbol, ...]) -> str:
        return " ".join(map(self._item, symbols)) or '""'

    def _body(self, symbol: Symbol) -> str:
        match symbol:
            case Rule(options=options):
                return " | ".join(map(self._sequence, options))
            case Loop(body=body, low=low, high=high):
                return self._item(body) + _count(low, high)
            case Term(plain=False):
                return self._name(_with_shared_exits(state_rules(symbol)))
            case terms.Alt(options=choices):
                return " | ".join(map(self._sequence, _factored(choices)))
            case terms.Repeat(item=item, low=low, high=high):
                return self._item(item) + _count(low, high)
            case terms.Seq(parts=parts):
                for index, part in enumerate(parts):
                    if isinstance(part, terms.Repeat) and _is_escapable(part.item):
                        self._has_long_runs |= (part.low if part.high == inf else part.high) > _MAX_UNROLLED
                        return self._sequence(
                            (*parts[:index], self._unrolled(part, seq(*parts[index + 1 :])))
                        )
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


def _is_escapable(item: Term) -> bool:
    return isinstance(item, terms.Alt) and any(isinstance(option, terms.Chars) for option in item.options)


def _unrolled(run: terms.Repeat, rest: Term) -> Symbol:
    """`run` and `rest` with one rule for each count: xgrammar is slow to repeat anything but one class."""
    options = run.item.options if isinstance(run.item, terms.Alt) else (run.item,)
    count = int(min(run.low if run.high == inf else run.high, _MAX_UNROLLED))
    left = repeat(run.item, max(run.low - count, 0), run.high - count)
    following = Rule([(rest,) if left is BLANK else (left, rest)])
    if run.high == inf and run.low <= count:
        following.options = [(rest,), *((option, following) for option in options)]
    for done in reversed(range(count)):
        following = Rule([(rest,)] * (done >= run.low) + [(option, following) for option in options])
    return following


def _count(low: int, high: float) -> str:
    if high == inf:
        return "*" if low == 0 else f"{{{low},}}"
    return f"{{{low},{int(high)}}}"


def _char_class(ranges: terms.Ranges) -> str:
    outside = terms.complement(ranges)
    # xgrammar's negated classes are exact only for ASCII members.
    negated = bool(outside) and outside[-1][1] < 0x80
    members = (
        _char(low) + f"-{_char(high)}" * (low < high) for low, high in (outside if negated else ranges)
    )
    return f"[{'^' * negated}{''.join(members)}]"


def _char(point: int) -> str:
    if point < 0x80 and chr(point).isalnum():
        return chr(point)
    return f"\\u{point:04x}" if point <= 0xFFFF else f"\\U{point:08x}"
