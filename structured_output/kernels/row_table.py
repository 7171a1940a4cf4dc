"""The masks that a GPU already holds.

Rows are only ever added to a table. When it is full a new one takes its place, and the old one lives on
until the last step that uses it is gone. So no row changes under a step, whatever its stream or thread.
"""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

import torch

from structured_output.kernels.plan import UNTOUCHED, Plan, unconstrained

if TYPE_CHECKING:
    from structured_output.kernels.gpu import Gpu

TABLE_BYTES = 32 << 20


class RowTable:
    def __init__(self, gpu: Gpu, size: int = TABLE_BYTES) -> None:
        self._gpu = gpu
        self._capacity = size // 4
        self._lock = threading.Lock()
        self._table = torch.empty(0, dtype=torch.int32, device="cpu")  # Replaced by the first step.
        self._used = 0
        # Keyed by content, so that rows from another manager or a pickle are found too.
        self._offsets: dict[bytes | None, int] = {None: UNTOUCHED}
        self._written: torch.cuda.Event | None = None  # Follows every upload so far.
        self._stream: torch.cuda.Stream | None = None  # Known to be behind `_written`.

    def locate(self, plan: Plan, stream: torch.cuda.Stream) -> tuple[torch.Tensor, list[int]]:
        """A table with the plan's masks, and the word at which each starts. `stream` may then read it."""
        with self._lock:
            if stream is not self._stream and self._written is not None:
                stream.wait_event(self._written)
                self._gpu.keep_for(stream, self._table)
            self._stream = stream
            try:
                return self._table, self._look_up(plan)
            except KeyError:
                pass
            self._add(plan, stream)
            return self._table, self._look_up(plan)

    def _look_up(self, plan: Plan) -> list[int]:
        return list(map(self._offsets.__getitem__, plan.rows))

    def _add(self, plan: Plan, stream: torch.cuda.Stream) -> None:
        """Nothing is recorded until the upload is queued, so running out of memory leaves no false entry."""
        free = unconstrained(plan.words)
        needed = [row for row in dict.fromkeys(plan.rows) if row is not None and row != free]
        table, used, offsets = self._table, self._used, self._offsets
        new = [row for row in needed if row not in offsets]
        if used + len(new) * plan.words > len(table):
            # A step is never split, so one with more rows than a table holds gets a larger one.
            # Under inference mode torch would make a tensor that later steps outside it cannot write.
            with torch.inference_mode(False):
                table = self._gpu.allocate(max(self._capacity, len(needed) * plan.words))
            used, offsets, new = 0, {None: UNTOUCHED}, needed
        end = used + len(new) * plan.words
        if new:
            self._gpu.upload(new, table[used:end])
            self._written = stream.record_event()
        self._table, self._used, self._offsets = table, end, offsets
        offsets.update(zip(new, range(used, end, plan.words), strict=True))
        offsets[free] = UNTOUCHED
