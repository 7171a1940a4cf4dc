"""Work on the rows of a batch of logits, in less extra memory than the logits take."""

from __future__ import annotations

import torch
from torch import Tensor

from structured_output.errors import StructuredOutputError

# Small batches are not split further, where the calls would cost more than the memory is worth.
_LEAST_CPU_BYTES = 1 << 20
_LEAST_DEVICE_BYTES = 32 << 20
_GROUP = 128  # So many flags can be summed in a byte.


def shape_of(logits: Tensor) -> tuple[int, int]:
    if not isinstance(logits, Tensor) or not logits.is_floating_point():
        raise StructuredOutputError("logits must be a torch tensor of floats")
    if logits.ndim != 2 or not logits.shape[1]:
        raise StructuredOutputError(f"logits must be shaped (rows, vocabulary), not {tuple(logits.shape)}")
    return logits.shape[0], logits.shape[1]


def rows_at_once(logits: Tensor, bytes_per_row: int) -> int:
    """How many rows to take at a time, if each needs so much scratch memory. Leaves room for results."""
    least = _LEAST_CPU_BYTES if logits.is_cpu else _LEAST_DEVICE_BYTES
    return max(1, max(logits.nbytes, least) * 3 // 4 // bytes_per_row)


def count_true(flags: Tensor) -> Tensor:
    """For each row. A plain sum would first copy the flags into 8 bytes each."""
    groups = flags.shape[1] // _GROUP
    octets = flags.view(torch.uint8)
    grouped = octets[:, : _GROUP * groups].unflatten(1, (_GROUP, groups)).sum(dim=1, dtype=torch.uint8)
    counts: Tensor = grouped.sum(dim=1) + octets[:, _GROUP * groups :].sum(dim=1)
    return counts
