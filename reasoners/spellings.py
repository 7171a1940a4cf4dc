"""The bytes that each token stands for, and the ways to look tokens up by them."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import cached_property

Encode = Callable[[str], Iterable[int]]

_PROBE = 'a {"b": 1}\n\tZ é😀'
_MARKER = re.compile(rb"(?s)[<\[].*[A-Za-z].*[>\]]")


class Spellings:
    """`tokens` has the bytes of each id, and two ids may have the same.

    `added` are the ids that were put in by hand and not learned, such as `<think>`. Where a tokenizer does
    not say which they are, any token in brackets counts as one. Raises ValueError if some text has no tokens.
    """

    def __init__(
        self,
        tokens: list[bytes],
        special: Iterable[int],
        added: Iterable[int] | None,
        encode: Encode | None,
        adds_space: bool | None = None,
    ) -> None:
        self.tokens = tokens
        self.special = frozenset(special)
        if added is None:
            added = [token for token, text in enumerate(tokens) if _MARKER.fullmatch(text)]
        self.added_ids = self.special.union(added)
        # Where two have one text, the special one is the one that a chat template means.
        in_order = sorted(self.added_ids, key=lambda token: (token in self.special, token))
        self.added = {tokens[token].decode(errors="replace"): token for token in in_order if tokens[token]}
        shows_space = self._probe(encode)
        self.adds_space = shows_space if adds_space is None else adds_space
        """Whether the tokenizer puts a space before a text, as most SentencePiece models do."""

    def _probe(self, encode: Encode | None) -> bool:
        """Checks that a text comes back from its tokens. Says whether a space is put before it."""
        wanted = _PROBE.encode()
        probed = self.text(self.spell(wanted) if encode is None else encode(_PROBE))
        if probed.removeprefix(b" ") != wanted:
            raise ValueError(
                f"it cannot spell every text byte for byte: {_PROBE!r} comes back as "
                f"{probed.decode(errors='replace')!r}. A byte-level BPE or byte-fallback SentencePiece "
                "vocabulary is needed, with each token as the bytes that it stands for"
            )
        if encode is not None:
            return probed.startswith(b" ")
        # SentencePiece shows itself by having most of ASCII twice: as a piece, and as a fallback byte.
        return sum(len(text) == 1 for text in self.tokens) > 256 + 64

    def text(self, tokens: Iterable[int]) -> bytes:
        """Ids outside the vocabulary spell nothing."""
        texts, size = self.tokens, len(self.tokens)
        return b"".join([texts[token] for token in tokens if 0 <= token < size])

    @cached_property
    def ids(self) -> dict[bytes, int]:
        """A token for each spelling. The later one wins, since byte-fallback tokens come first."""
        ids = {text: token for token, text in enumerate(self.tokens) if text and token not in self.special}
        for token in sorted(self.special):
            if self.tokens[token]:
                ids.setdefault(self.tokens[token], token)
        return ids

    def id_of(self, text: str) -> int | None:
        """The one token that is all of `text`. An added one comes first."""
        return self.added.get(text, self.ids.get(text.encode(errors="replace")))

    def twins_of(self, token: int) -> list[int]:
        """`token` and the other ids that have its bytes and are special if it is."""
        text, is_special = self.tokens[token], token in self.special
        same = self._between(text, text + b"\0")
        return [twin for twin in same if (twin in self.special) == is_special]

    @cached_property
    def longest(self) -> int:
        return max(map(len, self.tokens))

    @cached_property
    def _sorted(self) -> list[int]:
        return sorted(range(len(self.tokens)), key=self.tokens.__getitem__)

    def _between(self, low: bytes, high: bytes) -> list[int]:
        start = bisect_left(self._sorted, low, key=self.tokens.__getitem__)
        end = bisect_left(self._sorted, high, key=self.tokens.__getitem__)
        return self._sorted[start:end]

    def starting_with(self, prefix: bytes) -> list[int]:
        return self._between(prefix, prefix + b"\xff" * self.longest)

    def prefixes_of(self, text: bytes) -> list[int]:
        """The tokens that `text` starts with, longest first."""
        sizes = range(min(len(text), self.longest), 0, -1)
        starts = [text[:size] for size in sizes if text[:size] in self.ids]
        # Of those with the same bytes the later comes first, as in `ids`.
        return [token for start in starts for token in reversed(self.twins_of(self.ids[start]))]

    def spell(self, text: bytes) -> list[int]:
        """Tokens for `text`, each as long as can be. A byte that has no token gives -1."""
        tokens, start, ids, reach = [], 0, self.ids, self._reach
        while start < len(text):
            end = min(start + reach.get(text[start : start + 3], 2), len(text))
            while end > start + 1 and text[start:end] not in ids:
                end -= 1
            tokens.append(ids.get(text[start:end], -1))
            start = end
        return tokens

    @cached_property
    def _reach(self) -> dict[bytes, int]:
        """The length of the longest token that starts with each three bytes."""
        return {text[:3]: len(text) for text in sorted(self.tokens, key=len) if len(text) >= 3}
