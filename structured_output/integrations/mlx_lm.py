"""A logits processor for mlx-lm.

mlx-lm calls it with one sequence at a time. It interleaves those of a batch, steps back over rejected drafts,
and never says that a new one has begun. So a sequence's state is found by its tokens: one that is a known
sequence and one more token goes on from there, and any other is a prompt.
"""

from __future__ import annotations

from hashlib import blake2b
from typing import Any

import mlx.core as mx
import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from structured_output.constraints.constraint import Constraint
from structured_output.errors import StructuredOutputError
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request

__all__ = ["StructuredOutputLogitsProcessor"]

_KEPT_SEQUENCES = 1 << 16
_KEPT_REQUESTS = 128  # A sequence whose request is gone is replayed from its prompt.


class StructuredOutputLogitsProcessor:
    """Pass it to mlx-lm in `logits_processors`. `request_options` go to each sequence's `Request`."""

    def __init__(
        self, manager: StructuredOutputManager, constraint: Constraint, **request_options: Any
    ) -> None:
        if not isinstance(constraint, Constraint):
            raise StructuredOutputError(f"expected a Constraint, not a {type(constraint).__name__}")
        # mlx-lm's wrapper of a tokenizer holds every token at which it stops.
        stops = getattr(manager.tokenizer, "eos_token_ids", None)
        if isinstance(stops, set):
            request_options["stop_token_ids"] = {*stops, *request_options.get("stop_token_ids", ())}
        self._manager, self._constraint, self._request_options = manager, constraint, request_options
        self._start([])  # A bad constraint raises here, not in the middle of a generation.
        self.reset()

    def reset(self) -> None:
        """Makes the next sequence a prompt, even if it looks like an earlier one going on."""
        self._prompt_lengths: LRUCache[bytes, int] = LRUCache(_KEPT_SEQUENCES)
        self._requests: LRUCache[bytes, Request] = LRUCache(_KEPT_REQUESTS)

    def __call__(self, tokens: mx.array, logits: mx.array) -> mx.array:
        request = self._request_at(np.array(tokens).astype(np.int32))
        row = np.zeros((1, logits.shape[-1]), dtype=np.float32)
        self._manager.masks([request]).apply(row, {request.request_id: 0})
        bias = mx.array(row).astype(logits.dtype)
        masked = logits + bias
        # If another processor has banned all that the constraint allows, the constraint wins.
        return mx.where(masked.max() > -mx.inf, masked, bias)

    def _request_at(self, tokens: NDArray[np.int32]) -> Request:
        request = self._continued(tokens) or self._start(tokens.tolist())
        self._prompt_lengths[_key(tokens)] = len(request.prompt_token_ids)
        self._requests[_key(tokens)] = request
        return request

    def _continued(self, tokens: NDArray[np.int32]) -> Request | None:
        parent = _key(tokens[:-1])
        if (length := self._prompt_lengths.get(parent)) is None:
            return None
        request = self._requests.pop(parent, None)
        if request is None:
            request = self._start(tokens[:length].tolist())
            request.append_output_token_ids(tokens[length:-1])
            self._manager.advance(request)
        last = tokens[-1:].tolist()
        if request.error is None and not self._manager.validate_tokens(request, last):
            return None  # It cannot have been sampled, so this is a longer prompt.
        request.append_output_token_ids(last)
        self._manager.advance(request)
        return request

    def _start(self, prompt: list[int]) -> Request:
        request = Request("mlx", prompt, self._constraint, **self._request_options)
        self._manager.grammar_init(request)
        self._manager.wait(request)
        if request.error is not None:
            raise request.error
        return request


def _key(tokens: NDArray[np.int32]) -> bytes:
    return blake2b(tokens.tobytes(), digest_size=16).digest()
