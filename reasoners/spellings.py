"""The bytes that each token of a tokenizer stands for."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

_PROBE = 'a {"b": 1}\n\tZ é😀'
_cache: WeakKeyDictionary[Any, tuple[int, Spellings]] = WeakKeyDictionary()


def spellings_of(tokenizer: Any) -> Spellings:
    """Read once for each tokenizer, and again if tokens are added. Raises ValueError if it cannot be."""
    # These checks run for each request, so they leave `added_tokens_decoder`, a slow property, alone.
    if not all(hasattr(tokenizer, name) for name in ("get_vocab", "encode", "__len__")):
        raise ValueError(f"expected a Hugging Face tokenizer, not a {type(tokenizer).__name__}")
    size, spellings = _cache.get(tokenizer, (0, None))
    if spellings is None or size != len(tokenizer):
        spellings = Spellings(tokenizer)
        _cache[tokenizer] = len(tokenizer), spellings
    return spellings


def encode(tokenizer: Any, text: str) -> list[int]:
    """The tokenizer's own tokens for `text`, with none added around them."""
    if (mistral := _mistral_core(tokenizer)) is not None:
        return list(mistral.encode(text, bos=False, eos=False))
    return list(tokenizer.encode(text, add_special_tokens=False, verbose=False))


class Spellings:
    def __init__(self, tokenizer: Any) -> None:
        vocab, added, self.special = _listing(tokenizer)
        raw = {name: token for name, token in vocab.items() if isinstance(name, bytes)}
        names = {name: token for name, token in vocab.items() if isinstance(name, str)}
        if raw:
            # A tiktoken vocabulary lists its text as bytes, and only its control tokens by name.
            self.special.update(token for token in names.values() if token not in added)
        self.entries = {name.decode(errors="surrogateescape"): token for name, token in raw.items()} | names
        fallback = {f"<0x{byte:02X}>": bytes([byte]) for byte in range(256)}
        has_fallback = sum(name in names for name in fallback) > 128
        self.added = {
            name: token
            for name, token in names.items()
            if (token in added or token in self.special) and name not in fallback
        }
        self.tokens = [b""] * (max(vocab.values()) + 1)
        for text, token in raw.items():
            self.tokens[token] = text
        alphabet = _byte_alphabet()
        for name, token in names.items():
            if has_fallback and name in fallback:
                self.tokens[token] = fallback[name]
                self.special.discard(token)
            elif has_fallback and token not in self.special:
                self.tokens[token] = name.replace("▁", " ").encode()
            elif name in self.added:
                self.tokens[token] = name.encode()
            else:
                self.tokens[token] = name.translate(alphabet).encode("latin-1", errors="ignore")
        probed = self.text(encode(tokenizer, _PROBE))
        if probed.removeprefix(b" ") != _PROBE.encode():
            raise ValueError(
                f"{type(tokenizer).__name__} cannot spell every text byte for byte: "
                "a byte-level BPE or byte-fallback SentencePiece tokenizer is needed"
            )
        self.adds_space = probed.startswith(b" ")

    def text(self, tokens: Any) -> bytes:
        """Ids outside the vocabulary spell nothing."""
        texts, size = self.tokens, len(self.tokens)
        return b"".join([texts[token] for token in tokens if 0 <= token < size])

    @cached_property
    def ids(self) -> dict[bytes, int]:
        """A token for each spelling. The later one wins, since byte-fallback tokens come first."""
        return {text: token for token, text in enumerate(self.tokens) if text}

    @cached_property
    def longest(self) -> int:
        return max(map(len, self.tokens))

    @cached_property
    def _sorted(self) -> list[tuple[bytes, int]]:
        return sorted((text, token) for token, text in enumerate(self.tokens))

    def starting_with(self, prefix: bytes) -> list[int]:
        start = bisect_left(self._sorted, (prefix, -1))
        end = bisect_left(self._sorted, (prefix + b"\xff" * self.longest, -1))
        return [token for _, token in self._sorted[start:end]]

    def prefixes_of(self, text: bytes) -> list[int]:
        """The tokens that `text` starts with, longest first."""
        sizes = range(min(len(text), self.longest), 0, -1)
        return [self.ids[text[:size]] for size in sizes if text[:size] in self.ids]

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


def _listing(tokenizer: Any) -> tuple[Mapping[str | bytes, int], set[int], set[int]]:
    """Each token by its name or its bytes, the ids of the added tokens, and those of the special ones."""
    if (mistral := _mistral_core(tokenizer)) is not None:
        return _mistral_listing(mistral)
    added = getattr(tokenizer, "added_tokens_decoder", None)
    if not isinstance(added, Mapping):
        raise ValueError(f"{type(tokenizer).__name__} has no added_tokens_decoder mapping")
    special = {token for token, entry in added.items() if entry.special}
    return tokenizer.get_vocab(), set(added), special | set(tokenizer.all_special_ids)


def _mistral_core(tokenizer: Any) -> Any:
    """The `mistral_common` tokenizer inside a `MistralCommonBackend` or vLLM's wrapper of one, or None."""
    backend = getattr(tokenizer, "transformers_tokenizer", tokenizer)
    instruct = getattr(getattr(backend, "tokenizer", None), "instruct_tokenizer", None)
    return None if instruct is None else instruct.tokenizer


def _mistral_listing(core: Any) -> tuple[Mapping[str | bytes, int], set[int], set[int]]:
    """The wrappers' `get_vocab` will not do: it merges all of Tekken's tokens for parts of a character."""
    ids = range(core.n_words)
    special = {core.unk_id, *filter(core.is_special, ids)}
    name_of_text = getattr(core, "id_to_byte_piece", core.id_to_piece)  # Tekken, or else SentencePiece.
    vocab = {core.id_to_piece(token) if token in special else name_of_text(token): token for token in ids}
    return vocab, special, set(special)


def _byte_alphabet() -> dict[int, int]:
    """Byte-level BPE writes each unprintable byte as a character from U+0100 on."""
    unprintable = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
    return dict(enumerate(unprintable, 0x100))
