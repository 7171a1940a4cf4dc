"""The speculator for a model with no draft model."""

from __future__ import annotations

from typing import Any

import torch
from vllm.v1.worker.gpu.spec_decode.speculator import BaseSpeculator

from structured_output.integrations.vllm.drafts.shadows import Shadows

# vLLM runs every draft slot through the model, so even an unlikely guess costs nothing more.
_LEAST_CHANCE = 0.0


class FollowsRequests(BaseSpeculator):
    """Tells `shadows` which requests the worker has."""

    shadows: Shadows

    def add_request(self, req_index: int, new_req_data: Any) -> None:
        super().add_request(req_index, new_req_data)
        self.shadows.add(new_req_data)

    def on_requests_finished(self, finished_req_ids: set[str]) -> None:
        super().on_requests_finished(finished_req_ids)
        self.shadows.remove(finished_req_ids)

    def reset_state(self) -> None:
        super().reset_state()
        self.shadows.clear()

    def shutdown(self) -> None:
        self.shadows.close()
        super().shutdown()


class GrammarSpeculator(FollowsRequests):
    def __init__(self, vllm_config: Any, device: torch.device, req_states: Any) -> None:
        self.shadows = Shadows(vllm_config, device, req_states)

    def init_cudagraph_manager(self, cudagraph_mode: Any) -> None:
        """It has no model to capture."""

    def capture(self) -> None:
        """It has no model to capture."""

    def propose(
        self,
        input_batch: Any,
        attn_metadata: Any,
        slot_mappings: Any,
        last_hidden_states: Any,
        aux_hidden_states: Any,
        num_sampled: torch.Tensor,
        *others: Any,
        dummy_run: bool = False,
        **options: Any,
    ) -> torch.Tensor:
        shadows = self.shadows
        if dummy_run:
            return shadows.no_drafts(input_batch).clamp(min=0)
        drafts = shadows.propose(input_batch, num_sampled, _LEAST_CHANCE)
        # The model reads every slot, so an empty one needs a real token. The masks refuse an early stop.
        return drafts.masked_fill(drafts < 0, shadows.stop_token)
