"""Writes tokens and markers as strings in one alphabet, so that one search serves ids and text.

A token that is matched by id is one symbol from U+0100 on. Any other token is its bytes.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from reasoners.spellings import Spellings

_FIRST_SYMBOL = 0x100


class Alphabet:
    def __init__(self, spellings: Spellings, by_id: Mapping[str, int]) -> None:
        self._spellings, self._by_id = spellings, by_id
        numbered = enumerate(by_id.values(), _FIRST_SYMBOL)
        self._ids = {chr(code): spellings.twins_of(token) for code, token in numbered}
        self._written = _Written(spellings)
        self._written.update((token, symbol) for symbol, ids in self._ids.items() for token in ids)
        self._names = re.compile(f"({any_of(map(re.escape, sorted(by_id, key=len, reverse=True)))})")
        self._bytes = {ord(symbol): _as_symbols(spellings.text(ids[:1])) for symbol, ids in self._ids.items()}

    def write(self, tokens: Iterable[int]) -> str:
        return "".join(map(self._written.__getitem__, tokens))

    def write_text(self, text: str) -> str:
        return "".join(
            self._written[self._by_id[part]] if part in self._by_id else _as_symbols(part.encode())
            for part in self._names.split(text)
        )

    def to_bytes(self, symbols: str) -> bytes:
        return symbols.translate(self._bytes).encode("latin-1")

    def prefixes_of(self, symbols: str) -> list[int]:
        """The tokens that `symbols` starts with, longest first."""
        if symbols[0] in self._ids:
            return self._ids[symbols[0]][::-1]
        tokens = self._spellings.prefixes_of(self.to_bytes(symbols))
        return [token for token in tokens if symbols.startswith(self._written[token])]

    def starting_with(self, symbols: str) -> list[int]:
        if symbols in self._ids:
            return list(self._ids[symbols])
        tokens = self._spellings.starting_with(self.to_bytes(symbols))
        return [token for token in tokens if self._written[token].startswith(symbols)]

    def containing(self, symbols: str) -> list[int]:
        if symbols in self._ids:
            return list(self._ids[symbols])
        wanted = self.to_bytes(symbols)
        if wanted not in b"\xff".join(self._spellings.tokens):
            return []  # This is the usual case, and one search is far quicker than one for each token.
        tokens = (token for token, text in enumerate(self._spellings.tokens) if wanted in text)
        return [token for token in tokens if symbols in self._written[token]]


class _Written(dict[int, str]):
    """Each token's symbols, filled in as tokens are met. An id outside the vocabulary has none."""

    def __init__(self, spellings: Spellings) -> None:
        self._tokens = spellings.tokens

    def __missing__(self, token: int) -> str:
        if not 0 <= token < len(self._tokens):
            return ""
        return self.setdefault(token, _as_symbols(self._tokens[token]))


def any_of(patterns: Iterable[str]) -> str:
    """With no patterns, it never matches."""
    return "|".join(patterns) or "(?!)"


def _as_symbols(text: bytes) -> str:
    return text.decode("latin-1")
