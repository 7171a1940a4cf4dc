"""The methods' settings. vLLM imports this in each of its processes, so it must stay light."""

from __future__ import annotations

from typing import Any

from vllm.v1.worker.gpu.spec_decode.eagle.config import Eagle3SpeculatorConfig, EagleSpeculatorConfig
from vllm.v1.worker.gpu.spec_decode.speculator_config import SpeculatorConfig

from structured_output.errors import StructuredOutputError

_DEFAULT_DRAFTS = 8


class Alone(SpeculatorConfig):
    speculator_class = f"{__package__}.speculator.GrammarSpeculator"

    @classmethod
    def configure(cls, spec: Any) -> None:
        super().configure(spec)
        if spec.num_speculative_tokens is None:
            spec.num_speculative_tokens = _DEFAULT_DRAFTS


class BesideEagle(EagleSpeculatorConfig):
    speculator_class = f"{__package__}.eagle.GrammarEagleSpeculator"
    supports_watermarking = False

    @classmethod
    def apply_options(cls, spec: Any) -> None:
        super().apply_options(spec)
        if spec.draft_sample_method != "greedy":
            # The sampler would weigh our tokens by EAGLE's probabilities, which changes the distribution.
            raise StructuredOutputError(f'{spec.custom_method} needs draft_sample_method="greedy"')


class BesideEagle3(BesideEagle, Eagle3SpeculatorConfig):
    base_method = "eagle3"
