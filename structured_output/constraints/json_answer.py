"""Reads the JSON that a model wrote.

It takes a text that is cut short, nests to any depth, never gives an infinity, and refuses a repeated key.
`json.loads` does none of that. Pydantic's reader does only the first, and takes `[1 x` for a list so far.
"""

from __future__ import annotations

import json
import math
import re
from typing import Any, NoReturn

from structured_output.errors import RepeatedKeyError, StructuredOutputError

_CHARACTERS = r'(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+'
_NUMBER = r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?"
_SPACE = re.compile(r"[ \n\r\t]*+")
_STRING = re.compile(f'"{_CHARACTERS}"')
_SCALAR = re.compile(f'"{_CHARACTERS}"|{_NUMBER}|true|false|null')
_CUT_STRING = re.compile(rf'("{_CHARACTERS})(?:\\(?:u[0-9a-fA-F]{{0,3}})?)?')
_CUT_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*+))\.|(-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?)[eE][+-]?")
_DEEP = 100
_CUT_WORDS = ("true", "false", "null", "-")


class Numeral(float):
    """A float that knows how it was written, and where if it comes from `json_value`."""

    __slots__ = ("start", "text")
    start: int
    text: str

    def __new__(cls, text: str, start: int = 0) -> Numeral:
        numeral = super().__new__(cls, text)
        numeral.text = text
        numeral.start = start
        return numeral


class _CutError(Exception):
    """The text has ended inside its value."""


def json_value(text: str, *, partial: bool = False, numerals: bool = False) -> Any:
    """Raises, with the kind "invalid_output", unless `text` is one JSON value.

    With `partial`, it may be the beginning of one. A string or a number is then given as far as it goes, a
    key only once it has a value, and None stands for no value yet.
    With `numerals`, each float is a `Numeral`.
    """
    reader = _Reader(text, numerals)
    try:
        reader.read()
    except _CutError:
        if not partial:
            _fail(f"it ends at character {len(text)}" + ", in deep nesting" * (reader.depth > _DEEP))
    return reader.outermost[0] if reader.outermost else None


class _Reader:
    def __init__(self, text: str, keeps_numerals: bool) -> None:
        self._text = text
        self._keeps_numerals = keeps_numerals
        self._at = 0
        self._key = ""
        self.outermost: list[Any] = []
        """Holds the value, once it has begun."""
        self._open: list[Any] = [self.outermost]

    @property
    def depth(self) -> int:
        return len(self._open) - 1

    def read(self) -> None:
        while True:
            if self._begin_value():
                continue
            while self.depth and self._take("}" if type(self._open[-1]) is dict else "]"):
                self._open.pop()
            if not self.depth:
                break
            self._expect(",")
        if self._text[self._at :].strip(" \n\r\t"):
            _fail(f"there is more text after character {self._at}")

    def _begin_value(self) -> bool:
        """Reads a scalar or an opening bracket, with its key. True if a first member comes next."""
        if type(self._open[-1]) is dict:
            self._read_key()
        bracket = self._next()
        if bracket not in "{[":
            self._read_scalar()
            return False
        self._at += 1
        container: Any = {} if bracket == "{" else []
        self._add(container)
        self._open.append(container)
        return self._next() != ("}" if bracket == "{" else "]")

    def _read_key(self) -> None:
        self._next()
        found = _STRING.match(self._text, self._at)
        if found is None:
            if _CUT_STRING.fullmatch(self._text, self._at):
                raise _CutError
            _fail(f"a key is expected at character {self._at}")
        self._key = json.loads(found[0])
        if self._key in self._open[-1]:
            raise RepeatedKeyError(f"the output repeats the key {found[0][:120]} at character {self._at}")
        self._at = found.end()
        self._expect(":")

    def _read_scalar(self) -> None:
        text, at = self._text, self._at
        if number := _CUT_NUMBER.fullmatch(text, at):
            self._add(self._scalar(number[1] or number[2]))
        elif found := _SCALAR.match(text, at):
            self._add(self._scalar(found[0]))
            self._at = found.end()
            return
        elif string := _CUT_STRING.fullmatch(text, at):
            self._add(re.sub("[\ud800-\udbff]\\Z", "", json.loads(string[1] + '"')))  # Half of a pair.
        elif not any(word.startswith(text[at : at + 6]) for word in _CUT_WORDS):
            _fail(f"a value is expected at character {at}, not {text[at : at + 12]!r}")
        raise _CutError

    def _scalar(self, text: str) -> Any:
        try:
            value = json.loads(text)
        except ValueError:  # An integer with thousands of digits.
            value = math.inf
        if type(value) is float and math.isinf(value):
            _fail(f"the number at character {self._at} is too large")
        return Numeral(text, self._at) if self._keeps_numerals and type(value) is float else value

    def _add(self, value: Any) -> None:
        container = self._open[-1]
        if type(container) is dict:
            container[self._key] = value
        else:
            container.append(value)

    def _next(self) -> str:
        """Moves to the next character that is not whitespace, and gives it."""
        if space := _SPACE.match(self._text, self._at):
            self._at = space.end()
        if self._at == len(self._text):
            raise _CutError
        return self._text[self._at]

    def _take(self, mark: str) -> bool:
        is_next = self._next() == mark
        self._at += is_next
        return is_next

    def _expect(self, mark: str) -> None:
        if not self._take(mark):
            _fail(f"{mark!r} is expected at character {self._at}")


def _fail(problem: str) -> NoReturn:
    raise StructuredOutputError(f"the output is not whole JSON: {problem}", kind="invalid_output")
