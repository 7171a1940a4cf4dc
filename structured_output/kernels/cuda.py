"""Masking on a GPU. A step uploads the rows that the device lacks and one index, then launches once.

Work is queued on the caller's current stream. Wherever that differs from the stream that last used a
table or a step, the new stream waits for the old one. The host never waits.
"""

from __future__ import annotations

import struct
import threading

import torch

from structured_output.kernels import triton_kernel
from structured_output.kernels.bit_patterns import as_integers
from structured_output.kernels.gpu import Gpu
from structured_output.kernels.plan import UNTOUCHED, Plan
from structured_output.kernels.row_table import TABLE_BYTES, RowTable


class CudaKernel:
    """The kernel of one device, which all threads and streams share."""

    def __init__(self, gpu: Gpu, table_bytes: int = TABLE_BYTES) -> None:
        self._gpu = gpu
        self._rows = RowTable(gpu, table_bytes)

    def __call__(self, plan: Plan) -> CudaStep:
        return CudaStep(plan, self._gpu, self._rows)


class CudaStep:
    def __init__(self, plan: Plan, gpu: Gpu, rows: RowTable) -> None:
        self._plan = plan
        self._gpu = gpu
        self._lock = threading.Lock()
        self._index: torch.Tensor | None = None  # None if there is nothing to mask.
        height = len(plan.rows)
        with gpu.selected():
            self._stream = gpu.stream()
            self._table, offsets = rows.locate(plan, self._stream)
            if plan.width and any(offset != UNTOUCHED for offset in offsets):
                self._index = gpu.allocate(2 * height)
                tallies = bytes(4 * height)
                gpu.upload([struct.pack(f"{height}i", *offsets), tallies], self._index)

    def __call__(self, logits: torch.Tensor) -> None:
        gpu, plan = self._gpu, self._plan
        # The tallies serve one launch at a time, which the lock and the wait below ensure.
        with self._lock, gpu.selected():
            stream = gpu.stream()
            if self._index is None:
                return
            if stream is not self._stream:
                stream.wait_stream(self._stream)
                gpu.keep_for(stream, self._table)
                gpu.keep_for(stream, self._index)
                self._stream = stream
            integers, banned = as_integers(logits)
            # A slice that begins past the masks is all banned, however far past.
            start = min(plan.vocab_start or 0, 32 * plan.words)
            restore = 1 if plan.vocab_start is None else 0
            gpu.launch(
                triton_kernel.mask_rows,
                triton_kernel.program_count(len(plan.rows), plan.width),
                (integers, self._table, self._index),
                (*integers.stride(), plan.width, plan.words, start, banned, restore),
            )


def try_a_launch(gpu: Gpu) -> None:
    """Raises whatever keeps Triton from building and launching the kernel on this device."""
    with gpu.selected():
        step = CudaStep(Plan([b"\1\0\0\0"], words=1, width=32, vocab_start=None), gpu, RowTable(gpu, 4))
        step(gpu.allocate(32).view(torch.float32)[None])
