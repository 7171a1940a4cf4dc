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
        self.vocabulary, self.nothing, self.width = vocabulary, vocabulary.nothing, vocabulary.width
        self.stops = stops
        self.stop_row = edited(vocabulary.nothing, stops)
        self.allowed_row = vocabulary.everything if allowed is None else edited(vocabulary.nothing, allowed)
        permitted = vocabulary.unpack(self.allowed_row)
        self._stop_words = vocabulary.unpack(self.stop_row) & permitted
        self.end_row = self._stop_words.tobytes()
        """The row of an output that is complete and cannot go on."""
        self._text_words = (
            vocabulary.unpack(edited(vocabulary.text_words.tobytes(), named, stops)) & permitted
        )
        self.text_row = self._text_words.tobytes()
        """The tokens that are the engine's to judge."""
        self.named_stops = [token for token in sorted(stops & named) if allows(self.allowed_row, token)]

    def rows(self, masks: Words) -> list[bytes]:
        """Turns an engine's masks into rows, and spoils them. A row that allows nothing is `b""`."""
        end, nothing = self.vocabulary.size, self.nothing
        # The engine's own EOS bit marks a complete output.
        complete = np.flatnonzero(masks[:, end >> 5] & 1 << (end & 31))
        words = masks[:, : self.vocabulary.words]
        words &= self._text_words
        if len(complete):
            words[complete] |= self._stop_words
        return [b"" if row == nothing else row for row in map(np.ndarray.tobytes, words)]
