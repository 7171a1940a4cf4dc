"""Reads each library's tokenizer in one way.

The classes are told by name or by their members, since importing one would need its package.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from reasoners.pieces import from_pieces, in_order
from reasoners.spellings import Spellings

_cache: WeakKeyDictionary[Any, tuple[int, Spellings]] = WeakKeyDictionary()


class TokenizerView:
    """What this library needs of a tokenizer. It is cheap to make, and one is made for each request."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer

    def spellings(self) -> Spellings:
        """Read once for each tokenizer, and again if tokens are added. Raises ValueError if it cannot be."""
        size, spellings = _cache.get(self.tokenizer, (0, None))
        if spellings is None or size != self._size():
            spellings = self._read()
            _cache[self.tokenizer] = self._size(), spellings
        return spellings

    def encode(self, text: str) -> list[int]:
        """The tokenizer's own tokens for `text`, with none added around them."""
        raise NotImplementedError

    def eos_token_ids(self) -> Iterable[int]:
        return ()

    def chat_template(self) -> str:
        """Empty if there is none. Of several, the one for tools, or else all of them."""
        found = self._templates()
        if isinstance(found, Mapping):
            return found.get("tool_use") or "\n".join(found.values())
        return str(found or "")

    def _templates(self) -> str | Mapping[str, str] | None:
        return getattr(self.tokenizer, "chat_template", None)

    def _read(self) -> Spellings:
        raise NotImplementedError

    def _size(self) -> int:
        """Changes when tokens are added, in a library that allows it."""
        return 0


def view_of(tokenizer: Any) -> TokenizerView:
    """Raises ValueError for anything but a tokenizer."""
    for cls in type(tokenizer).__mro__:
        package = cls.__module__.partition(".")[0]
        if view := _VIEWS.get(f"{package}.{cls.__name__}"):
            return view(tokenizer)
    if _mistral_core(tokenizer) is not None:
        return _Mistral(tokenizer)
    if hasattr(tokenizer, "get_vocab"):
        return _HuggingFace(tokenizer)
    raise ValueError(
        "expected a Vocabulary, or a tokenizer of transformers, tokenizers, tiktoken, sentencepiece, "
        f"mistral_common or llama_cpp, not a {type(tokenizer).__name__}"
    )


def spellings_of(tokenizer: Any) -> Spellings:
    return view_of(tokenizer).spellings()


class _Vocabulary(TokenizerView):
    """This library's own, which has been read already."""

    def spellings(self) -> Spellings:
        spellings: Spellings = self.tokenizer._spellings
        return spellings

    def encode(self, text: str) -> list[int]:
        encode = self.tokenizer.encode
        return self.spellings().spell(text.encode()) if encode is None else list(encode(text))

    def eos_token_ids(self) -> Iterable[int]:
        return frozenset(self.tokenizer.eos_token_ids)


class _HuggingFace(TokenizerView):
    """transformers' classes, and the wrappers of them in vLLM, SGLang and mlx-lm."""

    def spellings(self) -> Spellings:
        if not (hasattr(self.tokenizer, "encode") and hasattr(self.tokenizer, "__len__")):
            raise ValueError(f"{type(self.tokenizer).__name__} is not a whole tokenizer; pass a Vocabulary")
        return super().spellings()

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def eos_token_ids(self) -> Iterable[int]:
        eos = self.tokenizer.eos_token_id
        return () if eos is None else eos if isinstance(eos, Iterable) else [eos]

    def _read(self) -> Spellings:
        added = getattr(self.tokenizer, "added_tokens_decoder", None)
        if not isinstance(added, Mapping):
            raise ValueError(f"{type(self.tokenizer).__name__} has no added_tokens_decoder mapping")
        vocab = self.tokenizer.get_vocab()
        special = {token for token, entry in added.items() if entry.special}
        special.update(self.tokenizer.all_special_ids)
        if any(isinstance(piece, bytes) for piece in vocab):
            # A tiktoken vocabulary lists its text as bytes, and only its control tokens by name.
            named = {token for piece, token in vocab.items() if isinstance(piece, str)}
            special.update(named.difference(added))
        return from_pieces(in_order(vocab), special, added, self.encode)

    def _size(self) -> int:
        return len(self.tokenizer)


class _Tokenizers(TokenizerView):
    """It does not know which of its tokens is the EOS."""

    def spellings(self) -> Spellings:
        if hasattr(self.tokenizer, "compile"):
            raise ValueError("from tokenizers 1.0 on a Tokenizer cannot encode, so pass tokenizer.compile()")
        return super().spellings()

    def encode(self, text: str) -> list[int]:
        encoding = self.tokenizer.encode(text, add_special_tokens=False)
        # A tokenizer's file may have padding switched on.
        return [
            token for token, is_text in zip(encoding.ids, encoding.attention_mask, strict=True) if is_text
        ]

    def _read(self) -> Spellings:
        added = self._added_tokens()
        special = [token for token, entry in added.items() if entry.special]
        return from_pieces(in_order(self.tokenizer.get_vocab()), special, added, self.encode)

    def _size(self) -> int:
        return len(self._added_tokens())

    def _added_tokens(self) -> Any:
        return self.tokenizer.get_added_tokens_decoder()


class _CompiledTokenizer(_Tokenizers):
    """From tokenizers 1.0 on. It cannot change, and takes no weak reference."""

    def spellings(self) -> Spellings:
        return _read_compiled(self.tokenizer)

    def _added_tokens(self) -> Any:
        return self.tokenizer.added_tokens


@lru_cache(maxsize=4)
def _read_compiled(tokenizer: Any) -> Spellings:
    return _CompiledTokenizer(tokenizer)._read()


class _Tiktoken(TokenizerView):
    @property
    def _encoding(self) -> Any:
        return self.tokenizer

    def encode(self, text: str) -> list[int]:
        return list(self._encoding.encode(text, allowed_special="all"))

    def eos_token_ids(self) -> Iterable[int]:
        return [self._encoding.eot_token] if "<|endoftext|>" in self._encoding.special_tokens_set else ()

    def _read(self) -> Spellings:
        encoding = self._encoding
        tokens = [b""] * encoding.n_vocab
        for token in range(encoding.n_vocab):
            with suppress(KeyError):  # The ids may have gaps.
                tokens[token] = encoding.decode_single_token_bytes(token)
        special = [token for name in encoding.special_tokens_set for token in self.encode(name)]
        return Spellings(tokens, special, None, self.encode)


class _SglangTiktoken(_Tiktoken):
    @property
    def _encoding(self) -> Any:
        return self.tokenizer.tokenizer

    def eos_token_ids(self) -> Iterable[int]:
        return _stops_in_a_server(self.tokenizer)


class _SentencePiece(TokenizerView):
    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, out_type=int, add_bos=False, add_eos=False))

    def eos_token_ids(self) -> Iterable[int]:
        eos = self.tokenizer.eos_id()
        return [eos] if eos >= 0 else ()

    def _read(self) -> Spellings:
        model = self.tokenizer
        ids = range(model.get_piece_size())
        special = [token for token in ids if model.is_control(token) or model.is_unknown(token)]
        return from_pieces(model.id_to_piece(list(ids)), special, None, self.encode)

    def _size(self) -> int:
        return int(self.tokenizer.get_piece_size())


class _Ergo(TokenizerView):
    """vLLM and SGLang each have this class."""

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def eos_token_ids(self) -> Iterable[int]:
        return _stops_in_a_server(self.tokenizer)

    def _read(self) -> Spellings:
        controls = set(self.tokenizer.all_special_ids)
        # Its tags name control tokens by id. With a control character in front, no JSON string can hold one.
        vocab = {
            f"\x01{piece}" if token in controls else piece: token
            for piece, token in self.tokenizer.get_vocab().items()
        }
        return from_pieces(in_order(vocab), controls, controls, self.encode)


class _Mistral(TokenizerView):
    """The wrappers' `get_vocab` will not do: it merges all of Tekken's tokens for parts of a character."""

    def encode(self, text: str) -> list[int]:
        return list(_mistral_core(self.tokenizer).encode(text, bos=False, eos=False))

    def eos_token_ids(self) -> Iterable[int]:
        return [_mistral_core(self.tokenizer).eos_id]

    def _read(self) -> Spellings:
        core = _mistral_core(self.tokenizer)
        ids = range(core.n_words)
        special = {core.unk_id, *filter(core.is_special, ids)}
        piece_of_text = getattr(core, "id_to_byte_piece", core.id_to_piece)  # Tekken, or else SentencePiece.
        pieces = [core.id_to_piece(token) if token in special else piece_of_text(token) for token in ids]
        return from_pieces(pieces, special, special, self.encode)


class _Llama(TokenizerView):
    """Asks the C library, since `Llama.detokenize` loses a token of more than 32 bytes."""

    def encode(self, text: str) -> list[int]:
        from llama_cpp import LlamaTokenizer

        self._vocab()
        return list(LlamaTokenizer(self.tokenizer).tokenize(text.encode(), add_bos=False, special=True))

    def eos_token_ids(self) -> Iterable[int]:
        """Every token at which llama.cpp stops."""
        from llama_cpp import llama_vocab_is_eog

        vocab = self._vocab()
        return [token for token in range(self.tokenizer.n_vocab()) if llama_vocab_is_eog(vocab, token)]

    def _templates(self) -> Mapping[str, str]:
        key = "tokenizer.chat_template"
        return {
            name.removeprefix(key).removeprefix(".") or "default": template
            for name, template in self.tokenizer.metadata.items()
            if name.startswith(key)
        }

    def _read(self) -> Spellings:
        import llama_cpp

        vocab, ids = self._vocab(), range(self.tokenizer.n_vocab())
        buffer = ctypes.create_string_buffer(256)
        tokens = []
        for token in ids:
            # A size below 0 is the room that it needs.
            while (size := llama_cpp.llama_token_to_piece(vocab, token, buffer, len(buffer), 0, True)) < 0:
                buffer = ctypes.create_string_buffer(-size)
            tokens.append(ctypes.string_at(buffer, size))
        kinds = [llama_cpp.llama_vocab_get_attr(vocab, token) for token in ids]
        control = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
        special = [token for token in ids if kinds[token] & control]
        added = [token for token in ids if kinds[token] & llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED]
        return Spellings(tokens, special, added, self.encode)

    def _vocab(self) -> Any:
        from llama_cpp import llama_model_get_vocab

        if self.tokenizer.model is None:
            raise ValueError("the Llama has been closed")  # Its memory is freed, so a call would crash.
        return llama_model_get_vocab(self.tokenizer.model)


_VIEWS: dict[str, type[TokenizerView]] = {
    "structured_output.Vocabulary": _Vocabulary,
    "tokenizers.Tokenizer": _Tokenizers,
    "tokenizers.CompiledTokenizer": _CompiledTokenizer,
    "tiktoken.Encoding": _Tiktoken,
    "sentencepiece.SentencePieceProcessor": _SentencePiece,
    "llama_cpp.Llama": _Llama,
    "sglang.TiktokenTokenizer": _SglangTiktoken,
    "sglang.ErgoTokenizer": _Ergo,
    "vllm.ErgoTokenizer": _Ergo,
}


def _stops_in_a_server(tokenizer: Any) -> list[int]:
    """SGLang's classes have no config to name the token that ends a turn, so they carry it themselves."""
    return [tokenizer.eos_token_id, *(getattr(tokenizer, "additional_stop_token_ids", None) or ())]


def _mistral_core(tokenizer: Any) -> Any:
    """The `Tekkenizer` or `SentencePieceTokenizer` of `mistral_common` that `tokenizer` is or holds, or None.

    vLLM's wrapper holds transformers' `MistralCommonBackend`, which holds a `MistralTokenizer`, which holds
    an `InstructTokenizer`, which holds the core.
    """
    for member in ("transformers_tokenizer", "tokenizer", "instruct_tokenizer", "tokenizer"):
        tokenizer = getattr(tokenizer, member, tokenizer)
    return tokenizer if hasattr(tokenizer, "n_words") and hasattr(tokenizer, "is_special") else None
