"""What the sampler could choose: top-k and top-p, and exact records of each sampled position."""

from structured_output.sampling.records import (
    Logprobs,
    SamplingMasks,
    TopLogprobs,
    sampling_masks,
    top_logprobs,
)
from structured_output.sampling.top import keep_top

__all__ = ["Logprobs", "SamplingMasks", "TopLogprobs", "keep_top", "sampling_masks", "top_logprobs"]
