"""Gives the regex of a Lark terminal the meaning that it has in Python."""

from __future__ import annotations

import re
from functools import cache

from structured_output.constraints.regex import nodes
from structured_output.constraints.regex.characters import every_char
from structured_output.constraints.regex.nodes import Anchor, Lookahead, Quantified, Syntax
from structured_output.constraints.regex.syntax import RegexParser
from structured_output.language.terms import Ranges, Term, chars, literal, optional

_SINGLE = re.compile(r"\\.|\[:\^?\w+:\]")
_STRAY_BRACKET = re.compile(r"(?:\\.|[^\[\]\\]|\[[^\[\]]*\])*+\]")


class PythonParser(RegexParser):
    """Keeps lazy repeats, since they say where a terminal ends."""

    _line_ends = ((0xA, 0xA),)

    def _shorthand(self, letter: str) -> Ranges:
        return _python_class(rf"\{letter}")

    def _repeat(self, body: Syntax, low: int, high: float, *, is_lazy: bool) -> Syntax:
        return Quantified(body, low, high, is_lazy=True) if is_lazy else nodes.quantified(body, low, high)

    def _anchor(self, source: str, *, at_start: bool) -> Syntax:
        if source == "$" and "m" not in self._flags:  # It also matches before a final newline.
            return Lookahead(nodes.Concat([optional(literal("\n")), Anchor(at_start=False)]), negated=False)
        return super()._anchor(source, at_start=at_start)

    def _starts_with_bracket(self) -> bool:
        return self._pattern.startswith("]", self._at)

    def _class(self) -> Ranges:
        """Refuses what Rust, and so llguidance, reads in another way, such as `[a-z&&[^x]]`."""
        start = self._at
        ranges = super()._class()
        members = _SINGLE.sub("x", self._pattern[start : self._at])
        is_nested = "[" in members and _STRAY_BRACKET.match(self._pattern, self._at, self._at + 200)
        if is_nested or any(operator in members for operator in ("&&", "--", "~~")):
            self._refuse("an operation on classes")
        return ranges


@cache
def _python_class(source: str) -> Ranges:
    return tuple((run.start(), run.end() - 1) for run in re.finditer(f"{source}+", every_char()))


def letters_and_digits() -> Term:
    return chars(_python_class(r"[^\W_]"))


def without_laziness(node: Syntax, after: tuple[Syntax, ...] = ()) -> Syntax:
    """Has each lazy repeat stop where the rest of the terminal first matches: `.*?x` is `((?!x).)*x`.

    `after` is what follows `node`. A lazy repeat that needs nothing after it becomes an ordinary one.
    """
    match node:
        case nodes.Concat(parts):
            return nodes.concat(
                [without_laziness(part, (*parts[index:], *after)) for index, part in enumerate(parts, 1)]
            )
        case nodes.Union(options):
            return nodes.union([without_laziness(option, after) for option in options])
        case Quantified(body, low, high, is_lazy):
            # What follows a round depends on its number, if more than one is needed.
            body, rest = without_laziness(body, after if low <= 1 else ()), nodes.concat(list(after))
            if not is_lazy or (isinstance(rest := _eager(rest), Term) and rest.nullable):
                return nodes.quantified(body, low, high)
            stop = Lookahead(rest, negated=True)
            more = Quantified(nodes.concat([stop, body]), 0, high - low)
            return nodes.concat([nodes.quantified(body, low, low), more] if low else [more])
    return node


def _eager(node: Syntax) -> Syntax:
    match node:
        case nodes.Concat(parts):
            return nodes.concat(list(map(_eager, parts)))
        case nodes.Union(options):
            return nodes.union(list(map(_eager, options)))
        case Quantified(body, low, high):
            return nodes.quantified(_eager(body), low, high)
    return node
