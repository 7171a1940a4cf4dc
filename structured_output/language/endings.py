"""Short texts that complete a position."""

from __future__ import annotations

from bisect import bisect_right
from functools import lru_cache

from structured_output.language.members import Members, length_of
from structured_output.language.positions import Position, Stack, advance
from structured_output.language.rules import Loop, Rule, Symbol
from structured_output.language.search import MAX_TEXT, TooLargeError, branches, cuts_of, shortest_text
from structured_output.language.terms import NOTHING, Alt, Ranges, Term, Text

_MAX_LISTED = 32
_FIRST_CODE_POINT = {2: 0x80, 3: 0x800, 4: 0x10000}


def endings(position: Position, pending: bytes) -> list[bytes]:
    """The shortest ending of each stack, and one for each of a few listed texts that come next.

    `pending` are the first bytes of the next character. Ties go to the first text in order, so the rest of
    an ending is among the endings of what it leads to. Raises TooLargeError if the search gives up.
    """
    try:
        if not pending:
            return list(_position_endings(position))
        cuts, ranges = _next_characters(position)
        texts = {
            char.encode()[len(pending) :] + text
            for char in _completions(ranges, pending)
            # The first character of its class leads to the same position.
            for text in _endings_after(position, chr(cuts[bisect_right(cuts, ord(char)) - 1]))
        }
    except RecursionError:
        raise TooLargeError from None
    return list(texts)


def _position_endings(position: Position) -> set[bytes]:
    return {text.encode() for stack in position for text in _stack_endings(stack)}


# A row holds many tokens that end inside a character, and they all ask about a few positions.
@lru_cache(maxsize=16)
def _endings_after(position: Position, char: str) -> set[bytes]:
    return _position_endings(advance(position, char))


@lru_cache(maxsize=16)
def _next_characters(position: Position) -> tuple[list[int], Ranges]:
    """The starts of the classes that `position` tells apart, and the ranges that it allows beyond ASCII."""
    tops = {start.top for stack in position for start in stack.starts() if isinstance(start.top, Term)}
    ranges = {pair for top in tops for pairs in branches(top).values() for pair in pairs if pair[1] >= 0x80}
    return cuts_of(tops), tuple(ranges)


def _stack_endings(stack: Stack) -> list[str]:
    """A longer word may take fewer tokens."""
    first, rest = _symbol_text(stack.top), _stack_text(stack.rest)
    if first is None or rest is None:
        return []
    top = stack.top
    while isinstance(top, Rule) and len(top.options) == len(top.options[0]) == 1:
        top = top.options[0][0]
    options = top.options if isinstance(top, Alt) and len(top.options) <= _MAX_LISTED else ()
    return [first + rest, *(option.text + rest for option in options if isinstance(option, Text))]


def _least(texts: list[str | None]) -> str | None:
    return min((text for text in texts if text is not None), key=lambda text: (len(text), text), default=None)


def _stack_text(stack: Stack) -> str | None:
    symbols = []
    while stack is not stack.bottom:
        symbols.append(stack.top)
        stack = stack.rest
    return sequence_text(tuple(symbols))


def sequence_text(symbols: tuple[Symbol, ...]) -> str | None:
    texts = [_symbol_text(symbol) for symbol in symbols]
    return None if None in texts else "".join(texts)  # type: ignore[arg-type]


@lru_cache(maxsize=4096)
def _symbol_text(symbol: Symbol) -> str | None:
    if symbol.shortest > MAX_TEXT:  # No budget has room for it.
        return None
    if isinstance(symbol, Term):
        return shortest_text(symbol)
    if symbol.shortest == 0:
        return ""
    if isinstance(symbol, Loop):
        text = _symbol_text(symbol.body)
        return text and text * symbol.low
    if isinstance(symbol, Members):
        return sequence_text(symbol.ending() or (NOTHING,))
    return _least([sequence_text(option) for option in _shortest_options(symbol)])


def _shortest_options(rule: Rule) -> list[tuple[Symbol, ...]]:
    return [option for option in rule.options if length_of(option) == rule.shortest]


def span_of(pending: bytes) -> tuple[int, int]:
    """The first and last code points whose UTF-8 starts with `pending`."""
    size = 2 if pending[0] < 0xE0 else 3 if pending[0] < 0xF0 else 4
    bits = pending[0] & (0xFF >> size + 1)
    for byte in pending[1:]:
        bits = bits << 6 | byte & 0x3F
    missing = 6 * (size - len(pending))
    return max(bits << missing, _FIRST_CODE_POINT[size]), (bits + 1 << missing) - 1


def _completions(ranges: Ranges, pending: bytes) -> list[str]:
    """The first of each range of allowed characters whose UTF-8 starts with `pending`."""
    first, last = span_of(pending)
    points = {max(low, first) for low, high in ranges if low <= last and high >= first}
    return [chr(point) for point in sorted(points)[:_MAX_LISTED]]
