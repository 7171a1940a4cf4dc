"""The blank lines that a model may write between its reasoning and its answer."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from structured_output.step.points import SKIPPED, State
from structured_output.tokens.token_filter import TokenFilter
from structured_output.tokens.vocabulary import allows, edited, flags_of


class Gap(State):
    """Before `start`: up to `room` characters of whitespace, and once one of `openers`.

    A token that the grammar itself allows always goes to the grammar.
    """

    __slots__ = ("_filter", "openers", "room", "start")

    def __init__(self, start: State, room: int, openers: frozenset[int], token_filter: TokenFilter) -> None:
        super().__init__(start.place)
        self.start, self.room, self.openers, self._filter = start, room, openers, token_filter

    def before(self, start: State) -> Gap:
        return Gap(start, self.room, self.openers, self._filter)

    def row_from(self, start_row: bytes) -> bytes:
        room = min(self.room, self._filter.vocabulary.indents.longest)
        return _row(start_row, room, self.openers, self._filter)

    def split(self, token: int, start_row: bytes) -> tuple[State, int]:
        """For an allowed token: the state that it leaves from, and the token that the grammar gets there."""
        if allows(start_row, token):
            return self.start, token
        if token in self.openers:
            return Gap(self.start, self.room, frozenset(), self._filter), SKIPPED
        indents = self._filter.vocabulary.indents
        index = np.searchsorted(indents.tokens, token)
        width, rest = int(indents.widths[index]), int(indents.rests[index])
        if rest == SKIPPED:
            return Gap(self.start, self.room - width, self.openers, self._filter), SKIPPED
        return self.start, rest


@lru_cache(maxsize=64)
def _row(start_row: bytes, room: int, openers: frozenset[int], token_filter: TokenFilter) -> bytes:
    vocabulary, stops = token_filter.vocabulary, token_filter.stops
    indents = vocabulary.indents
    starts = flags_of(edited(start_row, remove=stops))
    fits = (indents.widths <= room) & ((indents.rests == SKIPPED) | (starts[indents.rests] == 1))
    words = vocabulary.pack(indents.tokens[fits]) & vocabulary.text_words
    extra = vocabulary.unpack(edited(words.tobytes(), openers, remove=stops))
    extra = extra & vocabulary.unpack(token_filter.allowed_row)
    return np.bitwise_or(extra, vocabulary.unpack(start_row)).tobytes()
