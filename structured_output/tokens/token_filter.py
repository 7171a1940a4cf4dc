"""What a request adds to its grammar: stop tokens, special tokens and `allowed_token_ids`."""

from __future__ import annotations

from collections import deque
from threading import Lock
from weakref import WeakValueDictionary

from structured_output._core import TokenFilter as CoreFilter
from structured_output._core import TokenRules
from structured_output.tokens.vocabulary import ModelVocabulary, Words, allows, edited

_RECENT_FILTERS = 16


class TokenFilter:
    """`named` are the special tokens that the grammar spells out."""

    def __init__(
        self, vocabulary: ModelVocabulary, stops: frozenset[int], allowed_row: bytes, named: frozenset[int]
    ) -> None:
        self.vocabulary, self.nothing, self.width = vocabulary, vocabulary.nothing, vocabulary.width
        self.stops, self.allowed_row = stops, allowed_row
        self.stop_row = edited(vocabulary.nothing, stops)
        text_words = vocabulary.unpack(edited(vocabulary.text_words.tobytes(), named, stops))
        self.text_row = (text_words & vocabulary.unpack(allowed_row)).tobytes()
        """The tokens that are the grammar's to judge."""
        self._final_stops = [token for token in sorted(stops) if allows(allowed_row, token)]
        self.named_stops = [token for token in self._final_stops if token in named]
        self.for_core = CoreFilter(self.text_row, sorted(stops), self._final_stops, self.named_stops)
        self.rules = TokenRules(
            self.for_core,
            vocabulary.indents,
            vocabulary.width,
            allowed=allowed_row,
            only_stops=self.stop_row,
            everything=vocabulary.everything,
            every_token=vocabulary.every_token,
        )

    def row_of(self, mask: Words, *, is_complete: bool) -> bytes:
        """Turns an engine's mask into a row."""
        row = self.common(mask[: self.vocabulary.words].tobytes(), self.text_row)
        return edited(row or self.nothing, self._final_stops) if is_complete and self._final_stops else row

    def common(self, row: bytes, other: bytes) -> bytes:
        """The tokens of both rows. A row that allows nothing is `b""`."""
        unpack = self.vocabulary.unpack
        both = (unpack(row) & unpack(other)).tobytes() if row and other else b""
        return b"" if both == self.nothing else both


class TokenFilters:
    """Gives equal requests one filter, since the core shares a row only among those that have the same."""

    def __init__(self, vocabulary: ModelVocabulary) -> None:
        self._vocabulary = vocabulary
        self._in_use: WeakValueDictionary[object, TokenFilter] = WeakValueDictionary()
        self._recent: deque[TokenFilter] = deque(maxlen=_RECENT_FILTERS)
        """Keeps the newest ones for requests that come one after another."""
        self._lock = Lock()

    def get(
        self, stops: frozenset[int], allowed: frozenset[int] | None, named: frozenset[int]
    ) -> TokenFilter:
        vocabulary = self._vocabulary
        key = stops, vocabulary.everything if allowed is None else vocabulary.pack(allowed).tobytes(), named
        with self._lock:
            token_filter = self._in_use.get(key)
            if token_filter is None:
                token_filter = self._in_use[key] = TokenFilter(vocabulary, *key)
                self._recent.append(token_filter)
        return token_filter
