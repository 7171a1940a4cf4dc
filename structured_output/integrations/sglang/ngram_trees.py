"""Puts our drafts in the place of SGLang's n-gram trees, for the requests that have one of our grammars."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from structured_output.integrations.sglang.grammar import SglangGrammar
from structured_output.step.request import Request

Trees = tuple[NDArray[Any], NDArray[Any]]
"""For each request in turn, the nodes' tokens and a square of bits that says which nodes each one follows."""


def with_our_drafts(trees: Trees, worker: Any, batch: Any) -> Trees:
    """Runs after `NGRAMWorker._prepare_draft_tokens`. Node 0 of a tree is the request's latest token."""
    size = worker.draft_token_num
    tokens = trees[0].reshape(-1, size).copy()
    links = trees[1].reshape(-1, size, size).copy()
    for index, req in enumerate(batch.reqs):
        # With overlap, the scheduler has yet to append the tokens of the step before.
        late = worker.prev_token_ids[index * size :][: worker.prev_accept_lens[index]]
        if draft := _propose(req, late, size - 1):
            tokens[index, 1:] = draft + [0] * (size - 1 - len(draft))
            links[index] = np.tri(size)
    return tokens.reshape(trees[0].shape), links.reshape(trees[1].shape)


def _propose(req: Any, late: list[int], count: int) -> list[int]:
    grammar = getattr(req.grammar, "grammar", req.grammar)  # A reasoning wrapper holds ours.
    # Until ours has taken a token, the model may be reasoning.
    if not isinstance(grammar, SglangGrammar) or not grammar.request.all_token_ids:
        return []
    manager, prompt = grammar.manager, req.origin_input_ids_unpadded
    if grammar.shadow is None:
        reasoning = req.output_ids[: -len(grammar.request.all_token_ids)]
        grammar.shadow = Request("drafts", [*prompt, *reasoning], grammar.request.constraint)
        manager.grammar_init(grammar.shadow)
        manager.wait(grammar.shadow)  # It is in the cache, and every rank must draft alike.
    shadow = grammar.shadow
    known = len(shadow.all_token_ids) - len(prompt)
    new = [*req.output_ids[known:], *late[max(known - len(req.output_ids), 0) :]]
    # The stop token would bring a second final check.
    if manager.validate_tokens(shadow, new) != new or not manager.eos_token_ids.isdisjoint(new):
        return []
    shadow.append_output_token_ids(new)
    manager.advance(shadow)
    return manager.propose([shadow], count, least_chance=0)["drafts"]
