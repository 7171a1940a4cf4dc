"""Masking with ordinary torch operations: for any device, and for logits that carry a gradient."""

from __future__ import annotations

import numpy as np
import torch

from structured_output.kernels.plan import UNTOUCHED, Plan
from structured_output.kernels.pure import masked_logits


class PlainStep:
    def __init__(self, plan: Plan, device: torch.device) -> None:
        table, index = plan.by_column()
        rows = np.flatnonzero(index != UNTOUCHED)
        self._table, self._rows, self._index = (
            torch.from_numpy(array).to(device) for array in (table, rows, index[rows])
        )
        self._vocab_start = None if plan.vocab_start is None else 0

    def __call__(self, logits: torch.Tensor) -> None:
        if not self._table.numel():
            return
        constrained = torch.ones_like(self._rows, dtype=torch.bool)
        logits[self._rows] = masked_logits(
            logits[self._rows], self._table[self._index], constrained, vocab_start=self._vocab_start
        )
