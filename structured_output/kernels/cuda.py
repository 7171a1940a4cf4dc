"""The Triton kernel. Only the distinct masks are uploaded, and the host never waits for the device.

A row is split among programs, so none of them can tell that the whole row is dead. The first launch
masks, and flags the rows in which it saw a token left; the second restores the others.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from numpy.typing import NDArray

from structured_output.kernels.bit_patterns import as_integers
from structured_output.kernels.plan import Plan

_BLOCK = 4096


def apply(logits: torch.Tensor, plan: Plan) -> None:
    integers, banned = as_integers(logits)
    count, width = len(plan.targets), logits.shape[1]
    grid = (count, triton.cdiv(width, _BLOCK))
    with torch.cuda.device_of(logits):
        table = _upload(plan.table, logits.device)
        targets = _upload(plan.targets, logits.device)
        alive = torch.zeros(count, dtype=torch.int32, device=logits.device)
        arguments = (integers, table, targets, alive, *integers.stride(), width)
        _ban[grid](*arguments, BANNED=banned, BLOCK=_BLOCK)
        if plan.whole_vocabulary:
            _restore[grid](*arguments, BLOCK=_BLOCK)


def _upload(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    tensor = torch.from_numpy(array)
    if device.type == "cpu":  # Triton's interpreter.
        return tensor
    # Torch does not reuse pinned memory until the copy that reads it is done.
    return tensor.pin_memory().to(device, non_blocking=True)


@triton.jit
def _block(  # type: ignore[no-untyped-def]
    logits, table, targets, row_stride, column_stride, width, BLOCK: tl.constexpr
):
    """This program's logits: their addresses, which of them exist, and which are allowed."""
    row = tl.load(targets + 2 * tl.program_id(0))
    mask = table + tl.load(targets + 2 * tl.program_id(0) + 1) * ((width + 31) // 32)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < width
    words = tl.load(mask + (columns >> 5), mask=inside, other=0)
    allowed = ((words >> (columns & 31)) & 1) == 1
    return logits + row * row_stride + columns.to(tl.int64) * column_stride, inside, inside & allowed


@triton.jit
def _ban(  # type: ignore[no-untyped-def]
    logits, table, targets, alive, row_stride, column_stride, width, BANNED: tl.constexpr, BLOCK: tl.constexpr
):
    addresses, inside, allowed = _block(logits, table, targets, row_stride, column_stride, width, BLOCK)
    values = tl.where(allowed, tl.load(addresses, mask=inside), BANNED)
    tl.store(addresses, values, mask=inside)
    if tl.max((values != BANNED).to(tl.int32), axis=0) > 0:
        tl.store(alive + tl.program_id(0), 1)


@triton.jit
def _restore(  # type: ignore[no-untyped-def]
    logits, table, targets, alive, row_stride, column_stride, width, BLOCK: tl.constexpr
):
    if tl.load(alive + tl.program_id(0)) == 0:
        addresses, _, allowed = _block(logits, table, targets, row_stride, column_stride, width, BLOCK)
        tl.store(addresses, 0, mask=allowed)
