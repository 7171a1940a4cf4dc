"""What the sampler could choose: top-k and top-p, what a mask banned, and exact records of each position."""

# ruff: noqa: E402
from structured_output.packages import require

require(__name__, "torch")

from structured_output.sampling.banned import banned_probability
from structured_output.sampling.records import (
    Logprobs,
    SamplingMasks,
    TopLogprobs,
    sampling_masks,
    top_logprobs,
)
from structured_output.sampling.top import keep_top

__all__ = [
    "Logprobs",
    "SamplingMasks",
    "TopLogprobs",
    "banned_probability",
    "keep_top",
    "sampling_masks",
    "top_logprobs",
]
