"""One forward pass for a whole batch, with a KV cache.

The requests' tokens are packed into one sequence, as in a serving engine, and the attention mask keeps
them apart. So there is no padding, and requests join and leave between any two passes.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from transformers import DynamicCache

from structured_output.errors import StructuredOutputError


class Chunk(NamedTuple):
    """One request's share of a pass."""

    request_id: str
    start: int  # The position of the first token. What the cache holds from there on is dropped.
    tokens: list[int]
    logits_after: list[int]  # The indices in `tokens` that get a row of logits.
    follows: str | None = None  # Another request of the pass, whose tokens this one sees before its own.


def context_length(model: Any) -> int:
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or sys.maxsize


class Runner:
    def __init__(self, model: Any) -> None:
        config = model.config.get_text_config()
        self._layer_types = set(getattr(config, "layer_types", None) or ())
        self._window: int | None = getattr(config, "sliding_window", None)
        if not model.is_backend_compatible() or self._layer_types - {"full_attention", "sliding_attention"}:
            raise StructuredOutputError(
                "the decode loop needs full or sliding attention through transformers' attention "
                f"interface in every layer, which {type(model).__name__} does not have"
            )
        if model.config._attn_implementation not in ("sdpa", "eager"):
            raise StructuredOutputError('the decode loop needs attn_implementation "sdpa" or "eager"')
        self._vocab_size: int = config.vocab_size
        self._context_length = context_length(model)
        self._model = model
        self._cache = DynamicCache()
        renamed = "cache" in inspect.signature(model.forward).parameters  # Newer transformers.
        self._cache_argument = "cache" if renamed else "past_key_values"
        self._slots: list[tuple[str, int]] = []  # The request and position of each entry in the cache.

    def room_after(self, prompt: Sequence[int]) -> int:
        """How many tokens fit after the prompt. Raises for a prompt that would break the batch's pass."""
        if not 0 < len(prompt) < self._context_length:
            raise StructuredOutputError(
                f"the prompt has {len(prompt)} tokens; this model needs 1 to {self._context_length - 1}"
            )
        if min(prompt) < 0 or max(prompt) >= self._vocab_size:
            raise StructuredOutputError(f"the prompt has a token id outside 0 to {self._vocab_size - 1}")
        return self._context_length - len(prompt)

    @torch.no_grad()
    def forward(self, chunks: Sequence[Chunk]) -> torch.Tensor:
        """The logits, chunk after chunk. Requests without a chunk are dropped from the cache."""
        self._evict({chunk.request_id: chunk.start for chunk in chunks})
        tokens: list[int] = []
        wanted: list[int] = []
        for chunk in chunks:
            wanted += [len(tokens) + index for index in chunk.logits_after]
            tokens += chunk.tokens
            self._slots += [(chunk.request_id, chunk.start + index) for index in range(len(chunk.tokens))]
        numbers = {chunk.request_id: number for number, chunk in enumerate(chunks)}
        owners = self._tensor([numbers[request_id] for request_id, _ in self._slots])
        positions = self._tensor([position for _, position in self._slots])
        shared = self._tensor([numbers[chunk.follows or chunk.request_id] for chunk in chunks])
        output = self._model(
            input_ids=self._tensor(tokens)[None],
            position_ids=positions[None, -len(tokens) :],
            attention_mask=self._attention_mask(owners, shared, positions, len(tokens)),
            use_cache=True,
            logits_to_keep=self._tensor(wanted),
            **{self._cache_argument: self._cache},
        )
        logits: torch.Tensor = output.logits[0].float()
        return logits

    def _evict(self, lengths: dict[str, int]) -> None:
        """One rule removes both rejected drafts and finished requests."""
        kept = [
            slot for slot, (owner, position) in enumerate(self._slots) if position < lengths.get(owner, 0)
        ]
        if len(kept) < len(self._slots):
            self._slots = [self._slots[slot] for slot in kept]
            index = self._tensor(kept)
            for layer in self._cache.layers:
                layer.keys = layer.keys.index_select(-2, index)
                layer.values = layer.values.index_select(-2, index)

    def _attention_mask(
        self, owners: torch.Tensor, shared: torch.Tensor, positions: torch.Tensor, new: int
    ) -> Any:
        distance = positions[-new:, None] - positions
        readers = owners[-new:, None]
        hidden = ((readers != owners) & (shared[readers] != owners)) | (distance < 0)

        def additive(banned: torch.Tensor) -> torch.Tensor:
            return (banned.to(self._model.dtype) * torch.finfo(self._model.dtype).min)[None, None]

        if not self._window or self._layer_types == {"full_attention"}:
            return additive(hidden)
        sliding = additive(hidden | (distance >= self._window))
        if len(self._layer_types) == 2:
            return {"full_attention": additive(hidden), "sliding_attention": sliding}
        return sliding

    def _tensor(self, values: list[int]) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.long, device=self._model.device)
