"""A shortest text that completes a position."""

from __future__ import annotations

from functools import lru_cache

from structured_output.language.positions import Position, Stack, advance
from structured_output.language.rules import Loop, Rule, Symbol
from structured_output.language.search import MAX_TEXT, TooLargeError, branches, shortest_text
from structured_output.language.terms import Term

_FIRST_CODE_POINT = {2: 0x80, 3: 0x800, 4: 0x10000}


def ending(position: Position, pending: bytes) -> bytes | None:
    """`pending` are the first bytes of the next character. None if there is no ending.

    Ties go to the first text in order, so the rest of an ending is the ending of what it leads to.
    Raises TooLargeError if the search gives up.
    """
    char = _completed(position, pending) if pending else ""
    if char is None:
        return None
    try:
        texts = [_stack_text(stack) for stack in (advance(position, char) if char else position)]
    except RecursionError:
        raise TooLargeError from None
    text = _least(texts)
    return None if text is None else (char + text).encode()[len(pending) :]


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
    return _least([sequence_text(option) for option in _shortest_options(symbol)])


def _shortest_options(rule: Rule) -> list[tuple[Symbol, ...]]:
    return [option for option in rule.options if sum(symbol.shortest for symbol in option) == rule.shortest]


def _completed(position: Position, pending: bytes) -> str | None:
    """The first allowed character whose UTF-8 starts with `pending`."""
    size = 2 if pending[0] < 0xE0 else 3 if pending[0] < 0xF0 else 4
    bits = pending[0] & (0xFF >> size + 1)
    for byte in pending[1:]:
        bits = bits << 6 | byte & 0x3F
    missing = 6 * (size - len(pending))
    first, last = max(bits << missing, _FIRST_CODE_POINT[size]), (bits + 1 << missing) - 1
    tops = {start.top for stack in position for start in stack.starts() if isinstance(start.top, Term)}
    ranges = (pair for top in tops for pairs in branches(top).values() for pair in pairs)
    return min((chr(max(low, first)) for low, high in ranges if low <= last and high >= first), default=None)
