"""Drafts for transformers' assisted generation, which takes them from an `assistant_model`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from transformers import GenerationConfig, GenerationMixin, PreTrainedConfig, PreTrainedModel
from transformers.generation import GenerateDecoderOnlyOutput


class Assistant(PreTrainedModel, GenerationMixin):
    """A model with no weights. `propose` takes the tokens so far and a count, and gives one or more."""

    def __init__(
        self, propose: Callable[[torch.Tensor, int], list[int]], width: int, most_drafts: int
    ) -> None:
        super().__init__(PreTrainedConfig(vocab_size=width))
        self._propose = propose
        self._width = width
        self.generation_config = GenerationConfig(
            num_assistant_tokens=most_drafts,
            num_assistant_tokens_schedule="constant",
            assistant_confidence_threshold=0,
        )

    @property
    def device(self) -> torch.device:
        return torch.device("cpu")

    def generate(self, input_ids: torch.Tensor, max_new_tokens: int, **ignored: Any) -> Any:
        """The other arguments say how to sample. A draft here is certain, and its scores say so."""
        drafts = torch.tensor(self._propose(input_ids, max_new_tokens))
        scores = torch.full((len(drafts), self._width), -torch.inf)
        scores[torch.arange(len(drafts)), drafts] = 0
        sequences = torch.cat([input_ids, drafts[None]], dim=1)
        return GenerateDecoderOnlyOutput(sequences=sequences, scores=scores.split(1))
