"""Sorts many tokens by where they lead from one position, without following each."""

from __future__ import annotations

import numpy as np

from structured_output.language.positions import LostError, Position, advance
from structured_output.language.search import cuts_of
from structured_output.language.terms import Term
from structured_output.tokens.trie import POINT_BITS, Indices, Trie

_NOWHERE = 0
"""The number of a position that is refused, or that the rules cannot follow."""
_UNKNOWN = -1


def stand_ins(start: Position, trie: Trie) -> Indices:
    """For each token, one that has the same endings after it. Most tokens share one of a few."""
    exits = _Exits(start)
    reached = np.full(trie.size + 1, _NOWHERE)  # The last one is for the tokens that have no node.
    reached[0] = 1
    for level in trie.levels:
        before = reached[level.parents]
        if not len(live := np.flatnonzero(before)):
            break
        reached[level.start + live] = exits.follow(before[live], level.points[live])
    groups = reached[trie.nodes]
    _split_off_cut_tokens(groups, exits, trie)
    tokens = np.arange(len(groups))
    members = np.empty(groups.max() + 1, dtype=np.intp)
    members[groups[::-1]] = tokens[::-1]  # The first tokens are short, and so quick to follow.
    return np.where(groups == _NOWHERE, tokens, members[groups])


def _split_off_cut_tokens(groups: Indices, exits: _Exits, trie: Trie) -> None:
    """Two tokens that end inside a character are alike if all that it can become takes one exit."""
    cut = trie.cut
    before = groups[cut.tokens]
    firsts, lasts = exits.find(before, cut.firsts), exits.find(before, cut.lasts)
    _, numbers = np.unique(firsts << 32 | cut.tails, return_inverse=True)
    is_alike = (before != _NOWHERE) & (firsts == lasts)
    groups[cut.tokens] = np.where(is_alike, groups.max() + 1 + numbers, _NOWHERE)


class _Exits:
    """Numbered positions. Each has one exit for each class of characters that it cannot tell apart."""

    def __init__(self, start: Position) -> None:
        self._positions: list[Position] = [frozenset(), start]
        self._numbers = {position: number for number, position in enumerate(self._positions)}
        self._listed = 0
        self._keys = np.empty(0, dtype=np.intp)
        """For each exit, in order, its position's number and its first code point."""
        self._targets = np.empty(0, dtype=np.intp)

    def find(self, numbers: Indices, points: Indices) -> Indices:
        keys = [
            number << POINT_BITS | cut
            for number in range(self._listed, len(self._positions))
            for cut in _cuts(self._positions[number])
        ]
        if keys:
            self._listed = len(self._positions)
            self._keys = np.append(self._keys, keys)
            self._targets = np.append(self._targets, [_UNKNOWN] * len(keys))
        return np.searchsorted(self._keys, numbers << POINT_BITS | points, side="right") - 1

    def follow(self, numbers: Indices, points: Indices) -> Indices:
        exits = self.find(numbers, points)
        is_taken = np.zeros(len(self._keys), dtype=np.bool_)
        is_taken[exits] = True
        new = np.flatnonzero(is_taken & (self._targets == _UNKNOWN))
        self._targets[new] = [self._target(*divmod(key, 1 << POINT_BITS)) for key in self._keys[new].tolist()]
        return self._targets[exits]

    def _target(self, number: int, point: int) -> int:
        try:
            position = advance(self._positions[number], chr(point))
        except (LostError, RecursionError):
            return _NOWHERE
        if position not in self._numbers:
            self._numbers[position] = len(self._positions)
            self._positions.append(position)
        return self._numbers[position]


def _cuts(position: Position) -> list[int]:
    try:
        tops = (first.top for stack in position for first in stack.starts())
        return cuts_of(top for top in tops if isinstance(top, Term))
    except (LostError, RecursionError):
        return [0]
