"""Where a request stands, and the one walk that tries tokens from there."""

from __future__ import annotations

import gc
from math import inf
from typing import Protocol

from reasoners.matcher import Phase
from structured_output.step.collector import hide
from structured_output.step.drafts import Draft, DraftTree
from structured_output.tokens.places import Place

SKIPPED = -1
"""Stands for a token of the answer that the engine does not see."""


class State:
    """What is left of a grammar. `row` and `next` are a cache, which its table may empty between steps."""

    __slots__ = ("next", "place", "row", "row_key")

    def __init__(self, place: Place | None = None, row: bytes | None = None) -> None:
        self.place = place
        """None if our own rules do not follow the output, so that only the engine knows what is left."""
        self.row = row
        """None if it is not known, and empty if it allows nothing."""
        self.row_key: Place | None = None
        """A place with the same row, which more states have in common."""
        self.next: dict[int, State] = {}


class Point:
    """A state and the way to it. Points never change, so a request moves by one assignment."""

    __slots__ = ("depth", "length", "parent", "phase", "state", "token")

    def __init__(
        self, state: State, parent: Point, token: int, depth: int, length: int, phase: Phase | None = None
    ) -> None:
        self.state, self.parent, self.token = state, parent, token
        self.depth = depth
        """How many tokens the answer has here."""
        self.length = length
        """How many tokens the request has here, with its prompt."""
        self.phase = phase
        """How far the reasoning is; None once the answer has begun."""

    def counted_as(self, length: int, phase: Phase | None) -> Point:
        """The same point of the answer, at another point of the request."""
        return Point(self.state, self.parent, self.token, self.depth, length, phase)

    def then(self, state: State, length: int, phase: Phase | None = None, token: int = SKIPPED) -> Point:
        """A later point that adds nothing to the answer."""
        return Point(state, self, token, self.depth, length, phase)

    def kept(self) -> Point:
        """The same point, for a request to stand at."""
        point = self
        while point is not NOWHERE and gc.is_tracked(point):
            hide(point)
            if point.phase is not None:
                hide(point.phase)
            point = point.parent
        return self

    def before_token(self) -> Point:
        """The point whose row held the last token."""
        point = self.parent
        while point.length == self.length:
            point = point.parent
        return point

    def back_at(self, length: int, *, keeps_end: bool) -> Point:
        """Where the request stood when it had `length` tokens."""
        point = self
        while point.length > length:
            point = point.parent
        # The answer may have been entered for the sake of a token that is now gone.
        before = point
        while before.phase is None and before.parent.length == point.length:
            before = before.parent
        return point if before.phase is None or keeps_end else before

    def answer(self, last: float = inf) -> list[int]:
        """The tokens that the engine sees, or the `last` so many."""
        tokens: list[int] = []
        point = self
        while point.depth and len(tokens) < last:
            if point.token != SKIPPED and point.depth > point.parent.depth:
                tokens.append(point.token)
            point = point.parent
        return tokens[::-1]


NOWHERE = Point(State(), None, SKIPPED, 0, -1)  # type: ignore[arg-type]
"""The parent of a request's first point."""


class Walker(Protocol):
    """The cursor, or the budget or the reasoning around it. Neither call moves a request."""

    def follow(self, point: Point, tokens: list[int]) -> list[Point]:
        """The point after each token, up to the first that its row refuses."""

    def row(self, point: Point) -> bytes: ...


def walk(walker: Walker, root: Point, draft: Draft) -> list[Point | None]:
    """The point after each node of `draft`; None where the node or an ancestor is refused."""
    if not isinstance(draft, DraftTree):
        points = walker.follow(root, list(draft))
        return [*points, *[None] * (len(draft) - len(points))]
    reached: list[Point | None] = []
    for parent, tokens in draft.chains():
        start = root if parent < 0 else reached[parent]
        reached += [None] * len(tokens) if start is None else walk(walker, start, tokens)
    return reached
