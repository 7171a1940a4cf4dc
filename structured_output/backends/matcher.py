"""What the step needs from an engine. The core calls these through native/step/walker.h."""

from __future__ import annotations

from typing import Protocol, Self


class Matcher(Protocol):
    """Stands at one place in an output, which only a grammar and a `TokenFilter` decide for.

    A row that allows nothing is `b""`.
    """

    def take(self, token: int, /) -> bool:
        """Moves past `token`, if its row allows it. Nothing is taken after a stop token."""

    def rollback(self, count: int, /) -> None: ...

    def row(self) -> bytes: ...

    def row_within(self, left: int, /) -> bytes | None:
        """The row without the tokens after which no ending fits in `left` tokens. None if that bans none."""

    def tokens_to_end(self) -> int:
        """How many a short ending has, with its stop token."""

    def is_complete(self) -> bool: ...

    def tokens(self, start: int, /) -> list[int]:
        """Those that it has taken from `start` on, without a stop token."""

    def copy(self) -> Self: ...

    def release(self) -> None:
        """Frees what it can find again from its tokens."""
