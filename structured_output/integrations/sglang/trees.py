"""The rows of a speculative step.

SGLang would walk each draft tree with an accept, a fill and a rollback for every node. This gives the same
rows from one call of the manager.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sglang.srt.constrained.base_grammar_backend import GrammarMask
from sglang.srt.sampling.grammar_mask import traverse_tree

from structured_output.integrations.sglang.grammar import Grammar, answering
from structured_output.step.drafts import DraftTree


class _Window(NamedTuple):
    grammar: Grammar
    tree: DraftTree
    places: list[int]
    """The rows of SGLang's mask: the root's, and then those of the tree's nodes."""


def build_tree_masks(
    original: Callable[..., Any], *, grammars: list[Any], tree: Any, vocab_size: int, device: Any
) -> Any:
    """Wraps SGLang's `build_verify_grammar_mask`."""
    inners = (getattr(outer, "grammar", outer) for outer in grammars)
    handle = next((inner for inner in inners if isinstance(inner, Grammar)), None)
    if handle is None:
        return original(grammars=grammars, tree=tree, vocab_size=vocab_size, device=device)

    tensors = tree.resolve()
    children, siblings, tokens = (tensor.tolist() for tensor in tensors)
    size = len(tokens[0])
    vocab_mask = handle.allocate_vocab_mask(vocab_size, len(grammars) * size, "cpu")
    windows = []
    for at, outer in enumerate(grammars):
        if outer is None or outer.is_terminated():
            continue
        if (grammar := answering(outer)) is not None:
            windows.append(_window(grammar, children[at], siblings[at], tokens[at], at * size))
        else:  # Only SGLang's wrapper knows where the reasoning ends on each branch.
            block = vocab_mask[at * size : (at + 1) * size]
            traverse_tree(*(tensor[at] for tensor in tensors), outer, block, vocab_size)
            _reopen_empty_rows(block.numpy(), handle.manager.eos_token_ids)
    if windows:
        _fill(windows, vocab_mask.numpy())
    return GrammarMask(handle, handle.move_vocab_mask(vocab_mask, device))


def _window(
    grammar: Grammar, children: list[int], siblings: list[int], tokens: list[int], first_row: int
) -> _Window:
    """SGLang links each node to its first child and next sibling. Its node 0 is the last sampled token."""
    nodes, parents = [0], []
    for parent, node in enumerate(nodes, -1):
        child = children[node]
        while child != -1:
            nodes.append(child)
            parents.append(parent)
            child = siblings[child]
    tree = DraftTree([tokens[node] for node in nodes[1:]], parents)
    return _Window(grammar, tree, [first_row + node for node in nodes])


def _fill(windows: list[_Window], vocab_mask: NDArray[np.int32]) -> None:
    manager = windows[0].grammar.manager
    requests = [window.grammar.request for window in windows]
    drafts = {window.grammar.request.request_id: window.tree for window in windows}
    masks = manager.masks(requests, drafts)
    bitmask, sources, places = masks.bitmask, [], []
    for request, window in zip(requests, windows, strict=True):
        first = masks.rows[request.request_id].start
        for row in _rows_in_reach(window, bitmask, first):
            sources.append(first + row)
            places.append(window.places[row])
    vocab_mask[places] = bitmask[sources]


def _rows_in_reach(window: _Window, bitmask: NDArray[np.int32], first: int) -> Iterator[int]:
    """SGLang leaves the rows after a refused draft or a stop token unconstrained: none is sampled from."""
    manager, reached = window.grammar.manager, {0}
    yield 0
    for row, (token, parent) in enumerate(zip(window.tree.tokens, window.tree.parents, strict=True), 1):
        is_text = 0 <= token < manager.vocab_size and token not in manager.eos_token_ids
        if (
            is_text
            and parent + 1 in reached
            and bitmask.item(first + parent + 1, token >> 5) >> (token & 31) & 1
        ):
            reached.add(row)
            yield row


def _reopen_empty_rows(rows: NDArray[np.int32], stop_tokens: frozenset[int]) -> None:
    """SGLang bans a drafted stop token that fails the final check, which may leave nothing to sample."""
    empty = ~rows.any(axis=1)
    for token in stop_tokens:
        rows.view(np.uint32)[empty, token >> 5] |= np.uint32(1 << (token & 31))
