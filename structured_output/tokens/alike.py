"""Follows many tokens at once from one position."""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import NDArray

from structured_output.language.positions import LostError, Position, advance
from structured_output.language.search import cuts_of
from structured_output.language.terms import Term
from structured_output.tokens.vocabulary import Vocabulary

Indices = NDArray[np.intp]

_LOST = 0
_UNKNOWN = -1


def destinations(
    start: Position, tokens: Indices, vocabulary: Vocabulary
) -> tuple[list[Position | None], Indices]:
    """Some positions, and for each token the index of the one that it leads to; None if that is unknown.

    The tokens must be whole characters. They are read column by column, and one character is followed
    for each class that the grammar cannot tell apart.
    """
    positions: list[Position | None] = [None, start]
    numbers: dict[Position, int] = {start: 1}

    @cache
    def exits(number: int) -> tuple[Indices, Indices]:
        tops = (first.top for stack in positions[number] or () for first in stack.starts())
        cuts = np.array(cuts_of(top for top in tops if isinstance(top, Term)), dtype=np.intp)
        return cuts, np.full(len(cuts), _UNKNOWN, dtype=np.intp)

    def moved(number: int, points: Indices) -> Indices | int:
        if (position := positions[number]) is None:
            return _LOST
        try:
            cuts, targets = exits(number)
            classes = np.searchsorted(cuts, points, side="right") - 1
            for each in np.flatnonzero((np.bincount(classes, minlength=len(cuts)) > 0) & (targets < 0)):
                following = advance(position, chr(cuts[each]))
                targets[each] = numbers.setdefault(following, len(positions))
                if targets[each] == len(positions):
                    positions.append(following)
        except (LostError, RecursionError):
            return _LOST
        return targets[classes]

    points, offsets = vocabulary.code_points
    cursors, ends = offsets[tokens], offsets[tokens + 1]
    reached = np.ones(len(tokens), dtype=np.intp)
    unread = np.arange(len(tokens))
    while len(unread := unread[cursors[unread] < ends[unread]]):
        unread = unread[np.argsort(reached[unread], kind="stable")]
        for group in np.split(unread, np.flatnonzero(np.diff(reached[unread])) + 1):
            reached[group] = moved(int(reached[group[0]]), points[cursors[group]])
        cursors[unread] += 1
    return positions, reached
