"""Writes tokens and markers as strings in one alphabet, so that one search serves ids and text.

A token that is, or is part of, a marker is one symbol from U+0100 on. Any other token is its bytes.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache, lru_cache

from reasoners.formats import NOTE, Format
from reasoners.spellings import Spellings

_FIRST_SYMBOL = 0x100
_NOTE_LENGTH = 64


@lru_cache(maxsize=64)
def alphabet_for(spellings: Spellings, format: Format) -> Alphabet:
    return Alphabet(spellings, format)


class Alphabet:
    def __init__(self, spellings: Spellings, format: Format) -> None:
        self.spellings = spellings
        self._entries = {} if format.as_text else _entries_in(format, spellings)
        self._ids = list(self._entries.values())
        self._symbols = {token: chr(_FIRST_SYMBOL + index) for index, token in enumerate(self._ids)}
        self.starts = [self._marker(text) for text in format.start]
        self.implicit_ends = [self._marker(text) for text in format.implicit_end]
        self.closing = self._marker(format.closing or format.end[0].replace(NOTE, ""))
        self.after_end = frozenset(
            spellings.entries[text] for text in format.after_end if text in spellings.entries
        )
        ends = [[self._marker(part) for part in text.split(NOTE)] for text in format.end]
        gap = f".{{0,{_NOTE_LENGTH}}}?"
        explicit = "|".join(gap.join(map(re.escape, parts)) for parts in ends)
        implicit = "|".join(map(re.escape, self.implicit_ends)) or "(?!)"
        self.ending = re.compile(f"(?P<explicit>{explicit})|{implicit}", re.DOTALL)
        lengths = [sum(map(len, parts)) + _NOTE_LENGTH * (len(parts) - 1) for parts in ends]
        self.memory = max([*lengths, len(self.closing), *map(len, self.implicit_ends)]) - 1
        # Templates and models differ in the whitespace that they put around a marker.
        opened = "|".join(re.escape(start.strip() or start) for start in self.starts)
        closed = "|".join(gap.join(re.escape(part.strip() or part) for part in parts) for parts in ends)
        self.any_marker = re.compile(f"(?P<end>{closed})|{opened}", re.DOTALL)
        self.turn_tokens = {
            token
            for name, token in spellings.added.items()
            if name[0] in "<["
            and token not in self._symbols
            and not any(name in text for text in _texts(format))
        }
        self.closing_length = len(spellings.spell(self.to_bytes(self.closing)))
        self.completing = cache(self._completing)

    def write(self, tokens: Iterable[int]) -> str:
        return "".join([self._symbols.get(t) or self.spellings.text([t]).decode("latin-1") for t in tokens])

    def to_bytes(self, symbols: str) -> bytes:
        return b"".join(
            bytes([code]) if code < _FIRST_SYMBOL else self.spellings.tokens[self._ids[code - _FIRST_SYMBOL]]
            for code in map(ord, symbols)
        )

    def prefixes_of(self, symbols: str) -> list[int]:
        """The tokens that `symbols` starts with, longest first."""
        if ord(symbols[0]) >= _FIRST_SYMBOL:
            return [self._ids[ord(symbols[0]) - _FIRST_SYMBOL]]
        tokens = self.spellings.prefixes_of(self.to_bytes(symbols))
        return [token for token in tokens if symbols.startswith(self.write([token]))]

    def _completing(self, symbols: str) -> list[int]:
        """The tokens that start with all of `symbols`."""
        if max(map(ord, symbols)) >= _FIRST_SYMBOL:
            return self.prefixes_of(symbols) if len(symbols) == 1 else []
        return [t for t in self.spellings.starting_with(self.to_bytes(symbols)) if t not in self._symbols]

    def _marker(self, text: str) -> str:
        names = "|".join(map(re.escape, sorted(self._entries, key=len, reverse=True))) or "(?!)"
        return "".join(
            self._symbols[self._entries[part]] if part in self._entries else part.encode().decode("latin-1")
            for part in re.split(f"({names})", text)
        )


def _texts(format: Format) -> list[str]:
    return [*format.start, *format.end, *format.implicit_end, *format.after_end]


def _entries_in(format: Format, spellings: Spellings) -> dict[str, int]:
    """The vocabulary entries that are whole markers, and the added tokens inside markers."""
    texts = [*_texts(format), format.closing or ""]
    whole = {text: spellings.entries[text] for text in texts if text in spellings.entries}
    parts = (name for name in spellings.added if name[0] in "<[")
    return whole | {name: spellings.added[name] for name in parts if any(name in text for text in texts)}
