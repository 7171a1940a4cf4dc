"""What SGLang keeps for one request."""

from __future__ import annotations

from itertools import count

import torch
from sglang.srt.constrained.base_grammar_backend import BaseGrammarObject
from sglang.srt.constrained.xgrammar_backend import XGrammarGrammarBackend

from structured_output.errors import StructuredOutputError
from structured_output.manager import StructuredOutputManager
from structured_output.masks import Masks
from structured_output.step.request import Request, Status

_request_ids = map(str, count())


class SglangGrammar(BaseGrammarObject):
    """It is given the answer's tokens only. SGLang drops it when the request ends, which frees it."""

    finished = False
    """SGLang sets it. The base class has a property, which is slower to read in every step."""

    allocate_vocab_mask = staticmethod(XGrammarGrammarBackend.allocate_vocab_mask)
    move_vocab_mask = staticmethod(XGrammarGrammarBackend.move_vocab_mask)

    def __init__(self, manager: StructuredOutputManager, start: Request, key: tuple[str, str]) -> None:
        """`start` is compiled and never moves. Copies share it. `key` is what SGLang asked for."""
        super().__init__()
        self.manager, self._start = manager, start
        self.key = key
        self.request = manager.fork(start, next(_request_ids))
        self.terminated = False
        self.shadow: Request | None = None
        """For drafts: a twin that has the prompt too, and may be a step ahead."""
        self._tokens, self._stops = self.request.all_token_ids, manager.eos_token_ids

    def copy(self) -> SglangGrammar:
        """A grammar at the start, which is what SGLang means by a copy."""
        return SglangGrammar(self.manager, self._start, self.key)

    def accept_token(self, token: int) -> None:
        """A refusal raises and changes nothing, since the token may be only a draft."""
        if self.terminated:
            return
        manager, request = self.manager, self.request
        self._tokens.append(token)
        if not manager.advance(request):
            error = request.error
            assert error is not None
            manager.rollback(request, 1)
            raise StructuredOutputError(str(error), kind=error.kind)
        self.current_token = token
        if token in self._stops:
            self.terminated = manager.status(request) is Status.FINISHED

    def try_accept_tokens(self, tokens: list[int]) -> bool:
        if self.terminated or len(self.manager.validate_tokens(self.request, tokens)) < len(tokens):
            return False
        for token in tokens:
            self.accept_token(token)
        return True

    def check_at_stop(self, surplus: int) -> None:
        """Raises if the output is whole but fails the final check. Its last `surplus` tokens are not sent."""
        manager, request = self.manager, self.request
        if request.unenforced and not self.terminated:
            manager.rollback(request, min(surplus, len(self._tokens)))
            if not manager.finish(request) and (error := request.error) is not None:
                raise StructuredOutputError(str(error), kind=error.kind)

    def rollback(self, k: int) -> None:
        self.manager.rollback(self.request, k)
        self.terminated = self.manager.status(self.request) is Status.FINISHED

    def is_terminated(self) -> bool:
        return self.terminated

    def fill_vocab_mask(self, vocab_mask: torch.Tensor, idx: int) -> None:
        self.manager.fill(self.request, vocab_mask.numpy(), idx)

    @staticmethod
    def apply_vocab_mask(logits: torch.Tensor, vocab_mask: torch.Tensor) -> None:
        if logits.is_cpu:
            rows = [row.tobytes() for row in vocab_mask.numpy()]
            Masks(rows, {"batch": range(len(rows))}, [], logits.shape[1]).apply(logits, {"batch": 0})
        else:  # The rows are on the device already, and SGLang has a kernel for each kind of device.
            XGrammarGrammarBackend.apply_vocab_mask(logits, vocab_mask)
