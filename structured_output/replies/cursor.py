"""Reads a text that is still growing. A reader that needs more of it yields, and is resumed when it comes."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias, TypeVar

import regex

from structured_output.constraints.tags.markup import pieces
from structured_output.errors import StructuredOutputError

T = TypeVar("T")
Waiting: TypeAlias = Generator[None, None, T]
Send = Callable[[str], None]
Match: TypeAlias = "regex.Match[str]"


class MalformedError(StructuredOutputError):
    """The text is not in the expected form, or has ended too early."""

    kind = "invalid_output"


@dataclass(frozen=True)
class PartialPattern:
    """Two regexes: for a whole match, and for a text that could still become one, or a longer one.

    For the text `</a>`, `begun` matches the empty text, `<`, `</` and `</a`.
    """

    whole: str
    begun: str

    def __add__(self, other: PartialPattern) -> PartialPattern:
        return PartialPattern(self.whole + other.whole, f"(?:{self.begun}|{self.whole}{other.begun})")

    @property
    def ahead(self) -> PartialPattern:
        """It matches the empty text before a match."""
        return PartialPattern(f"(?={self.whole})", self.begun)

    def named(self, name: str) -> PartialPattern:
        return PartialPattern(f"(?P<{name}>{self.whole})", self.begun)

    @cached_property
    def as_whole(self) -> regex.Pattern[str]:
        return regex.compile(self.whole)

    @cached_property
    def as_begun(self) -> regex.Pattern[str]:
        return regex.compile(self.begun)

    @cached_property
    def as_either(self) -> regex.Pattern[str]:
        return regex.compile(rf"(?P<begun>{self.begun})\Z|{self.whole}")


END = PartialPattern(r"\Z", "")


def exactly(text: str) -> PartialPattern:
    begun = "(?!)" if not text else ""
    for char in reversed(text[:-1]):
        begun = f"(?:{regex.escape(char)}{begun})?"
    return PartialPattern(regex.escape(text), begun)


def run_of(char: str, least: int = 0, most: int | str = "") -> PartialPattern:
    """`char` is a regex for one character."""
    return PartialPattern(f"{char}{{{least},{most}}}", f"{char}{{0,{most}}}")


def any_of(patterns: Iterable[PartialPattern]) -> PartialPattern:
    """The first that matches. With none, it never matches."""
    options = list(patterns) or [PartialPattern("(?!)", "(?!)")]
    wholes = (each.whole for each in options)
    beginnings = (each.begun for each in options)
    return PartialPattern(f"(?:{'|'.join(wholes)})", f"(?:{'|'.join(beginnings)})")


def filled(template: str, fields: Mapping[str, PartialPattern]) -> PartialPattern:
    """The pattern for `template`, with a pattern from `fields` in the place of each field."""
    first, *others = [fields.get(piece) or exactly(piece) for piece in pieces(template) if piece] or [
        exactly("")
    ]
    return sum(others, first)


BLANKS = run_of(r"[ \n\r\t]")


class Cursor:
    def __init__(self, text: str = "", start: int = 0, *, is_final: bool = False) -> None:
        self._text = text
        self._at = start
        self._dropped = 0
        self.is_final = is_final
        """Whether no more text will come. Nothing waits then."""

    @property
    def position(self) -> int:
        return self._dropped + self._at

    def add(self, text: str) -> None:
        self._dropped += self._at
        self._text = self._text[self._at :] + text
        self._at = 0

    def peek(self, pattern: PartialPattern) -> Waiting[Match | None]:
        """What `pattern` matches here, once no later text can change that."""
        while not self.is_final and pattern.as_begun.fullmatch(self._text, self._at):
            yield
        return pattern.as_whole.match(self._text, self._at)

    def take(self, pattern: PartialPattern) -> Waiting[Match | None]:
        """As `peek`, and moves past the match."""
        found = yield from self.peek(pattern)
        if found is not None:
            self._at = found.end()
        return found

    def expect(self, pattern: PartialPattern) -> Waiting[Match]:
        found = yield from self.take(pattern)
        if found is None:
            raise self.malformed()
        return found

    def until(self, pattern: PartialPattern, send: Send) -> Waiting[Match]:
        """Sends the text before the next match, as it comes, and moves past the match."""
        while True:
            text = self._text
            at = self._at
            found = (pattern.as_whole if self.is_final else pattern.as_either).search(text, at)
            if found is None:
                self._at = len(text)
                raise self.malformed()
            start = found.start()
            if start > at:
                send(text[at:start])
            if self.is_final or found["begun"] is None:
                self._at = found.end()
                return found
            self._at = start
            yield

    def malformed(self) -> MalformedError:
        return MalformedError(f"the output is incomplete or malformed at character {self.position}")
