"""The few calls that a step makes, whichever backend serves the request."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Protocol, Self


class Walker(Protocol):
    """Stands at one place in an output. A row that allows nothing is `b""`."""

    def accept(self, tokens: list[int], /) -> int:
        """Moves past `tokens`, up to the first that its row refuses. Says how many it took."""

    def rollback(self, count: int, /) -> None: ...

    def row(self) -> bytes: ...

    def count_allowed(self, tokens: list[int], /) -> int:
        """What `accept` would say."""

    def rows(self, draft: list[int], /) -> list[bytes]:
        """The present row, and one after each token. From a refused token on, the last real row repeats."""

    @property
    def has_ended(self) -> bool:
        """Whether it has taken a stop token. It then allows only those."""


class Matcher(Walker, Protocol):
    """A walker that only a grammar and a `TokenFilter` decide for."""

    @property
    def depth(self) -> int:
        """How many tokens it has taken."""

    def tokens(self, start: int, /) -> list[int]:
        """Those that it has taken from `start` on, without stop tokens."""

    def is_complete(self) -> bool: ...

    def tokens_to_end(self) -> int:
        """How many a short ending has, with its stop token."""

    def row_within(self, left: int, /) -> bytes | None:
        """The row without the tokens after which no ending fits in `left` tokens. None if that bans none."""

    def copy(self) -> Self: ...

    def release(self) -> None:
        """Frees what it can find again from its tokens."""


class Stepwise(ABC):
    """Gives a walker that is written in Python its two calls that look ahead."""

    @abstractmethod
    def accept(self, tokens: list[int], /) -> int: ...

    @abstractmethod
    def rollback(self, count: int, /) -> None: ...

    @abstractmethod
    def row(self) -> bytes: ...

    def count_allowed(self, tokens: list[int], /) -> int:
        count = self.accept(tokens)
        self.rollback(count)
        return count

    def rows(self, draft: list[int], /) -> list[bytes]:
        rows, taken = [self.row()], 0
        try:
            while taken < len(draft) and self.accept([draft[taken]]):
                taken += 1
                rows.append(self.row())
        finally:
            self.rollback(taken)
        return rows + rows[-1:] * (len(draft) - taken)
