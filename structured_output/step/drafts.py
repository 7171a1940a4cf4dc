"""Draft tokens: a list, or a tree."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import index
from typing import Any

from structured_output.errors import StructuredOutputError
from structured_output.tokens.vocabulary import as_ints


@dataclass(frozen=True, init=False)
class DraftTree:
    """Node `i` is `tokens[i]` after node `parents[i]`; -1 is the root. Row `i + 1` follows node `i`."""

    tokens: tuple[int, ...]
    parents: tuple[int, ...]

    def __init__(self, tokens: Iterable[int], parents: Iterable[int]) -> None:
        try:
            vars(self).update(tokens=tuple(map(index, tokens)), parents=tuple(map(index, parents)))
        except TypeError:
            raise StructuredOutputError(
                "a DraftTree's tokens and parents must be lists of integers"
            ) from None
        if len(self.tokens) != len(self.parents):
            raise StructuredOutputError(
                f"a DraftTree has {len(self.tokens)} tokens but {len(self.parents)} parents"
            )
        for node, parent in enumerate(self.parents):
            if not -1 <= parent < node:
                raise StructuredOutputError(
                    f"node {node} of a DraftTree has the parent {parent}; it must be -1 or an earlier node"
                )

    def __len__(self) -> int:
        return len(self.tokens)

    def keep(self, nodes: Sequence[int]) -> DraftTree:
        """The tree of `nodes`, which ascend and include each one's parent."""
        renumbered = {-1: -1} | {node: new for new, node in enumerate(nodes)}
        if not all(0 <= node < len(self) and self.parents[node] in renumbered for node in nodes):
            raise StructuredOutputError("the nodes to keep must be in the tree, each with its parent")
        return DraftTree(
            [self.tokens[node] for node in nodes], [renumbered[self.parents[node]] for node in nodes]
        )


Draft = Sequence[int] | DraftTree


def as_draft(draft: Any) -> list[int] | DraftTree:
    """None stands for no drafts."""
    if isinstance(draft, DraftTree):
        return draft
    return [] if draft is None else as_ints(draft)
