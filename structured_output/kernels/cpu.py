"""The CPU kernel. Importing this file compiles it, or loads it from numba's cache.

It sees floats as integers of the same size, because numba has no half-precision types.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.extending import intrinsic
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from structured_output.kernels.plan import Plan

if TYPE_CHECKING:
    import torch


def apply_to_array(logits: NDArray[Any], plan: Plan) -> None:
    integer = np.dtype(f"i{logits.itemsize}")
    banned = np.array(-np.inf, dtype=logits.dtype).view(integer).item()
    _apply(logits.view(integer), banned, plan)


def apply_to_tensor(logits: torch.Tensor, plan: Plan) -> None:
    from structured_output.kernels.bit_patterns import as_integers

    integers, banned = as_integers(logits)
    _apply(integers.numpy(), banned, plan)


def _apply(logits: NDArray[Any], banned: int, plan: Plan) -> None:
    height, width = logits.shape
    row_stride, remainder = divmod(logits.strides[0], logits.itemsize)
    if logits.flags.c_contiguous:
        _mask_rows(logits.reshape(-1), width, width, banned, *plan)
    elif logits.strides[1] == logits.itemsize and row_stride >= 0 and not remainder:
        # Numba vectorizes only arrays typed as contiguous, so rows are cut from the span that holds them.
        span = as_strided(logits, shape=((height - 1) * row_stride + width,), strides=(logits.itemsize,))
        _mask_rows(span, row_stride, width, banned, *plan)
    else:
        span = logits.flatten()
        _mask_rows(span, width, width, banned, *plan)
        logits[:] = span.reshape(height, width)


def _compiled(function: Callable[..., None]) -> Any:
    signatures = [
        f"void({integer}[::1], intp, intp, {integer}, int32[:, ::1], int64[:, ::1], boolean)"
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
    span: Any, row_stride: int, width: int, banned: Any, table: Any, targets: Any, restore: bool
) -> None:
    whole_words = width >> 5
    for target in range(len(targets)):
        first, mask = targets[target, 0] * row_stride, targets[target, 1]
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
