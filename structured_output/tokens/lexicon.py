"""What the readers of constraints know about a vocabulary."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from structured_output.tokens.vocabulary import ModelVocabulary


class TokenLookup:
    """Its arguments and results are plain data, so a compile worker can call it from another process."""

    def __init__(self, vocabulary: ModelVocabulary) -> None:
        self._vocabulary = vocabulary

    def special_tokens(self) -> dict[int, bytes]:
        return {token: self._vocabulary.tokens[token] for token in self._vocabulary.special}

    def bytes_of(self, token: int) -> bytes:
        return self._vocabulary.tokens[token]

    def id_of(self, text: str) -> int | None:
        return self._vocabulary.spellings.id_of(text)


@dataclass(frozen=True)
class Lexicon:
    """A schema needs only `adds_space`. The rest is looked up, so no worker needs a copy of the tokens."""

    size: int
    adds_space: bool
    lookup: TokenLookup

    @classmethod
    def of(cls, vocabulary: ModelVocabulary) -> Lexicon:
        return cls(vocabulary.size, vocabulary.spellings.adds_space, TokenLookup(vocabulary))

    @property
    def special(self) -> frozenset[int]:
        return frozenset(self._special_tokens)

    def named_in(self, texts: Iterable[str]) -> frozenset[int]:
        """The special tokens that are spelled out in `texts`."""
        joined = "\0".join(texts).encode(errors="replace")
        return frozenset(token for token, text in self._special_tokens.items() if text and text in joined)

    @cached_property
    def _special_tokens(self) -> dict[int, bytes]:
        return self.lookup.special_tokens()
