"""What the manager knows about the tokens, and rows as sets of them."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable
from functools import cached_property
from hashlib import sha256
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reasoners.spellings import encode, spellings_of
from structured_output._core import Indents, ints_of
from structured_output.errors import StructuredOutputError

Words = NDArray[np.uint32]
NO_TOKEN = -1
_WHITESPACE = b" \n\r\t"


class ModelVocabulary:
    """`size` counts the tokenizer's ids and `width` the model's logits."""

    def __init__(self, tokenizer: Any, width: int | None, eos_token_ids: Iterable[int]) -> None:
        try:
            self.spellings = spellings_of(tokenizer)
        except ValueError as error:
            raise StructuredOutputError(f"unusable tokenizer: {error}") from None
        self.tokenizer = tokenizer
        tokens = self.spellings.tokens
        self.width: int = len(tokens) if width is None else width
        # Some models have no logits for their tokenizer's last added tokens.
        needed = max(set(self.spellings.entries.values()) - set(self.spellings.added.values())) + 1
        if not isinstance(self.width, Integral) or self.width < needed:
            raise StructuredOutputError(f"vocab_size={width!r} is below the tokenizer's {needed} tokens")
        self.tokens: list[bytes] = tokens[: self.width]
        self.size: int = len(self.tokens)
        self.words: int = (self.width + 31) // 32
        self.special: frozenset[int] = frozenset(
            token for token in self.spellings.special if token < self.size
        )
        own = tokenizer.eos_token_id
        own_ids = () if own is None else [own] if isinstance(own, Integral) else own
        self.eos: frozenset[int] = frozenset(
            token_ids([*own_ids, *token_ids(eos_token_ids, "eos_token_ids")], "eos_token_ids")
        )
        self.check_ids(self.eos, "eos_token_ids")
        if not self.eos:
            raise StructuredOutputError("unusable tokenizer: it has no EOS token, so pass eos_token_ids")
        self.text_words: Words = self.pack(
            t for t, text in enumerate(self.tokens) if text and t not in self.special
        )
        self.everything: bytes = b"\xff" * (4 * self.words)
        """The row of a request that nothing constrains."""
        self.every_token: bytes = self.pack(range(self.size)).tobytes()
        """Where any token is banned, so are the ids past the tokenizer's."""
        self.nothing: bytes = bytes(4 * self.words)

    def build_tables(self) -> None:
        """Builds now what a step would otherwise have to wait for."""
        _ = self.first_bytes, self.indents, self.fingerprint
        self.spellings.starting_with(b"\xff")
        self.spellings.spell(b"tables")

    def check_ids(self, ids: frozenset[int], name: str, bound: int | None = None) -> None:
        if ids and max(ids) >= (bound or self.size):
            raise StructuredOutputError(
                f"{name} holds {max(ids)}, outside the vocabulary of {self.size} tokens"
            )

    def pack(self, ids: Iterable[int]) -> Words:
        flags = np.zeros(32 * self.words, dtype=np.bool_)
        flags[ids if isinstance(ids, np.ndarray) else list(ids)] = True
        return np.packbits(flags, bitorder="little").view(np.uint32)

    def unpack(self, row: bytes) -> Words:
        return np.frombuffer(row, dtype=np.uint32)

    def tokenize(self, text: str, context: Iterable[int] = ()) -> list[int]:
        """Tokens that spell exactly `text`, split as the tokenizer would split it after `context`."""
        spellings, wanted = self.spellings, text.encode()
        # The newline takes the space that SentencePiece adds at the start.
        for before in (spellings.text(context).decode(errors="ignore"), "", "\n"):
            tokens, left = encode(self.tokenizer, before + text), len(wanted)
            start = len(tokens)
            while start and left > 0:
                start -= 1
                left -= len(spellings.tokens[tokens[start]])
            if spellings.text(tokens[start:]) == wanted:
                return tokens[start:]
        return spellings.spell(wanted)

    def named_in(self, texts: Iterable[str]) -> frozenset[int]:
        """The special tokens that are spelled out in `texts`."""
        joined = "\0".join(texts).encode(errors="replace")
        return frozenset(token for token in self.special if self.tokens[token] in joined)

    @cached_property
    def fingerprint(self) -> bytes:
        """Equal for tokenizers that spell every id alike."""
        return sha256(b"\xff".join(self.tokens) + repr(sorted(self.special)).encode()).digest()

    @cached_property
    def first_bytes(self) -> NDArray[np.uint8]:
        return np.frombuffer(b"".join(text[:1] or b"\0" for text in self.tokens), dtype=np.uint8)

    @cached_property
    def is_word(self) -> NDArray[np.bool_]:
        return np.array([text.decode(errors="replace").removeprefix(" ").isalnum() for text in self.tokens])

    @cached_property
    def indents(self) -> Indents:
        """The tokens that are whitespace and then at most one other token."""
        found = []
        for token, text in enumerate(self.tokens):
            rest = text.lstrip(_WHITESPACE)
            rest_token = self.spellings.ids.get(rest, self.size) if rest else NO_TOKEN
            if rest != text and rest_token < self.size:
                found.append((token, len(text) - len(rest), rest_token))
        return Indents(found)


def token_ids(values: Iterable[int], name: str) -> list[int]:
    """`values` as plain ints. Raises unless each could be a token."""
    listed = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(listed, Iterable):
        raise StructuredOutputError(f"{name} must be a list of token ids, not {type(values).__name__}")
    ids = list(listed)
    for value in ids:
        if not isinstance(value, Integral) or isinstance(value, bool) or value < 0:
            raise StructuredOutputError(f"{name} holds {value!r}, which is not a token id")
    return [int(value) for value in ids]


def as_ints(tokens: Any) -> list[int]:
    """Like `token_ids`, for the step: quick, and an id out of range is no error."""
    try:
        return ints_of(tokens)
    except TypeError:
        raise StructuredOutputError(
            f"expected a flat list of token ids, not {reprlib.repr(tokens)}"
        ) from None


def allows(row: bytes, token: int) -> bool:
    return 0 <= token < 8 * len(row) and bool(row[token >> 3] >> (token & 7) & 1)


def flags_of(row: bytes) -> NDArray[np.uint8]:
    return np.unpackbits(np.frombuffer(row, dtype=np.uint8), bitorder="little")


def tokens_of(row: bytes) -> NDArray[np.intp]:
    return np.flatnonzero(flags_of(row).view(np.bool_))


def edited(row: bytes, add: Iterable[int] = (), remove: Iterable[int] = ()) -> bytes:
    bits = bytearray(row)
    for token in add:
        bits[token >> 3] |= 1 << (token & 7)
    for token in remove:
        bits[token >> 3] &= ~(1 << (token & 7))
    return bytes(bits)
