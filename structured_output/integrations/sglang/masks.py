"""Stand-ins for SGLang's two mask builders. They give the same rows from one call of the manager.

SGLang would fill a step row by row, and walk a draft tree with an accept, a fill and a rollback per node.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sglang.srt.constrained.base_grammar_backend import GrammarMask
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarObject
from sglang.srt.sampling.grammar_mask import traverse_tree
from sglang.srt.utils.device import is_pin_memory_available

from structured_output.integrations.sglang.grammar import SglangGrammar
from structured_output.kernels.plan import unconstrained, word_count
from structured_output.manager import StructuredOutputManager
from structured_output.masks import packed_rows
from structured_output.step.drafts import Draft, DraftTree
from structured_output.step.request import Request

_Window = tuple[Request, Draft, Sequence[int]]
"""A request, its drafts, and its rows of SGLang's mask: the root's, and then one for each draft."""


def build_step_mask(
    original: Callable[..., Any], grammars: list[Any] | None, *, vocab_size: int, device: Any
) -> Any:
    """Wraps SGLang's `build_grammar_mask`."""
    if not grammars or (handle := _any_of_ours(grammars)) is None:
        return original(grammars, vocab_size=vocab_size, device=device)
    places, requests, others = [], [], []
    for place, outer in enumerate(grammars):
        if outer is None or outer.finished:
            continue
        grammar = outer if type(outer) is SglangGrammar else _answering(outer)
        if grammar is not None and not grammar.terminated:
            places.append(place)
            requests.append(grammar.request)
        elif not outer.is_terminated():
            others.append(place)
    rows = dict(zip(places, packed_rows(handle.manager.masks(requests)), strict=True))
    vocab_mask = _laid_out(rows, len(grammars), vocab_size)
    for place in others:
        grammars[place].fill_vocab_mask(vocab_mask, place)
    return GrammarMask(handle, handle.move_vocab_mask(vocab_mask, device))


def build_tree_mask(
    original: Callable[..., Any], *, grammars: list[Any], tree: Any, vocab_size: int, device: Any
) -> Any:
    """Wraps SGLang's `build_verify_grammar_mask`."""
    if (handle := _any_of_ours(grammars)) is None:
        return original(grammars=grammars, tree=tree, vocab_size=vocab_size, device=device)
    tensors = tree.resolve()
    children, siblings, tokens = (tensor.tolist() for tensor in tensors)
    size = len(tokens[0])
    chain = [*range(1, size), -1]
    windows: list[_Window] = []
    others = []
    for at, outer in enumerate(grammars):
        if outer is None or outer.is_terminated():
            continue
        if (grammar := _answering(outer)) is None:
            others.append(at)
        elif children[at] == chain:  # The manager is faster on a list.
            windows.append((grammar.request, tokens[at][1:], range(at * size, (at + 1) * size)))
        else:
            draft, nodes = _branches(children[at], siblings[at], tokens[at])
            windows.append((grammar.request, draft, [at * size + node for node in nodes]))
    vocab_mask = _laid_out(_tree_rows(handle.manager, windows), len(grammars) * size, vocab_size)
    for at in others:  # Only SGLang's wrapper knows where the reasoning ends on each branch.
        block = vocab_mask[at * size : (at + 1) * size]
        traverse_tree(*(tensor[at] for tensor in tensors), grammars[at], block, vocab_size)
        _reopen_empty_rows(block.numpy(), handle.manager.eos_token_ids)
    return GrammarMask(handle, handle.move_vocab_mask(vocab_mask, device))


def _any_of_ours(grammars: list[Any]) -> SglangGrammar | None:
    inners = (getattr(outer, "grammar", outer) for outer in grammars)
    return next((inner for inner in inners if isinstance(inner, SglangGrammar)), None)


def _answering(outer: Any) -> SglangGrammar | None:
    """The grammar, if from here on it alone decides the rows of SGLang's object."""
    if type(outer) is ReasonerGrammarObject and outer.tokens_after_end >= 0:
        outer = outer.grammar
    return outer if type(outer) is SglangGrammar else None


def _laid_out(rows: dict[int, bytes], height: int, vocab_size: int) -> torch.Tensor:
    """Writes each row once, since copies are much of a step. Those that are not given allow everything."""
    words = word_count(vocab_size)
    vocab_mask = torch.empty((height, words), dtype=torch.int32, pin_memory=is_pin_memory_available())
    memory, free = vocab_mask.numpy().data.cast("B"), unconstrained(words)
    size = len(free)
    for place in range(height):
        memory[place * size : (place + 1) * size] = rows.get(place, free)
    return vocab_mask


def _branches(children: list[int], siblings: list[int], tokens: list[int]) -> tuple[DraftTree, list[int]]:
    """The tree, and SGLang's number for each of its rows.

    SGLang links each node to its first child and next sibling. Its node 0 is the last sampled token.
    """
    nodes, parents = [0], []
    for parent, node in enumerate(nodes, -1):
        child = children[node]
        while child != -1:
            nodes.append(child)
            parents.append(parent)
            child = siblings[child]
    return DraftTree([tokens[node] for node in nodes[1:]], parents), nodes


def _tree_rows(manager: StructuredOutputManager, windows: list[_Window]) -> dict[int, bytes]:
    """SGLang leaves the rows after a refused draft or a stop token unconstrained: none is sampled from."""
    drafts = {request.request_id: draft for request, draft, _ in windows}
    rows, first, reached = packed_rows(manager.masks([window[0] for window in windows], drafts)), 0, {}
    text_tokens, stop_tokens = range(manager.vocab_size), manager.eos_token_ids
    for _, draft, places in windows:
        tokens, parents = (draft.tokens, draft.parents) if isinstance(draft, DraftTree) else (draft, None)
        reached[places[0]] = rows[first]
        for at, token in enumerate(tokens):
            above = reached.get(places[parents[at] + 1 if parents else at])
            if above and token in text_tokens and above[token >> 3] >> (token & 7) & 1:
                if token not in stop_tokens:
                    reached[places[at + 1]] = rows[first + at + 1]
            elif not parents:
                break
        first += len(places)
    return reached


def _reopen_empty_rows(rows: NDArray[np.int32], stop_tokens: frozenset[int]) -> None:
    """SGLang bans a drafted stop token that fails the final check, which may leave nothing to sample."""
    empty = ~rows.any(axis=1)
    for token in stop_tokens:
        rows.view(np.uint32)[empty, token >> 5] |= np.uint32(1 << (token & 31))
