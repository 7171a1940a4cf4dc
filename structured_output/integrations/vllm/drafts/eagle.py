"""EAGLE, with our drafts in the place of its own where ours are nearly sure."""

from __future__ import annotations

from typing import Any

import torch
from vllm.v1.worker.gpu.spec_decode.eagle.speculator import EagleSpeculator

from structured_output.integrations.vllm.drafts.shadows import Shadows
from structured_output.integrations.vllm.drafts.speculator import FollowsRequests

_LEAST_CHANCE = 0.8


class GrammarEagleSpeculator(FollowsRequests, EagleSpeculator):
    def __init__(self, vllm_config: Any, device: torch.device, req_states: Any) -> None:
        super().__init__(vllm_config, device)
        self.shadows = Shadows(vllm_config, device, req_states)

    def propose(
        self,
        input_batch: Any,
        attn_metadata: Any,
        slot_mappings: Any,
        last_hidden_states: Any,
        aux_hidden_states: Any,
        num_sampled: torch.Tensor,
        *others: Any,
        **options: Any,
    ) -> torch.Tensor:
        inputs = input_batch, attn_metadata, slot_mappings, last_hidden_states, aux_hidden_states, num_sampled
        theirs: torch.Tensor = super().propose(*inputs, *others, **options)
        if options.get("dummy_run"):
            return theirs
        ours = self.shadows.propose(input_batch, num_sampled, _LEAST_CHANCE)[:, : theirs.shape[1]]
        return torch.where(ours < 0, theirs, ours)
