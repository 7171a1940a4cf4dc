"""The rows of logits in which a mask banned most of the probability."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

_MOST = 0.5


class Ban(NamedTuple):
    token: int
    """The most likely of the banned tokens."""
    probability: float
    """That of all of them."""


def bans_in(logits: Tensor, masked: Tensor) -> list[Ban | None]:
    """One for each row, given the logits before and after the masks."""
    from structured_output.sampling import banned_probability  # It loads torch.

    return [
        Ban(int(logits[row].masked_fill(masked[row].isfinite(), -float("inf")).argmax()), probability)
        if probability > _MOST
        else None
        for row, probability in enumerate(banned_probability(logits, masked).tolist())
    ]


def ban_in(logits: NDArray[np.float32], masked: NDArray[np.float32]) -> Ban | None:
    """The same for one row, without torch."""
    weights = np.exp(logits - logits.max())
    banned = weights * (masked == -np.inf)
    probability = float(banned.sum() / weights.sum())
    return Ban(int(banned.argmax()), probability) if probability > _MOST else None
