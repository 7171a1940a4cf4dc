"""Puts what could have come next into words."""

from __future__ import annotations

from structured_output._core import REFUSED
from structured_output.constraints.schema.document import shorten
from structured_output.constraints.schema.wording import listed, shown
from structured_output.language.terms import Ranges, complement
from structured_output.testing.reasons.follower import Follower

_MAX_TEXTS = 10
_MAX_LENGTH = 30
_MAX_RANGES = 12
_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t", **{char: f"\\{char}" for char in "\\[]^-"}}


def expectation(follower: Follower, position: int, found: str) -> str | None:
    """An empty `found` is the end of the text."""
    ways = follower.ways(position)
    singles = [(chr(ranges[0][0]), rest) for rest, ranges in ways.items() if _is_single(ranges)]
    if len(singles) > _MAX_TEXTS:
        singles = []
    wide = [pair for ranges in ways.values() if not (singles and _is_single(ranges)) for pair in ranges]
    texts = _grown(follower, singles)
    # Where a name may start, the first letter of a keyword says nothing more.
    letters = [text for text in texts if wide and text.isascii() and text.isalpha() and len(text) == 1]
    wide += [(ord(letter), ord(letter)) for letter in letters]
    texts = [text for text in texts if text not in letters]
    return expected(texts, wide, found, may_end=follower.is_complete(position))


def expected(texts: list[str], ranges: list[tuple[int, int]], found: str, *, may_end: bool) -> str | None:
    options = list(map(quoted, texts))
    if ranges:
        options.append(_character_class(complement(complement(ranges))))
    if may_end:
        options.append("the end")
    if not options:
        return None
    return f"expected {listed(options, 'or', most=_MAX_TEXTS + 2)}" + (
        f", not {quoted(found)}" if found else ""
    )


def quoted(text: str) -> str:
    """A piece of text, in the quotes that need no escape."""
    return shorten(repr(text)) if '"' in text else shown(text)


def _is_single(ranges: list[tuple[int, int]]) -> bool:
    return len(ranges) == 1 and ranges[0][0] == ranges[0][1]


def _grown(follower: Follower, starts: list[tuple[str, int]]) -> list[str]:
    """Each text, made longer for as long as there are few ways to go on."""
    for _ in range(_MAX_LENGTH):
        grown: list[tuple[str, int]] = []
        for index, (text, position) in enumerate(starts):
            ways = {} if follower.is_between_parts(position) else follower.ways(position)
            room = _MAX_TEXTS - len(grown) - len(starts[index + 1 :])
            if ways and len(ways) <= room and position not in ways and all(map(_is_single, ways.values())):
                grown += [(text + chr(ranges[0][0]), rest) for rest, ranges in ways.items()]
            else:
                grown.append((text, REFUSED))
        starts = grown
    return [text for text, _ in starts]


def _character_class(ranges: Ranges) -> str:
    if ranges[-1][1] < 0x10FFFF:
        return f"one of [{_members(ranges)}]"
    others = complement(ranges)
    return f"any character but [{_members(others)}]" if others else "any character"


def _members(ranges: Ranges) -> str:
    members = [_member(low) if low == high else f"{_member(low)}-{_member(high)}" for low, high in ranges]
    return "".join(members[:_MAX_RANGES]) + ("..." if len(members) > _MAX_RANGES else "")


def _member(point: int) -> str:
    char = chr(point)
    return _ESCAPES.get(char) or (char if char.isprintable() else ascii(char)[1:-1])
