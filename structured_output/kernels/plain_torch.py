"""Masking with ordinary torch operations: for any device, and for logits that carry a gradient."""

from __future__ import annotations

import torch

from structured_output.kernels.plan import Plan
from structured_output.kernels.pure import masked_logits


def apply(logits: torch.Tensor, plan: Plan) -> None:
    table = torch.from_numpy(plan.table).to(logits.device)
    rows, index = torch.from_numpy(plan.targets).to(logits.device).unbind(1)
    constrained = torch.ones_like(rows, dtype=torch.bool)
    vocab_start = None if plan.whole_vocabulary else 0
    logits[rows] = masked_logits(logits[rows], table[index], constrained, vocab_start=vocab_start)
