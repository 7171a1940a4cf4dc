"""The blank lines that a model may write between its reasoning and its answer."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from structured_output.automaton import State
from structured_output.replay import SKIPPED
from structured_output.vocabulary import Vocabulary, allows, edited, flags_of


class Gap(State):
    """Before `start`: up to `room` characters of whitespace, and once one of `openers`.

    A token that the grammar itself allows always goes to the grammar.
    """

    __slots__ = ("openers", "room", "start")

    def __init__(self, start: State, room: int, openers: frozenset[int]) -> None:
        super().__init__(start.place)
        self.start, self.room, self.openers = start, room, openers

    def key(self, vocabulary: Vocabulary) -> Hashable:
        return min(self.room, vocabulary.indents.longest), self.openers

    def row_from(self, start_row: bytes, vocabulary: Vocabulary, stops: frozenset[int]) -> bytes:
        indents = vocabulary.indents
        starts = flags_of(edited(start_row, remove=stops))
        fits = (indents.widths <= self.room) & ((indents.rests == SKIPPED) | (starts[indents.rests] == 1))
        words = vocabulary.pack(indents.tokens[fits]) & vocabulary.text_words
        extra = edited(words.tobytes(), self.openers, remove=stops)
        return np.bitwise_or(vocabulary.unpack(extra), vocabulary.unpack(start_row)).tobytes()

    def split(self, token: int, start_row: bytes, vocabulary: Vocabulary) -> tuple[State, int]:
        """For an allowed token: the state that it leaves from, and the token that the grammar gets there."""
        if allows(start_row, token):
            return self.start, token
        if token in self.openers:
            return Gap(self.start, self.room, frozenset()), SKIPPED
        index = np.searchsorted(vocabulary.indents.tokens, token)
        width, rest = int(vocabulary.indents.widths[index]), int(vocabulary.indents.rests[index])
        return (Gap(self.start, self.room - width, self.openers) if rest == SKIPPED else self.start), rest
