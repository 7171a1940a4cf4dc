"""The answer, with the blank lines that a model may write between its reasoning and its first token."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy

import numpy as np

from structured_output.backends.matcher import Matcher, Stepwise
from structured_output.tokens.token_filter import TokenFilter
from structured_output.tokens.vocabulary import NO_TOKEN, allows, edited, flags_of

BlankTokens = Callable[[TokenFilter, bytes, int], bytes]
"""`blank_tokens`, perhaps with a cache."""


class Answer(Stepwise):
    """The matcher, and before its first token any gap that the end of the reasoning has opened.

    A gap takes up to `room` characters of whitespace, and once one of `openers`. A token that the grammar
    itself allows always goes to the grammar.
    """

    def __init__(self, matcher: Matcher, token_filter: TokenFilter, blank_tokens: BlankTokens) -> None:
        self.matcher, self._filter, self._blank_tokens = matcher, token_filter, blank_tokens
        self._gaps: list[tuple[int, frozenset[int]]] = []
        """The room and the openers when the gap opened, and after each token that it has taken."""

    @property
    def depth(self) -> int:
        return self.matcher.depth + max(len(self._gaps) - 1, 0)

    @property
    def has_ended(self) -> bool:
        return self.matcher.has_ended

    @property
    def is_in_gap(self) -> bool:
        return bool(self._gaps) and not self.matcher.depth

    def open_gap(self, room: int, openers: frozenset[int]) -> None:
        if not self.depth:
            self._gaps = [(room, openers)]

    def close_gap(self) -> None:
        if not self.depth:
            self._gaps = []

    def accept(self, tokens: list[int], /) -> int:
        taken = 0
        while taken < len(tokens) and self.is_in_gap:
            if not (self.matcher.accept([tokens[taken]]) or self._accept_blank(tokens[taken])):
                return taken
            taken += 1
        return taken + self.matcher.accept(tokens[taken:])

    def rollback(self, count: int, /) -> None:
        from_matcher = min(count, self.matcher.depth)
        self.matcher.rollback(from_matcher)
        del self._gaps[len(self._gaps) - (count - from_matcher) :]

    def row(self) -> bytes:
        row = self.matcher.row()
        return self._with_gap(row, takes_blanks=True) if self.is_in_gap else row

    def row_within(self, left: int) -> bytes | None:
        """As `Matcher.row_within`."""
        narrowed = self.matcher.row_within(left)
        if not self.is_in_gap:
            return narrowed
        takes_blanks = self.matcher.tokens_to_end() < left
        if narrowed is None and takes_blanks:
            return None
        row = self._with_gap(self.matcher.row() if narrowed is None else narrowed, takes_blanks=takes_blanks)
        return None if row == self.row() else row

    def copy(self) -> Answer:
        twin = copy(self)
        twin.matcher, twin._gaps = self.matcher.copy(), self._gaps[:]
        return twin

    def _with_gap(self, starts: bytes, *, takes_blanks: bool) -> bytes:
        """`starts` are tokens of the grammar's own row. Adds those that the gap takes, whole or in part."""
        token_filter, (room, openers) = self._filter, self._gaps[-1]
        nothing, unpack = token_filter.nothing, token_filter.vocabulary.unpack
        room = min(room, token_filter.vocabulary.indents.longest)
        extra = unpack(edited(self._blank_tokens(token_filter, starts or nothing, room), openers))
        if not takes_blanks:
            extra = extra & ~unpack(edited(self._blank_tokens(token_filter, nothing, room), openers))
        extra = extra & unpack(token_filter.allowed_row) & ~unpack(self.matcher.row() or nothing)
        row = (extra | unpack(starts or nothing)).tobytes()
        return b"" if row == nothing else row

    def _accept_blank(self, token: int) -> bool:
        if not allows(self.row(), token):
            return False
        room, openers = self._gaps[-1]
        if token in openers:
            self._gaps.append((room, frozenset()))
            return True
        indents = self._filter.vocabulary.indents
        index = np.searchsorted(indents.tokens, token)
        width, rest = int(indents.widths[index]), int(indents.rests[index])
        if rest == NO_TOKEN:
            self._gaps.append((room - width, openers))
        else:
            self.matcher.accept([rest])
        return True


def blank_tokens(token_filter: TokenFilter, starts: bytes, room: int) -> bytes:
    """The row of the tokens that are up to `room` characters of whitespace, and perhaps one of `starts`."""
    vocabulary, stops = token_filter.vocabulary, token_filter.stops
    indents = vocabulary.indents
    flags = flags_of(edited(starts, remove=stops))
    fits = (indents.widths <= room) & ((indents.rests == NO_TOKEN) | (flags[indents.rests] == 1))
    return edited((vocabulary.pack(indents.tokens[fits]) & vocabulary.text_words).tobytes(), remove=stops)
