"""How far the lower layer has moved a request's grammar away from its output."""

from __future__ import annotations

from copy import copy


class Drift:
    """It is false while the grammar has taken exactly the tokens that are read.

    A scheduler usually appends the same tokens that it gives to `accept_tokens`, sooner or later. They then
    count as read, so that a rollback need not start over.
    """

    __slots__ = ("ahead", "cut_early", "is_used", "withdrawn")

    def __init__(self) -> None:
        self.withdrawn = 0
        """How many of the last tokens that are read were taken back from the grammar."""
        self.ahead: list[int] = []
        """What the grammar has taken since, which the output is not known to have."""
        self.is_used = False
        self.cut_early = 0
        """Tokens that the grammar lost when the output was cut, and that its caller may yet take back."""

    def __bool__(self) -> bool:
        return bool(self.ahead or self.withdrawn)

    def accept(self, tokens: list[int]) -> None:
        self.ahead += tokens
        self.is_used, self.cut_early = True, 0

    def take_back(self, count: int) -> int:
        """Says how many of `count` tokens the grammar still has."""
        gone = min(count, self.cut_early)
        self.cut_early, count = self.cut_early - gone, count - gone
        self.withdrawn += max(count - len(self.ahead), 0)
        del self.ahead[max(len(self.ahead) - count, 0) :]
        return count

    def catch_up(self, tokens: list[int], read: int) -> int:
        """Says how many of the tokens from `read` on the grammar has taken already."""
        count, most = 0, 0 if self.withdrawn else min(len(self.ahead), len(tokens) - read)
        while count < most and self.ahead[count] == tokens[read + count]:
            count += 1
        del self.ahead[:count]
        return count

    def unseen(self, unread: list[int]) -> list[int] | None:
        """Those of the output's unread tokens that the grammar has yet to judge. None if the two disagree."""
        if not (self.ahead and unread):
            return unread
        # What comes before them may be reasoning whose end the caller has found for itself.
        return [] if unread[-len(self.ahead) :] == self.ahead else None

    def clear(self) -> None:
        self.withdrawn, self.ahead = 0, []

    def copy(self) -> Drift:
        twin = copy(self)
        twin.ahead = self.ahead[:]
        return twin
