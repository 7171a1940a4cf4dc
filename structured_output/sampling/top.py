"""Top-k and top-p. Together they come down to one threshold for each row: the least logit that is kept."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from structured_output.errors import StructuredOutputError
from structured_output.sampling.rows import count_true, rows_at_once, shape_of

_SORT_BYTES = 48  # For each logit that is put in order: its value and index, and the sort's own buffers.


def keep_top(
    logits: Tensor, top_k: int | Sequence[int] | Tensor = 0, top_p: float | Sequence[float] | Tensor = 1.0
) -> None:
    """Ban, in place, the tokens outside the top k, then those outside the top p of what is left.

    Each limit is one number or one for each row; 0 and 1.0 switch them off. Tokens that tie with the
    last one kept are kept too. Call it after `Masks.apply`.
    """
    height, width = shape_of(logits)
    k, p = torch.as_tensor(top_k), torch.as_tensor(top_p, dtype=torch.float32)
    if k.is_floating_point() or k.shape not in ((), (height,)) or (k.is_cpu and (k < 0).any()):
        raise StructuredOutputError(f"top_k must be an integer from 0 up, or {height} of them, not {top_k}")
    if p.shape not in ((), (height,)) or (p.is_cpu and not ((p > 0) & (p <= 1)).all()):
        raise StructuredOutputError(f"top_p must be a number in (0, 1], or {height} of them, not {top_p}")
    k = k.long()
    k = k.where(k < width, 0).expand(height)
    p = p.expand(height)

    # Limits on a device cannot be read without waiting for it, so there the worst is assumed.
    has_p = p < 1 if p.is_cpu else torch.ones(height, dtype=torch.bool, device="cpu")
    if k.is_cpu:
        depth, to_sort = max(k.tolist(), default=0), (has_p & (k == 0)).nonzero()[:, 0]
    else:
        depth, to_sort = 0, torch.arange(height, device="cpu")
    if not depth and not len(to_sort):
        return

    values = logits.detach()
    k = k.to(logits.device, non_blocking=True)
    nucleus = p.to(logits.device, non_blocking=True) if has_p.any() else None
    thresholds = values.new_full((height, 1), -torch.inf)
    if depth:
        # `topk` copies rows that are not contiguous, and the count of ties takes a flag for each logit.
        copied = 0 if values.is_contiguous() else values.itemsize
        size = rows_at_once(values, depth * _SORT_BYTES + width * copied + width * 9 // 8)
        for first in range(0, height, size):
            rows = slice(first, first + size)
            ascending = values[rows].topk(depth, dim=1).values.flip(1)
            thresholds[rows] = _threshold(values, ascending, k, nucleus, rows)
    if len(to_sort):
        size = rows_at_once(values, width * _SORT_BYTES)
        for chosen in to_sort.to(logits.device, non_blocking=True).split(size):
            thresholds[chosen] = _threshold(values, values[chosen].sort(dim=1).values, k, nucleus, chosen)
    logits.masked_fill_(values < thresholds, -torch.inf)


def _threshold(
    logits: Tensor, ascending: Tensor, k: Tensor, p: Tensor | None, rows: slice | Tensor
) -> Tensor:
    """The thresholds of some rows, whose largest logits are given in `ascending`."""
    depth = ascending.shape[1]
    k = k[rows, None]
    kth = ascending.gather(1, (depth - k).clamp(0, depth - 1)).where(k > 0, -torch.inf)
    if p is None:
        return kth
    p = p[rows, None]

    # One more column in front stands for the ties with the kth logit that `ascending` had no room for.
    candidates = torch.cat([kth, ascending], dim=1)
    shifted = candidates.to(torch.promote_types(logits.dtype, torch.float32), copy=True)
    shifted.masked_fill_(candidates < kth, -torch.inf).sub_(ascending[:, -1:])
    if depth < logits.shape[1]:
        left_out = count_true(logits[rows] >= kth) - count_true(ascending >= kth)
        shifted[:, 0] += left_out.to(shifted.dtype).log()
    else:
        shifted[:, 0] = -torch.inf
    # Summing from the small end loses the least to rounding.
    outside = count_true(shifted.softmax(dim=1).cumsum(dim=1) <= 1 - p).clamp(max=depth)[:, None]
    return torch.maximum(kth, candidates.gather(1, outside)).where(p < 1, kth)
