"""Puts what could have come next into words."""

from __future__ import annotations

from structured_output.constraints.schema.document import shorten
from structured_output.constraints.schema.wording import listed, shown
from structured_output.language.search import branches, is_empty
from structured_output.language.terms import BLANK, Ranges, Term, complement

_MAX_TEXTS = 10
_MAX_LENGTH = 30
_MAX_RANGES = 12
_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t", **{char: f"\\{char}" for char in "\\[]^-"}}


def expectation(terms: list[Term], found: str) -> str | None:
    """BLANK among `terms` is the end of the text, and so is an empty `found`."""
    firsts = [
        (ranges, rest) for term in terms for rest, ranges in branches(term).items() if not is_empty(rest)
    ]
    singles = [(chr(ranges[0][0]), rest) for ranges, rest in firsts if _is_single(ranges)]
    if len(singles) > _MAX_TEXTS:
        singles = []
    wide = [pair for ranges, _ in firsts if not (singles and _is_single(ranges)) for pair in ranges]
    expected = [quoted(text) for text in dict.fromkeys(_grown(singles))]
    if wide:
        expected.append(_character_class(complement(complement(wide))))
    if BLANK in terms:
        expected.append("the end")
    if not expected:
        return None
    return f"expected {listed(expected, 'or', most=_MAX_TEXTS + 2)}" + (
        f", not {quoted(found)}" if found else ""
    )


def quoted(text: str) -> str:
    """A piece of text, in the quotes that need no escape."""
    return shorten(repr(text)) if '"' in text else shown(text)


def _is_single(ranges: list[tuple[int, int]]) -> bool:
    return len(ranges) == 1 and ranges[0][0] == ranges[0][1]


def _grown(starts: list[tuple[str, Term]]) -> list[str]:
    """Each text, made longer for as long as there are few ways to go on."""
    for _ in range(_MAX_LENGTH):
        grown: list[tuple[str, Term]] = []
        for index, (text, term) in enumerate(starts):
            ways = {} if term.nullable else branches(term)
            room = _MAX_TEXTS - len(grown) - len(starts[index + 1 :])
            if ways and len(ways) <= room and all(map(_is_single, ways.values())):
                grown += [(text + chr(ranges[0][0]), rest) for rest, ranges in ways.items()]
            else:
                grown.append((text, BLANK))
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
