"""The tokens as a tree of their characters, in arrays, so that a whole level can be read at once."""

from __future__ import annotations

from codecs import utf_8_decode
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from structured_output.language.endings import span_of

Indices = NDArray[np.intp]

POINT_BITS = 21
"""Room for a code point, where it shares an integer with another number."""


class Level(NamedTuple):
    """The nodes at one depth. They are numbered from `start`."""

    start: int
    parents: Indices
    points: Indices


class CutTokens(NamedTuple):
    """The tokens that end inside a character."""

    tokens: Indices
    firsts: Indices
    lasts: Indices
    """The first and last code points that the character can become."""
    tails: Indices
    """The bytes that would make it the first, as a number."""


class Trie:
    """Node 0 is the root. `nodes` has the node after each token's whole characters, or -1."""

    def __init__(self, tokens: list[bytes], special: frozenset[int]) -> None:
        texts, cut, is_readable = [""] * len(tokens), [], np.zeros(len(tokens), dtype=np.bool_)
        for token, data in enumerate(tokens):
            try:
                texts[token], used = utf_8_decode(data, "strict", False)
                if used < len(data):
                    first, last = span_of(data[used:])
                    cut.append((token, first, last, int.from_bytes(chr(first).encode()[len(data) - used :])))
            except UnicodeError:
                continue
            is_readable[token] = bool(data) and token not in special
        self.cut = CutTokens(*np.array(cut, dtype=np.intp).reshape(-1, 4).T)
        self.levels: list[Level] = []
        self.size = 1
        self.nodes = np.where(is_readable, self._grow(texts), -1)

    def _grow(self, texts: list[str]) -> Indices:
        points = np.frombuffer("".join(texts).encode("utf-32-le"), dtype="<u4")
        offsets = np.cumsum([0, *map(len, texts)])
        cursors, ends = offsets[:-1].copy(), offsets[1:]
        nodes, unread = np.zeros(len(texts), dtype=np.intp), np.arange(len(texts))
        while len(unread := unread[cursors[unread] < ends[unread]]):
            keys = nodes[unread] << POINT_BITS | points[cursors[unread]]
            edges, numbers = np.unique(keys, return_inverse=True)
            self.levels.append(Level(self.size, *np.divmod(edges, 1 << POINT_BITS)))
            nodes[unread] = self.size + numbers
            self.size += len(edges)
            cursors[unread] += 1
        return nodes
