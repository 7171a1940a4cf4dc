"""Gives the servers' own tokenizer classes the members by which this library reads a Hugging Face one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any


class _Listed:
    added_tokens_decoder: Mapping[int, Any] = MappingProxyType({})

    def __init__(self, tokenizer: Any, vocab: Mapping[Any, int], special: Iterable[int]) -> None:
        self._tokenizer, self._vocab = tokenizer, vocab
        self.all_special_ids = list(special)
        # SGLang's classes have no config to name the token that ends a turn, so they carry it themselves.
        turn_ends = getattr(tokenizer, "additional_stop_token_ids", None) or ()
        self.eos_token_id = [tokenizer.eos_token_id, *turn_ends]

    def __len__(self) -> int:
        return len(self._vocab)

    def get_vocab(self) -> Mapping[Any, int]:
        return self._vocab

    def encode(self, text: str, **options: Any) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))


def readable(tokenizer: Any) -> Any:
    """The classes are told by name, since importing one needs its own packages."""
    names = {cls.__name__ for cls in type(tokenizer).__mro__}
    if "ErgoTokenizer" in names:
        # Its tags name control tokens by id. With a control character in front, no JSON string can hold one.
        controls = set(tokenizer.all_special_ids)
        pieces = tokenizer.get_vocab().items()
        vocab = {f"\x01{piece}" if token in controls else piece: token for piece, token in pieces}
        return _Listed(tokenizer, vocab, controls)
    if "TiktokenTokenizer" in names:
        encoding = tokenizer.tokenizer
        texts = {text: encoding.encode_single_token(text) for text in encoding.token_byte_values()}
        special = {name: encoding.encode_single_token(name) for name in encoding.special_tokens_set}
        return _Listed(tokenizer, texts | special, special.values())
    return tokenizer
