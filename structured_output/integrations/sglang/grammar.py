"""What SGLang keeps for one request, and the rows of a step without drafts."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count
from typing import Any

import torch
from sglang.srt.constrained.base_grammar_backend import BaseGrammarObject
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarObject
from sglang.srt.constrained.xgrammar_backend import XGrammarGrammarBackend

from structured_output.errors import StructuredOutputError, whole_number
from structured_output.manager import StructuredOutputManager
from structured_output.masks import Masks
from structured_output.step.request import Request, Status

_request_ids = map(str, count())


def fill_rows(entries: Iterable[tuple[int, Any]], vocab_mask: torch.Tensor) -> None:
    """Fills the listed rows, with one call of the manager for all that no reasoning affects."""
    rows, grammars = [], []
    for row, outer in entries:
        if (grammar := answering(outer)) is not None:
            rows.append(row)
            grammars.append(grammar)
        else:
            outer.fill_vocab_mask(vocab_mask, row)
    if grammars:
        masks = grammars[0].manager.masks([grammar.request for grammar in grammars])
        vocab_mask.numpy()[rows] = masks.bitmask


def answering(outer: Any) -> Grammar | None:
    """The grammar, if from here on it alone decides the rows of SGLang's object."""
    if type(outer) is GrammarAfterReasoning and outer.tokens_after_end >= 0:
        outer = outer.grammar
    return outer if type(outer) is Grammar else None


class Grammar(BaseGrammarObject):
    """It is given the answer's tokens only. SGLang drops it when the request ends, which frees it."""

    allocate_vocab_mask = staticmethod(XGrammarGrammarBackend.allocate_vocab_mask)
    fill_vocab_mask_batched = staticmethod(fill_rows)
    move_vocab_mask = staticmethod(XGrammarGrammarBackend.move_vocab_mask)

    def __init__(self, manager: StructuredOutputManager, start: Request) -> None:
        """`start` is compiled and never moves. Copies share it."""
        super().__init__()
        self.manager, self._start = manager, start
        self.request = manager.fork(start, next(_request_ids))
        self._terminated = False

    def copy(self) -> Grammar:
        """A grammar at the start, which is what SGLang means by a copy."""
        return Grammar(self.manager, self._start)

    def accept_token(self, token: int) -> None:
        """A refusal raises and changes nothing, since the token may be only a draft."""
        if self._terminated:
            return
        manager, request = self.manager, self.request
        request.append_output_token_ids([token])
        if not manager.advance(request):
            cause = str(request.error)
            self.rollback(1)
            raise StructuredOutputError(cause, kind="refused")
        self.current_token = token
        if token in manager.eos_token_ids:
            self._terminated = manager.status(request) is Status.FINISHED

    def try_accept_tokens(self, tokens: list[int]) -> bool:
        if self._terminated or len(self.manager.validate_tokens(self.request, tokens)) < len(tokens):
            return False
        for token in tokens:
            self.accept_token(token)
        return True

    def rollback(self, k: int) -> None:
        tokens = self.request.all_token_ids
        kept = tokens[: len(tokens) - whole_number("the number of tokens to roll back", k, most=len(tokens))]
        self.request = self.manager.fork(self._start, self.request.request_id)
        self.request.append_output_token_ids(kept)
        self.manager.advance(self.request)
        self._terminated = self.manager.status(self.request) is Status.FINISHED

    def is_terminated(self) -> bool:
        return self._terminated

    def fill_vocab_mask(self, vocab_mask: torch.Tensor, idx: int) -> None:
        fill_rows([(idx, self)], vocab_mask)

    @staticmethod
    def apply_vocab_mask(logits: torch.Tensor, vocab_mask: torch.Tensor) -> None:
        if logits.is_cpu:
            rows = [row.tobytes() for row in vocab_mask.numpy()]
            Masks(rows, {"batch": range(len(rows))}, [], logits.shape[1]).apply(logits, {"batch": 0})
        else:  # The rows are on the device already, and SGLang has a kernel for each kind of device.
            XGrammarGrammarBackend.apply_vocab_mask(logits, vocab_mask)


class GrammarAfterReasoning(ReasonerGrammarObject):
    """SGLang's reasoning wrapper, which would otherwise fill a batch row by row."""

    fill_vocab_mask_batched = staticmethod(fill_rows)
