"""Mistakes in a regular expression, or in a grammar's character class."""

from __future__ import annotations

import re
from collections.abc import Iterator

from structured_output.constraints.schema.document import shorten

_CLASS = re.compile(r"\\.|\[((?:\[:\w++:\]|\\.|[^\]\\])*+)\]?", re.DOTALL)
_MEMBER = re.compile(r"(?P<low>\\x\w\w|\\u\w{4}|\\.|.)(?:-(?P<high>\\x\w\w|\\u\w{4}|\\.|.))?", re.DOTALL)
_WORDS_WITH_BARS = re.compile(r"\w{2,}+(?:\|\w++)++|\w\|\w{2,}+(?:\|\w++)*+")
_SLASHES = re.compile(r"/(?:\^.*/[gimsuy]*|.*\$/[gimsuy]*)", re.DOTALL)


def in_regex(source: str) -> Iterator[str]:
    if _SLASHES.fullmatch(source):
        yield "the slashes around the regex are matched as text; leave them out"
    for found in _CLASS.finditer(source):
        if found[1]:
            yield from in_class(found[1])
    if "\b" in source and "\a" not in source and "\0" not in source:
        yield r"the regex holds a backspace; for the word boundary \b, double the backslash"


def in_class(members: str) -> Iterator[str]:
    """`members` is what stands between the brackets."""
    written = f"[{shorten(members)}]"
    for low, high in _MEMBER.findall(members):
        if len(low) == len(high) == 1 and (between := _stray_characters(low, high)):
            yield f"the range {low}-{high} in {written} also holds {between}"
    if re.search(r"(?<!\\)&&.", members):
        yield f"&& in {written} is Java's intersection; here it is only the character &"
    if _WORDS_WITH_BARS.fullmatch(members):
        yield f"{written} is one character; for one of these words, write ({shorten(members)})"


def _stray_characters(low: str, high: str) -> str | None:
    """What a range holds that its author cannot have meant."""
    if not (low + high).isascii():
        return None
    if low.isupper() and high.islower():
        return f"[ \\ ] ^ _ and `; did you mean {low}-Z or {low.lower()}-{high}?"
    if low.isdigit() and high.isalpha():
        return ": ; < = > ? and @"
    # A range that starts or ends with ASCII's printable characters, or skips a quote, is meant.
    is_punctuation = not low.isalnum() and not high.isalnum() and low in "%&')*+,./:" and high in ":;=?@_"
    strays = "".join(chr(point) for point in range(ord(low) + 1, ord(high)))
    if is_punctuation and any(map(str.isalnum, strays)):
        return f"{strays}; for a hyphen, write \\-"
    return None
