"""Masking as a pure function of fixed shapes, for `jax.jit`, `torch.compile` and CUDA graphs."""

from __future__ import annotations

import math
from typing import Any, TypeVar

import numpy as np

from structured_output.errors import StructuredOutputError
from structured_output.kernels.plan import word_count

Array = TypeVar("Array")


def masked_logits(logits: Array, bitmask: Any, constrained: Any, *, vocab_start: int | None = None) -> Array:
    """What `Masks.apply` would make of the logits, as a new JAX, torch or numpy array.

    `bitmask` and `constrained` come from `Masks.aligned`; for torch, as tensors on the logits' device.
    `vocab_start` must be a static argument.
    """
    values: Any = logits
    _check(values.shape, bitmask.shape, constrained.shape, vocab_start)
    xp, placement = _array_library(values)
    height, width = values.shape
    start = vocab_start or 0

    bits = (bitmask[:, :, None] >> xp.arange(32, dtype=xp.int32, **placement)) & 1
    allowed = bits.reshape(height, 32 * bitmask.shape[1])[:, start : start + width] == 1
    if allowed.shape[1] < width:
        padding = xp.zeros((height, width - allowed.shape[1]), dtype=allowed.dtype, **placement)
        allowed = xp.concatenate([allowed, padding], axis=1)

    masked = xp.where(allowed, values, xp.full_like(values, -math.inf))
    if vocab_start is None:
        dead = (masked == -math.inf).all(axis=1)
        masked = xp.where(dead[:, None] & allowed, xp.zeros_like(values), masked)
    result: Array = xp.where(constrained[:, None], masked, values)
    return result


def _array_library(array: Any) -> tuple[Any, dict[str, Any]]:
    """The array's module, and the keywords that put a new array beside it."""
    if isinstance(array, np.ndarray):
        return np, {}
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__(), {}
    import torch

    return torch, {"device": array.device}


def _check(
    logits: tuple[int, ...], bitmask: tuple[int, ...], constrained: tuple[int, ...], vocab_start: int | None
) -> None:
    if len(logits) != 2 or len(bitmask) != 2 or bitmask[0] != logits[0] or constrained != logits[:1]:
        raise StructuredOutputError(
            "logits, bitmask and constrained must be shaped (rows, vocabulary), (rows, words) and (rows,), "
            f"not {tuple(logits)}, {tuple(bitmask)} and {tuple(constrained)}"
        )
    if vocab_start is None and word_count(logits[1]) < bitmask[1]:
        raise StructuredOutputError(
            f"the logits have {logits[1]} columns but the bitmask has {bitmask[1]} words of 32; "
            "pass vocab_start for a slice"
        )
    if vocab_start is not None and vocab_start < 0:
        raise StructuredOutputError(f"vocab_start must not be negative, but is {vocab_start}")
