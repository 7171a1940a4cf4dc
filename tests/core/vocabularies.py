"""Made-up vocabularies, and cores over them. Nothing here needs a tokenizer."""

from functools import cache
from math import inf
from random import Random

import numpy as np

from structured_output import _core

LETTERS = 'aaabbc ,"é日😀'
"""What random texts are made of: a character of each length in UTF-8, and one that is not plain."""
WIDE_LETTERS = LETTERS + "defghijklmnopqrstuvwxyz01è本~<<\n\n\u2028"
MAX_WORK = 10_000_000


class Vocabulary:
    """`texts`, and then a stop token and a special token. Both have bytes that a grammar could read."""

    def __init__(self, texts):
        self.texts = list(texts)
        self.stop = len(self.texts)
        self.tokens = [*self.texts, b"b", b"a"]
        self.words = len(self.tokens) // 32 + 1
        self.longest = max(map(len, self.tokens))
        self.filter = _core.TokenFilter(self.row_of(range(self.stop)), [self.stop], [self.stop], [])

    def row_of(self, tokens):
        return sum(1 << token for token in tokens).to_bytes(4 * self.words, "little")

    def core(self, max_bytes=1 << 30, max_work=MAX_WORK):
        return _core.Core(self.tokens, self.words, max_bytes, max_work, inf)

    def matcher(self, grammar, core=None):
        return (core or self.core()).matcher(grammar, self.filter)

    def spelled(self, tokens):
        return b"".join(self.tokens[token] for token in tokens)


BYTES = Vocabulary(bytes([byte]) for byte in range(256))
"""A text's bytes are its tokens."""


def ids_in(row):
    return np.flatnonzero(np.unpackbits(np.frombuffer(row, np.uint8), bitorder="little")).tolist()


def small_vocabulary(rng):
    longest = rng.choice([2, 3, 5, 9])
    return _with_single_bytes(
        rng, LETTERS, [_piece(rng, LETTERS, longest) for _ in range(rng.randint(5, 60))]
    )


def large_vocabulary(rng):
    return _large(rng.randrange(3))


@cache
def _large(seed):
    """Thousands of tokens start with the same byte, as the fast paths of scans.cpp need."""
    rng = Random(seed)
    starts = [b" ", b" ", b"a", b'"', b""]
    pieces = [
        rng.choice(starts) + _piece(rng, rng.choice([LETTERS, WIDE_LETTERS, WIDE_LETTERS]), 6 + seed)
        for _ in range(7_000)
    ]
    return _with_single_bytes(rng, WIDE_LETTERS, pieces)


def _piece(rng, letters, longest):
    """It may start or end inside a character."""
    text = "".join(rng.choices(letters, k=longest)).encode()
    return text[rng.random() < 0.1 :][: rng.randint(min(3, longest - 1), longest)]


def _with_single_bytes(rng, letters, pieces):
    texts = [*pieces, *pieces[:3], b"", *(bytes([byte]) for byte in sorted(set(letters.encode())))]
    rng.shuffle(texts)
    return Vocabulary(texts)
