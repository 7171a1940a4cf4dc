"""The CPU kernel, which is in the core. It sees floats as integers of the same size."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from structured_output._core import mask_logits
from structured_output.kernels.plan import Plan

if TYPE_CHECKING:
    import torch


class CpuStep:
    def __init__(self, plan: Plan) -> None:
        self._rows = plan.from_first_column()
        self._restores = plan.vocab_start is None

    def __call__(self, logits: torch.Tensor | NDArray[Any]) -> None:
        if isinstance(logits, np.ndarray):
            integers, banned = _numpy_bit_pattern(logits.dtype)
            array = np.asarray(logits).view(integers)
        else:
            integer, banned = _torch_bit_pattern(logits.dtype)
            array = logits.view(integer).numpy()
        mask_logits(array, self._rows, banned, self._restores)


@cache
def _numpy_bit_pattern(dtype: np.dtype[Any]) -> tuple[np.dtype[Any], int]:
    """The integer type of the same size, and the value that -inf has in it."""
    integers = np.array(-np.inf, dtype=dtype).view(f"i{dtype.itemsize}")
    return integers.dtype, int(integers)


@cache
def _torch_bit_pattern(dtype: torch.dtype) -> tuple[torch.dtype, int]:
    import torch

    from structured_output.kernels.bit_patterns import as_integers

    integers, _ = as_integers(torch.full((1,), -torch.inf, dtype=dtype, device="cpu"))
    return integers.dtype, int(integers[0])
