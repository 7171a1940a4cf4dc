"""The blank lines that a model may write between its reasoning and its answer."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from structured_output.step.automaton import State
from structured_output.step.replay import SKIPPED
from structured_output.tokens.vocabulary import Vocabulary, allows, edited, flags_of


class Gap(State):
    """Before `start`: up to `room` characters of whitespace, and once one of `openers`.

    A token that the grammar itself allows always goes to the grammar.
    """

    __slots__ = ("openers", "permitted", "room", "start")

    def __init__(
        self, start: State, room: int, openers: frozenset[int], permitted: bytes | None = None
    ) -> None:
        super().__init__(start.place)
        self.start, self.room, self.openers, self.permitted = start, room, openers, permitted

    # Each request and draft makes its own gaps, and an automaton keeps the set of states it gave a row.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Gap) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> Hashable:
        return self.start, self.room, self.openers

    def limited_to(self, permitted: bytes) -> Gap:
        """The same gap for a request whose `allowed_token_ids` are the row `permitted`."""
        return Gap(self.start, self.room, self.openers, permitted)

    def key(self, vocabulary: Vocabulary) -> Hashable:
        return min(self.room, vocabulary.indents.longest), self.openers

    def row_from(self, start_row: bytes, vocabulary: Vocabulary, stops: frozenset[int]) -> bytes:
        indents = vocabulary.indents
        starts = flags_of(edited(start_row, remove=stops))
        fits = (indents.widths <= self.room) & ((indents.rests == SKIPPED) | (starts[indents.rests] == 1))
        words = vocabulary.pack(indents.tokens[fits]) & vocabulary.text_words
        extra = vocabulary.unpack(edited(words.tobytes(), self.openers, remove=stops))
        extra = extra & vocabulary.unpack(self.permitted or vocabulary.everything)
        return np.bitwise_or(extra, vocabulary.unpack(start_row)).tobytes()

    def split(self, token: int, start_row: bytes, vocabulary: Vocabulary) -> tuple[State, int]:
        """For an allowed token: the state that it leaves from, and the token that the grammar gets there."""
        if allows(start_row, token):
            return self.start, token
        if token in self.openers:
            return Gap(self.start, self.room, frozenset(), self.permitted), SKIPPED
        index = np.searchsorted(vocabulary.indents.tokens, token)
        width, rest = int(vocabulary.indents.widths[index]), int(vocabulary.indents.rests[index])
        if rest == SKIPPED:
            return Gap(self.start, self.room - width, self.openers, self.permitted), SKIPPED
        return self.start, rest
