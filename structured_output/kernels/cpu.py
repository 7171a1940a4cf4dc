"""The CPU kernel. Importing this file compiles it, or loads it from numba's cache.

It sees floats as integers of the same size, because numba has no half-precision types.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.extending import intrinsic
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from structured_output.kernels.plan import UNTOUCHED, Plan

if TYPE_CHECKING:
    import torch


class CpuStep:
    def __init__(self, plan: Plan) -> None:
        self._work = (*plan.by_column(), plan.vocab_start is None)

    def __call__(self, logits: torch.Tensor | NDArray[Any]) -> None:
        array, banned = _as_integers(logits)
        height, width = array.shape
        if array.flags.c_contiguous:
            _mask_rows(array.ravel(), width, width, banned, *self._work)
            return
        row_stride, remainder = divmod(array.strides[0], array.itemsize)
        if array.strides[1] == array.itemsize and row_stride >= 0 and not remainder:
            # Numba vectorizes only arrays typed as contiguous, so rows are cut from the span that holds them.
            span = as_strided(array, shape=((height - 1) * row_stride + width,), strides=(array.itemsize,))
            _mask_rows(span, row_stride, width, banned, *self._work)
        elif len(self._work[0]):
            span = array.flatten()
            _mask_rows(span, width, width, banned, *self._work)
            array[:] = span.reshape(height, width)


def _as_integers(logits: Any) -> tuple[NDArray[Any], Any]:
    """A numpy view of the same memory, and the value that -inf has in it."""
    if isinstance(logits, np.ndarray):
        banned = _minus_infinity(logits.dtype)
        return np.asarray(logits).view(banned.dtype), banned
    integer, banned = _torch_bit_pattern(logits.dtype)
    return logits.view(integer).numpy(), banned


@cache
def _minus_infinity(dtype: np.dtype[Any]) -> Any:
    """As a scalar of the integer type: with an exact match of types, numba finds the kernel sooner."""
    return np.array(-np.inf, dtype=dtype).view(f"i{dtype.itemsize}")[()]


@cache
def _torch_bit_pattern(dtype: torch.dtype) -> tuple[torch.dtype, Any]:
    import torch

    from structured_output.kernels.bit_patterns import as_integers

    integers, _ = as_integers(torch.full((1,), -torch.inf, dtype=dtype, device="cpu"))
    return integers.dtype, integers.numpy()[0]


def _compiled(function: Callable[..., None]) -> Any:
    signatures = [
        f"void({integer}[::1], intp, intp, {integer}, int32[:, ::1], int64[::1], boolean)"
        for integer in ("int16", "int32", "int64")
    ]
    try:
        return numba.njit(signatures, nogil=True, cache=True)(function)
    except (RuntimeError, OSError):  # No directory can hold the cache.
        return numba.njit(signatures, nogil=True)(function)


@intrinsic
def _blend(typing_context: Any, array: Any, first: Any, word: Any, banned: Any) -> Any:
    """Mask `array[first : first + 32]` as one vector. Numba compiles a loop to scalar code."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, offset, bits, filler = arguments
        lanes = ir.VectorType(filler.type, 32)
        data = context.make_array(array)(context, builder, values).data
        address = builder.bitcast(builder.gep(data, [offset]), lanes.as_pointer())
        in_first_lane = builder.insert_element(lanes(None), filler, bits.type(0))
        in_all_lanes = builder.shuffle_vector(in_first_lane, lanes(None), ir.VectorType(bits.type, 32)(None))
        allowed = builder.bitcast(bits, ir.VectorType(ir.IntType(1), 32))
        blended = builder.select(allowed, builder.load(address, align=1), in_all_lanes)
        # Costs no instruction, and keeps LLVM from using a masked store, which is slow on AMD.
        builder.fence("release", "singlethread")
        builder.store(blended, address, align=1)

    return numba.void(array, numba.intp, numba.int32, array.dtype), generate


@_compiled
def _mask_rows(
    span: Any, row_stride: int, width: int, banned: Any, table: Any, index: Any, restore: bool
) -> None:
    whole_words = width >> 5
    for row in range(len(index)):
        first, mask = row * row_stride, index[row]
        if mask == UNTOUCHED:
            continue
        for word in range(whole_words):
            bits = table[mask, word]
            if bits == 0:  # With a constant word, the load compiles away.
                _blend(span, first + 32 * word, 0, banned)
            elif bits != -1:
                _blend(span, first + 32 * word, bits, banned)
        for column in range(32 * whole_words, width):
            if not (table[mask, whole_words] >> (column & 31)) & 1:
                span[first + column] = banned

        column = 0
        while restore and column < width:
            if table[mask, column >> 5] == 0:
                column += 32
            elif span[first + column] == banned:
                column += 1
            else:
                break
        if column >= width:  # The search for a token that is left found none.
            for column in range(width):
                if (table[mask, column >> 5] >> (column & 31)) & 1:
                    span[first + column] = 0
