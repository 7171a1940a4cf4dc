"""How much of what the model wanted a mask took away."""

from __future__ import annotations

import torch
from torch import Tensor

from structured_output.errors import StructuredOutputError
from structured_output.sampling.rows import rows_at_once, shape_of

_SCRATCH_BYTES = 9  # For each logit: a float32 copy, its probability, and a flag.


def banned_probability(logits: Tensor, masked: Tensor) -> Tensor:
    """For each row, the probability under `logits` of the tokens that are -inf in `masked`."""
    _, width = shape_of(logits)
    if shape_of(masked) != logits.shape or masked.device != logits.device:
        raise StructuredOutputError(
            f"the logits before and after the mask must have one shape and device, not "
            f"{tuple(logits.shape)} on {logits.device} and {tuple(masked.shape)} on {masked.device}"
        )
    size = rows_at_once(logits, width * _SCRATCH_BYTES)
    shares = [
        before.softmax(dim=1, dtype=torch.float32).masked_fill_(after > -torch.inf, 0).sum(dim=1)
        for before, after in zip(logits.detach().split(size), masked.split(size), strict=True)
    ]
    return torch.cat(shares).clamp_(max=1)
