"""A logits processor for mlx-lm.

mlx-lm calls it with one sequence at a time. It interleaves those of a batch, and steps back over rejected
drafts. So a state is found by its sequence and its tokens: known tokens and one more go on from there, and
any others are a prompt.
"""

from __future__ import annotations

from contextlib import suppress
from hashlib import blake2b
from typing import Any

import mlx.core as mx
import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from structured_output.constraint import Constraint
from structured_output.errors import StructuredOutputError
from structured_output.integrations.callers import mark_of, outermost_frame
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request

__all__ = ["StructuredOutputLogitsProcessor"]

_KEPT_SEQUENCES = 1 << 16
_KEPT_REQUESTS = 128  # A sequence whose request is gone is replayed from its prompt.
_GENERATORS = ("generate_step", "speculative_generate_step")

_Key = tuple[object, bytes]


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
        self._prompt_lengths: LRUCache[_Key, int] = LRUCache(_KEPT_SEQUENCES)
        self._requests: LRUCache[_Key, Request] = LRUCache(_KEPT_REQUESTS)

    def __call__(self, tokens: mx.array, logits: mx.array) -> mx.array:
        request = self._request_at(np.array(tokens).astype(np.int32))
        row = np.zeros((1, logits.shape[-1]), dtype=np.float32)
        self._manager.masks([request]).apply(row, {request.request_id: 0})
        bias = mx.array(row).astype(logits.dtype)
        masked = logits + bias
        # If another processor has banned all that the constraint allows, the constraint wins.
        return mx.where(masked.max() > -mx.inf, masked, bias)

    def _request_at(self, tokens: NDArray[np.int32]) -> Request:
        sequence = _running_sequence()
        request = self._continued(sequence, tokens) or self._start(tokens.tolist())
        key = _key(sequence, tokens)
        self._prompt_lengths[key] = len(request.prompt_token_ids)
        self._requests[key] = request
        return request

    def _continued(self, sequence: object, tokens: NDArray[np.int32]) -> Request | None:
        parent = _key(sequence, tokens[:-1])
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


def _running_sequence() -> object:
    """Stands for the sequence that mlx-lm asks about. For any other caller it is None."""
    if frame := outermost_frame("mlx_lm.generate", _GENERATORS):
        return mark_of(frame)
    if frame := outermost_frame("mlx_lm.generate", ["_step"]):
        with suppress(AttributeError, KeyError):  # A batch keeps a buffer of tokens for each sequence.
            return frame.f_locals["self"]._token_context[frame.f_locals["e"]]
    return None


def _key(sequence: object, tokens: NDArray[np.int32]) -> _Key:
    return sequence, blake2b(tokens.tobytes(), digest_size=16).digest()
