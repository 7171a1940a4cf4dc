"""Applies stop tokens, special tokens and `allowed_token_ids` to masks, once for both engines."""

from __future__ import annotations

import numpy as np

from structured_output.tokens.vocabulary import Vocabulary, Words, allows, edited


class TokenFilter:
    """`named` are the special tokens that the grammar spells out."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        stops: frozenset[int],
        allowed: frozenset[int] | None,
        named: frozenset[int],
    ) -> None:
        self._vocabulary = vocabulary
        self.stops = stops
        self.stop_row = edited(vocabulary.nothing, stops)
        self.allowed_row = vocabulary.everything if allowed is None else edited(vocabulary.nothing, allowed)
        permitted = vocabulary.unpack(self.allowed_row)
        self._stop_words = vocabulary.unpack(self.stop_row) & permitted
        self._text_words = (
            vocabulary.unpack(edited(vocabulary.text_words.tobytes(), named, stops)) & permitted
        )
        self.text_row = self._text_words.tobytes()
        """The tokens that are the engine's to judge."""
        self.named_stops = [token for token in sorted(stops & named) if allows(self.allowed_row, token)]

    def rows(self, masks: Words) -> list[bytes]:
        """Turns an engine's masks into rows, and spoils them. Its own EOS bit marks a complete output."""
        end = self._vocabulary.size
        complete = np.flatnonzero(masks[:, end >> 5] & 1 << (end & 31))
        words = masks[:, : self._vocabulary.words]
        words &= self._text_words
        if len(complete):
            words[complete] |= self._stop_words
        return list(map(np.ndarray.tobytes, words))

    def row(self, mask: Words) -> bytes:
        """`rows` for one mask, which is left as it is."""
        end = self._vocabulary.size
        words = mask[: self._vocabulary.words] & self._text_words
        return (words | self._stop_words if int(mask[end >> 5]) >> (end & 31) & 1 else words).tobytes()
