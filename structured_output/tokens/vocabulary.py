"""The tokens as a caller describes them, what a manager works out from that, and rows as sets of them."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from hashlib import sha256
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reasoners.spellings import Encode, Spellings
from reasoners.tokenizers import view_of
from structured_output._core import Indents, ints_of
from structured_output.errors import StructuredOutputError

Words = NDArray[np.uint32]
NO_TOKEN = -1
_WHITESPACE = b" \n\r\t"


class Vocabulary:
    """The bytes of each id. It goes wherever a tokenizer does.

        Vocabulary([bytes([byte]) for byte in range(256)] + [b"<end>"], eos_token_ids=[256])

    Two ids may have the same bytes, and an id with `b""` is never text. A special token is text only where a
    constraint spells it out. `encode` turns any text into ids, with no BOS; forced tokens and drafts need
    it to be split as the model expects. `chat_template` shows the family for reasoning and tool calls.
    `adds_space` says whether a space is put before a text. By default `encode` shows that, and without it
    the answer is yes for a SentencePiece vocabulary.
    """

    def __init__(
        self,
        tokens: Iterable[bytes],
        *,
        eos_token_ids: Iterable[int],
        special_token_ids: Iterable[int] = (),
        encode: Encode | None = None,
        chat_template: str | None = None,
        adds_space: bool | None = None,
    ) -> None:
        texts = _bytes_of_each(tokens)
        self.eos_token_ids = frozenset(token_ids(eos_token_ids, "eos_token_ids"))
        if not self.eos_token_ids:
            raise StructuredOutputError("eos_token_ids is empty, so no output could end")
        special = frozenset(token_ids(special_token_ids, "special_token_ids"))
        _check_ids(self.eos_token_ids, "eos_token_ids", len(texts), len(texts))
        _check_ids(special, "special_token_ids", len(texts), len(texts))
        if not (encode is None or callable(encode)):
            raise StructuredOutputError(f"encode must be a function, not a {type(encode).__name__}")
        if not isinstance(chat_template, str | None):
            raise StructuredOutputError(f"chat_template must be a str, not a {type(chat_template).__name__}")
        self.special_token_ids = special | self.eos_token_ids
        self.encode = encode
        self.chat_template = chat_template
        try:
            self._spellings = Spellings(texts, self.special_token_ids, None, encode, adds_space)
        except Exception as error:  # `encode` is the caller's, and has just been tried.
            hint = "" if encode is None else "; encode must turn a str into a list of ids, with no BOS"
            raise StructuredOutputError(f"unusable vocabulary: {error}{hint}") from error
        self.tokens = tuple(texts)

    def __len__(self) -> int:
        return len(self.tokens)


def _bytes_of_each(tokens: Iterable[bytes]) -> list[bytes]:
    if not isinstance(tokens, Iterable) or isinstance(tokens, Mapping | set | frozenset | str | bytes):
        raise StructuredOutputError(
            f"tokens must list the bytes of each id in order, and a {type(tokens).__name__} does not"
        )
    texts = list(tokens)
    for token, text in enumerate(texts):
        if not isinstance(text, bytes | bytearray):
            raise StructuredOutputError(f"token {token} is {reprlib.repr(text)}, which is not bytes")
    return [bytes(text) for text in texts]


def _check_ids(ids: frozenset[int], name: str, bound: int, size: int) -> None:
    if ids and max(ids) >= bound:
        raise StructuredOutputError(f"{name} holds {max(ids)}, outside the vocabulary of {size} tokens")


class ModelVocabulary:
    """A tokenizer's tokens, fitted to one model. `size` counts their ids, and `width` the model's logits."""

    def __init__(self, tokenizer: Any, width: int | None, eos_token_ids: Iterable[int]) -> None:
        more_eos = token_ids(eos_token_ids, "eos_token_ids")
        if isinstance(tokenizer, list | tuple):
            tokenizer = Vocabulary(tokenizer, eos_token_ids=more_eos)
        self.tokenizer = tokenizer
        try:
            self._view = view_of(tokenizer)
            self.spellings = self._view.spellings()
            own_eos = self._view.eos_token_ids()
        except ValueError as error:
            raise StructuredOutputError(f"unusable tokenizer: {error}") from None
        tokens, added = self.spellings.tokens, self.spellings.added_ids
        self.width: int = len(tokens) if width is None else width
        # Some models have no logits for their tokenizer's last added tokens.
        needed = 1 + max(token for token, text in enumerate(tokens) if text and token not in added)
        if not isinstance(self.width, Integral) or self.width < needed:
            raise StructuredOutputError(f"vocab_size={width!r} is below the tokenizer's {needed} tokens")
        self.tokens: list[bytes] = tokens[: self.width]
        self.size: int = len(self.tokens)
        self.words: int = (self.width + 31) // 32
        self.special: frozenset[int] = frozenset(
            token for token in self.spellings.special if token < self.size
        )
        self.eos: frozenset[int] = frozenset(token_ids([*own_eos, *more_eos], "eos_token_ids"))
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
        _check_ids(ids, name, bound or self.size, self.size)

    def pack(self, ids: Iterable[int]) -> Words:
        flags = np.zeros(32 * self.words, dtype=np.bool_)
        flags[ids if isinstance(ids, np.ndarray) else list(ids)] = True
        return np.packbits(flags, bitorder="little").view(np.uint32)

    def unpack(self, row: bytes) -> Words:
        return np.frombuffer(row, dtype=np.uint32)

    def tokenize(self, text: str, context: Iterable[int] = ()) -> list[int]:
        """Tokens that spell exactly `text`, split as the tokenizer would split it after `context`.

        Where a `Vocabulary` has no `encode`, each token is as long as can be.
        """
        spellings, wanted = self.spellings, text.encode()
        # The newline takes the space that SentencePiece adds at the start.
        for before in (spellings.text(context).decode(errors="ignore"), "", "\n"):
            tokens, left = self._view.encode(before + text), len(wanted)
            start = len(tokens)
            while start and left > 0:
                start -= 1
                left -= len(spellings.text([tokens[start]]))
            if spellings.text(tokens[start:]) == wanted:
                return tokens[start:]
        return spellings.spell(wanted)

    @property
    def keeps_spaces_whole(self) -> bool:
        """Whether an indent is one token. Most tokenizers give its last space to what follows."""
        has_encode = not isinstance(self.tokenizer, Vocabulary) or self.tokenizer.encode is not None
        return has_encode and self.spellings.text(self.tokenize('a\n    "')[-1:]) == b'"'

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
