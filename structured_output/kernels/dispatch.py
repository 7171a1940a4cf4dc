"""Chooses the kernel for some logits. Each is imported on first use, with its framework."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from structured_output.errors import StructuredOutputError
from structured_output.kernels.plan import Plan, word_count

if TYPE_CHECKING:
    import torch

Kernel = Callable[[Any, Plan], None]

_FLOATS = ("float16", "bfloat16", "float32", "float64")


def kernel_for(logits: Any) -> Kernel:
    """Raises unless the logits can be masked in place."""
    if isinstance(logits, np.ndarray):
        _check(logits.shape, logits.strides, logits.dtype.name)
        if not logits.flags.writeable:
            raise StructuredOutputError("the logits are read-only")
        from structured_output.kernels import cpu

        return cpu.apply_to_array

    # Whoever holds a tensor has imported torch; nobody else should pay for that.
    if "torch" not in sys.modules or not isinstance(logits, sys.modules["torch"].Tensor):
        raise StructuredOutputError(
            f"logits must be a torch tensor or a numpy array, not {type(logits).__name__}; "
            "for JAX, use Masks.aligned and kernels.masked_logits"
        )
    _check(logits.shape, logits.stride(), str(logits.dtype).removeprefix("torch."))
    # The compiled kernels write behind autograd's back.
    if logits.is_cpu and not logits.requires_grad:
        from structured_output.kernels import cpu

        return cpu.apply_to_tensor
    if logits.is_cuda and not logits.requires_grad and _has_triton():
        from structured_output.kernels import cuda

        return cuda.apply
    from structured_output.kernels import plain_torch

    return plain_torch.apply


def warm_up(like: torch.Tensor | None = None) -> None:
    """Compile now what the first step would have to. Cheap when it is already done.

    Prepares the CPU kernel for every dtype. Given logits `like` the real ones, which it leaves
    unchanged, it prepares the kernel for their device, dtype and width instead.
    """
    scratch: Any = np.zeros((1, 32), dtype=np.float32)
    if like is not None:
        kernel_for(like)
        scratch = like.new_empty_strided((1, like.shape[1]), like.stride()).zero_()
    table = np.ones((1, word_count(scratch.shape[1])), dtype=np.int32)
    kernel_for(scratch)(scratch, Plan(table, np.zeros((1, 2), dtype=np.int64), whole_vocabulary=True))


def _check(shape: tuple[int, ...], strides: tuple[int, ...], dtype: str) -> None:
    if len(shape) != 2:
        raise StructuredOutputError(f"logits must be shaped (rows, vocabulary), not {tuple(shape)}")
    if dtype not in _FLOATS:
        raise StructuredOutputError(f"logits must be one of {', '.join(_FLOATS)}, not {dtype}")
    if 0 not in shape and any(size > 1 and stride == 0 for size, stride in zip(shape, strides, strict=True)):
        raise StructuredOutputError("the logits are a broadcast view whose entries share memory; copy them")


@cache
def _has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None
