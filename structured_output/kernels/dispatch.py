"""Checks logits, and chooses their kernel. Each kernel is imported on first use, with its framework."""

from __future__ import annotations

import importlib.util
import sys
import warnings
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from structured_output.errors import StructuredOutputError
from structured_output.kernels.plan import Plan, word_count

if TYPE_CHECKING:
    import torch

# A kernel does all that it can from the plan alone, and returns the function that masks the logits.
Kernel = Callable[[Plan], Callable[[Any], None]]

_FLOATS = ("float16", "bfloat16", "float32", "float64")


class LogitsLayout(NamedTuple):
    """All that must be known of the logits before they exist."""

    device: torch.device | None  # None for numpy.
    dtype: Any
    shape: tuple[int, ...]

    def __str__(self) -> str:
        place = "in numpy" if self.device is None else f"on {self.device}"
        return f"{tuple(self.shape)} {_name(self.dtype)} {place}"


def layout_of(logits: Any) -> LogitsLayout:
    """Raises for anything but a matrix of floats."""
    if isinstance(logits, np.ndarray):
        device = None
    # Whoever holds a tensor has imported torch; nobody else should pay for that.
    elif "torch" in sys.modules and isinstance(logits, sys.modules["torch"].Tensor):
        device = logits.device
    else:
        raise StructuredOutputError(
            f"logits must be a torch tensor or a numpy array, not {type(logits).__name__}; "
            "for JAX, use Masks.aligned and kernels.masked_logits"
        )
    shape, dtype = logits.shape, logits.dtype
    if len(shape) != 2:
        raise StructuredOutputError(f"logits must be shaped (rows, vocabulary), not {tuple(shape)}")
    if _name(dtype) not in _FLOATS:
        raise StructuredOutputError(f"logits must be one of {', '.join(_FLOATS)}, not {_name(dtype)}")
    return LogitsLayout(device, dtype, shape)


def check_writable(logits: Any) -> None:
    if isinstance(logits, np.ndarray):
        if not logits.flags.writeable:
            raise StructuredOutputError("the logits are read-only")
        strides = logits.strides
    else:
        strides = logits.stride()
    if 0 not in strides or 0 in logits.shape:
        return
    if any(size > 1 and stride == 0 for size, stride in zip(logits.shape, strides, strict=True)):
        raise StructuredOutputError("the logits are a broadcast view whose entries share memory; copy them")


@cache
def kernel_for(device: torch.device | None) -> Kernel:
    if device is None or device.type == "cpu":
        from structured_output.kernels.cpu import CpuStep

        return CpuStep
    if device.type == "cuda" and importlib.util.find_spec("triton") is not None:
        return _triton_kernel(device) or plain_kernel(device)
    return plain_kernel(device)


def _triton_kernel(device: torch.device) -> Kernel | None:
    """None where Triton is installed but does not work, as with no C compiler or on an old card."""
    import torch

    try:
        from structured_output.kernels import cuda, gpu

        cuda.try_a_launch(card := gpu.Gpu(device))
    except (StructuredOutputError, torch.OutOfMemoryError):
        raise  # These say nothing about Triton, and the next call tries again.
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error)[:300]}"
        problem = f"Triton cannot run on {device}, so masks are applied with slower torch operations. {cause}"
        warnings.warn(problem, RuntimeWarning, stacklevel=1)
        return None
    return cuda.CudaKernel(card)


def plain_kernel(device: torch.device) -> Kernel:
    """Serves any torch device, and is the only kernel that autograd can follow."""
    from structured_output.kernels.plain_torch import PlainStep

    return lambda plan: PlainStep(plan, device)


def warm_up(like: torch.Tensor | None = None) -> None:
    """Compile now what the first step on a GPU would have to. Cheap when it is already done.

    It prepares the kernel for the device, dtype and width of `like`, which it leaves unchanged. The CPU's
    kernel is in the core, and needs nothing.
    """
    if like is None:
        return
    layout_of(like)
    strides = like.stride() if all(like.stride()) else (like.shape[1], 1)
    scratch = like.new_empty_strided((1, like.shape[1]), strides).zero_()
    device, _, (_, width) = layout_of(scratch)
    words = word_count(width)
    kernel_for(device)(Plan([b"\1" * (4 * words)], words, width, vocab_start=None))(scratch)


@cache
def _name(dtype: Any) -> str:
    return dtype.name if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")
