"""The matcher of a request that has no grammar."""

from __future__ import annotations

from copy import copy
from typing import Self

from structured_output.backends.matcher import Stepwise
from structured_output.tokens.token_filter import TokenFilter
from structured_output.tokens.vocabulary import allows


class FreeMatcher(Stepwise):
    """Its row is the allowed ids, or everything. It keeps no tokens, since the request has them all."""

    def __init__(self, token_filter: TokenFilter, *, has_ended: bool = False) -> None:
        self._filter = token_filter
        self.depth = self._stops_taken = int(has_ended)

    @property
    def has_ended(self) -> bool:
        return self._stops_taken > 0

    def accept(self, tokens: list[int], /) -> int:
        for count, token in enumerate(tokens):
            if token >= self._filter.width or not allows(self.row(), token):
                return count
            self.depth += 1
            self._stops_taken += token in self._filter.stops
        return len(tokens)

    def rollback(self, count: int, /) -> None:
        self.depth -= count
        self._stops_taken = max(self._stops_taken - count, 0)

    def row(self) -> bytes:
        return self._filter.stop_row if self._stops_taken else self._filter.allowed_row

    def tokens(self, start: int, /) -> list[int]:
        return []

    def is_complete(self) -> bool:
        return True

    def tokens_to_end(self) -> int:
        return 1

    def row_within(self, left: int, /) -> None:
        """With no grammar there is no ending to make room for."""

    def copy(self) -> Self:
        return copy(self)

    def release(self) -> None:
        """It holds nothing."""
