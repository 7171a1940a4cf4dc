"""Runs an expression that no term can express, with the meaning that its parts have in masks."""

from __future__ import annotations

import re
from functools import lru_cache
from math import inf

import regex

from structured_output.constraints.regex.nodes import Anchor, Concat, Lookahead, Lookbehind, Syntax, Union
from structured_output.constraints.regex.syntax import RegexParser
from structured_output.language.search import branches
from structured_output.language.terms import Term
from structured_output.limits import Limits

_SECONDS = 0.25


def search(source: str, text: str, limits: Limits) -> bool:
    """Raises TimeoutError or regex.error if it cannot tell."""
    # With no clock on masks, as in a synchronous manager, the outcome must not depend on the time.
    timeout = None if limits.mask_seconds == inf else _SECONDS
    return bool(regex.search(_respelled(source, limits), text, timeout=timeout))


@lru_cache(maxsize=256)
def _respelled(source: str, limits: Limits) -> str:
    speller = _Speller(source, limits)
    speller.parse()
    return "".join(speller.pieces) + source[speller.copied :]


class _Speller(RegexParser):
    """Keeps groups and repeats as they are, and writes out each class and anchor."""

    def __init__(self, pattern: str, limits: Limits) -> None:
        super().__init__(pattern, limits)
        self.pieces: list[str] = []
        self.copied = 0

    def _atom(self, depth: int) -> Syntax:
        start, atom = self._at, super()._atom(depth)
        if self._pattern[start] != "(":
            self.pieces += [
                self._pattern[self.copied : start],
                _spelled(atom, self._pattern[start : self._at]),
            ]
            self.copied = self._at
        return atom


def _spelled(atom: Syntax, source: str) -> str:
    match atom:
        case Anchor(at_start):
            return r"\A" if at_start else r"\Z"
        case Term():
            ranges = (pair for pairs in branches(atom).values() for pair in pairs)
            members = "".join(f"\\U{low:08x}-\\U{high:08x}" for low, high in ranges)
            return f"[{members}]" if members else "(?!)"
        case Lookahead(body, negated):
            return f"(?{'!' if negated else '='}{_spelled(body, source)})"
        case Lookbehind(body, negated):
            return f"(?<{'!' if negated else '='}{_spelled(body, source)})"
        case Concat(parts):
            return "".join(_spelled(part, source) for part in parts)
        case Union(options):
            return f"(?:{'|'.join(_spelled(option, source) for option in options)})"
    return re.sub(r"\\k<(\w+)>", r"(?P=\1)", source)
