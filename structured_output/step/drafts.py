"""Draft tokens, and the ways to walk them that a plain list does not need."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import index
from typing import Any, TypeVar

from structured_output.backends.matcher import Walker
from structured_output.errors import StructuredOutputError
from structured_output.tokens.vocabulary import as_ints

T = TypeVar("T")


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


def last_row(walker: Walker, draft: list[int]) -> list[bytes]:
    taken = walker.accept(draft)
    try:
        return [walker.row()]
    finally:
        walker.rollback(taken)


def tree_rows(walker: Walker, tree: DraftTree) -> list[bytes]:
    """A refused node repeats the row of its nearest ancestor that is not."""
    rows = [walker.row()]
    reached = visit_tree(walker, tree, walker.row)
    for node, parent in enumerate(tree.parents):
        rows.append(reached.get(node, rows[parent + 1]))
    return rows


def visit_tree(walker: Walker, tree: DraftTree, look: Callable[[], T]) -> dict[int, T]:
    """What `look` gives with the walker at each node whose whole path is allowed."""
    children: list[list[int]] = [[] for _ in range(len(tree) + 1)]
    for node, parent in enumerate(tree.parents):
        children[parent + 1].append(node)
    seen: dict[int, T] = {}
    unvisited = [iter(children[0])]  # For the root, and for each token that the walker has taken.
    try:
        while True:
            if (child := next(unvisited[-1], None)) is not None:
                if walker.accept([tree.tokens[child]]):
                    unvisited.append(iter(children[child + 1]))
                    seen[child] = look()
            elif len(unvisited) > 1:
                unvisited.pop()
                walker.rollback(1)
            else:
                return seen
    finally:
        walker.rollback(len(unvisited) - 1)
