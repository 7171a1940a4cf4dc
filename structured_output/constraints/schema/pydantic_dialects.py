r"""Reads a pattern as Pydantic does: with Rust's engine, or with Python's if it was compiled.

Both differ from JSON Schema's dialect mostly in what a class holds. `\w` has every letter of Unicode, in a
version of the engine's own, and Rust has `[a-z&&[^x]]`. So Pydantic is asked which characters a class holds.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from structured_output.constraints.regex import nodes
from structured_output.constraints.regex.characters import every_char
from structured_output.constraints.regex.patterns import Pattern, resolve
from structured_output.constraints.regex.syntax import RegexParser
from structured_output.language.terms import ANYTHING, SCALARS, Ranges, complement, literal, optional
from structured_output.limits import Limits

_LETTERS_OF_FLAGS = {re.ASCII: "a", re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}
_LEADING_FLAGS = re.compile(r"(?:\(\?[aimsux]+\))*")
_NAMED_CLASS = re.compile(r"\\(?:[dswDSW]|[pP](?:\{[^}]*\}|\w))")
_PLAIN_CLASS = re.compile(r"\[\^?(?:\\[^a-zA-Z0-9]|(?!&&|--|~~)[^\[\]\\])+\]")
"""Every dialect agrees on these."""
_PYTHON_CLASS = re.compile(r"\[\^?\]?(?:\\.|[^\]\\])*\]", re.DOTALL)
_IN_RUST_CLASS = re.compile(r"\[\^?\]?|\\.|.", re.DOTALL)


def pydantic_pattern(keyword: Mapping[str, Any], limits: Limits) -> Pattern:
    """The strings in which the keyword's pattern matches."""
    return _searched(keyword["pattern"], keyword.get("flags"), limits)


@lru_cache(maxsize=256)
def _searched(source: str, python_flags: int | None, limits: Limits) -> Pattern:
    parser = (
        _RustParser(source, limits) if python_flags is None else _PythonParser(source, python_flags, limits)
    )
    return resolve(nodes.Concat([ANYTHING, parser.parse(), ANYTHING]))


class _AskingParser(RegexParser):
    _line_ends = ((0xA, 0xA),)
    _is_python: bool

    def _class_end(self) -> int:
        raise NotImplementedError

    def _set(self) -> Ranges:
        start = self._at
        if self._take(_NAMED_CLASS):
            return self._members(self._pattern[start : self._at])
        is_plain = self._flags.isdisjoint("ix") and _PLAIN_CLASS.match(self._pattern, start)
        if is_plain or self._pattern[start] != "[":
            return super()._set()
        self._at = self._class_end()
        return self._members(self._pattern[start : self._at])

    def _shorthand(self, letter: str) -> Ranges:
        return self._members(rf"\{letter}")

    def _members(self, source: str) -> Ranges:
        flags = "".join(sorted(self._flags & set("aix")))
        return _members_of(f"(?{flags}:{source})", self._is_python)


class _RustParser(_AskingParser):
    _is_python = False

    def _atom(self, depth: int) -> nodes.Syntax:
        if self._pattern.startswith(("\\<", "\\>", "\\b{"), self._at):
            self._refuse("a word boundary with a direction")
        return super()._atom(depth)

    def _class_end(self) -> int:
        """Classes may be nested."""
        depth = 0
        for found in _IN_RUST_CLASS.finditer(self._pattern, self._at):
            depth += found[0].startswith("[") - (found[0] == "]")
            if depth == 0:
                return found.end()
        self._fail("missing ]")


class _PythonParser(_AskingParser):
    _is_python = True

    def __init__(self, source: str, flags: int, limits: Limits) -> None:
        super().__init__(source, limits)
        self._take(_LEADING_FLAGS)  # A compiled pattern has them among its flags.
        self._flags = {letter for flag, letter in _LETTERS_OF_FLAGS.items() if flags & flag}

    def _class_end(self) -> int:
        found = _PYTHON_CLASS.match(self._pattern, self._at)
        return found.end() if found else self._fail("missing ]")

    def _folded(self, ranges: Ranges) -> Ranges:
        if "a" not in self._flags:
            return super()._folded(ranges)
        in_ascii = [(low, high) for low, high in super()._folded(ranges) if high < 0x80]
        return (*ranges, *in_ascii)

    def _anchor(self, source: str, *, at_start: bool) -> nodes.Syntax:
        if source == "$" and "m" not in self._flags:  # It also matches before a final newline.
            end = nodes.Concat([optional(literal("\n")), nodes.Anchor(at_start=False)])
            return nodes.Lookahead(end, negated=False)
        return super()._anchor(source, at_start=at_start)


@lru_cache(maxsize=256)
def _members_of(one_character: str, is_python: bool) -> Ranges:
    if is_python:
        runs = re.finditer(f"{one_character}+", every_char())
        return complement(complement((run.start(), run.end() - 1) for run in runs))
    return complement(complement(_members_in_rust(one_character)))


def _members_in_rust(one_character: str) -> Iterator[tuple[int, int]]:
    """Pydantic tells only whether a text matches, so a range is halved until it is all in or all out."""
    from pydantic_core import SchemaValidator, core_schema

    has_any = SchemaValidator(core_schema.str_schema(pattern=one_character)).isinstance_python
    has_only = SchemaValidator(core_schema.str_schema(pattern=f"^{one_character}*$")).isinstance_python
    todo = list(SCALARS)
    while todo:
        low, high = todo.pop()
        text = every_char()[low : high + 1]
        if has_only(text):
            yield low, high
        elif has_any(text):
            middle = (low + high) // 2
            todo += [(low, middle), (middle + 1, high)]
