"""A transformers model as a beam search's engine."""

from __future__ import annotations

import asyncio
import inspect
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from structured_output.errors import StructuredOutputError


class TransformersEngine:
    """One forward pass a step. When each prefix extends one of the last step, it reuses that KV cache."""

    def __init__(self, model: Any) -> None:
        self._model = model
        parameters = inspect.signature(model.forward).parameters
        self._cache_name = (
            "cache" if "cache" in parameters else "past_key_values"
        )  # Renamed in transformers 5.
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}
        self._cache: Any = None
        self._cached_rows: dict[tuple[int, ...], int] = {}
        self._lock = Lock()

    async def __call__(self, prefixes: list[list[int]]) -> NDArray[np.float32]:
        if len({len(prefix) for prefix in prefixes}) != 1 or not prefixes[0]:
            raise StructuredOutputError("the prefixes must have one length, of at least one token")
        return await asyncio.to_thread(self._forward, prefixes)

    def _forward(self, prefixes: list[list[int]]) -> NDArray[np.float32]:
        import torch

        device = self._model.device
        with self._lock, torch.no_grad():
            parents = [self._cached_rows.get(tuple(prefix[:-1])) for prefix in prefixes]
            # Taken out first, so that a pass that raises leaves no half-written cache behind.
            cache, self._cache, self._cached_rows = self._cache, None, {}
            if cache is None or None in parents:
                cache, new_tokens = None, prefixes
            else:
                cache.reorder_cache(torch.tensor(parents, device=device))
                new_tokens = [prefix[-1:] for prefix in prefixes]
            output = self._model(
                input_ids=torch.tensor(new_tokens, device=device),
                attention_mask=torch.ones(len(prefixes), len(prefixes[0]), dtype=torch.long, device=device),
                use_cache=True,
                **{self._cache_name: cache},
                **self._options,
            )
            self._cache = getattr(output, self._cache_name, None)
            self._cached_rows = {tuple(prefix): row for row, prefix in enumerate(prefixes)}
            logprobs: NDArray[np.float32] = output.logits[:, -1].float().log_softmax(-1).cpu().numpy()
            return logprobs
