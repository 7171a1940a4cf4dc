"""Runs an expression that no term can express, with the meaning that its parts have in masks."""

from __future__ import annotations

import re
from functools import lru_cache

import regex

from structured_output.constraints.regex.syntax import Anchor, Irregular, Parser, Syntax
from structured_output.language.search import branches
from structured_output.language.terms import Term
from structured_output.limits import Limits

_SECONDS = 0.25


def search(source: str, text: str, limits: Limits) -> bool:
    """Raises TimeoutError or regex.error if it cannot tell."""
    return bool(regex.search(_respelled(source, limits), text, timeout=_SECONDS))


@lru_cache(maxsize=256)
def _respelled(source: str, limits: Limits) -> str:
    speller = _Speller(source, limits)
    speller.parse()
    return "".join(speller.pieces) + source[speller.copied :]


class _Speller(Parser):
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
        case Irregular() if source in (r"\b", r"\B"):
            return f"(?a:{source})"
    return re.sub(r"\\k<(\w+)>", r"(?P=\1)", source)
