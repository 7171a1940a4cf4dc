"""What the sampler could choose: top-k and top-p, and exact records of each sampled position.

Records are computed with fixed shapes for every row of the logits, so the host never waits for the
device. Which of those rows were sampled is looked at only when a record is read.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from structured_output.errors import StructuredOutputError

__all__ = ["Logprobs", "SamplingMasks", "TopLogprobs", "keep_top", "sampling_masks", "top_logprobs"]

Integers = Sequence[int] | Tensor


def keep_top(
    logits: Tensor, top_k: int | Integers = 0, top_p: float | Sequence[float] | Tensor = 1.0
) -> None:
    """Ban, in place, the tokens outside the top k, then those outside the top p of what is left.

    Each limit is one number or one for each row; 0 and 1.0 switch them off. Tokens that tie with the
    last one kept are kept too. Call it after `Masks.apply`.
    """
    height, width = _shape(logits)
    k, p = torch.as_tensor(top_k), torch.as_tensor(top_p, dtype=torch.float32)
    if k.is_floating_point() or k.shape not in ((), (height,)) or (k.is_cpu and (k < 0).any()):
        raise StructuredOutputError(f"top_k must be an integer from 0 up, or {height} of them, not {top_k}")
    if p.shape not in ((), (height,)) or (p.is_cpu and not ((p > 0) & (p <= 1)).all()):
        raise StructuredOutputError(f"top_p must be a number in (0, 1], or {height} of them, not {top_p}")
    if not height or (k.is_cpu and p.is_cpu and not k.any() and (p == 1).all()):
        return
    k, p = (limit.to(logits.device, non_blocking=True).expand(height)[:, None] for limit in (k, p))

    ascending = logits.sort(dim=1).values
    kth = ascending.gather(1, torch.where(k > 0, width - k.long(), 0).clamp(min=0))
    # Summing from the small end loses the least to rounding.
    mass_up_to = ascending.masked_fill(ascending < kth, -torch.inf).float().softmax(dim=1).cumsum(dim=1)
    outside = ((mass_up_to <= 1 - p) & (p < 1)).sum(dim=1, keepdim=True).clamp(max=width - 1)
    logits.masked_fill_(logits < torch.maximum(kth, ascending.gather(1, outside)), -torch.inf)


@dataclass(frozen=True, eq=False)
class _Record:
    """Tensors with one entry for each row of logits, and each request's sampled rows among them."""

    _by_row: tuple[Tensor, ...]
    _spans: Tensor  # For each request: its first row, the end of its sampled rows, the end of its rows.
    _arrival: Any = field(default=None, repr=False)  # The CUDA event that ends a copy to the CPU.

    def __len__(self) -> int:
        """The number of requests."""
        return len(self._spans)

    def __getitem__(self, requests: int | slice) -> Self:
        """Some requests' positions, on the CPU, sharing no memory with the rest."""
        record = self._arrived()
        spans = record._spans[requests].reshape(-1, 3)
        _check_spans(spans, len(record._by_row[0]))
        rows = [row for first, end, _ in spans.tolist() for row in range(first, end)]
        counts = spans[:, 1] - spans[:, 0]
        ends = counts.cumsum(0)
        by_row = tuple(tensor[rows] for tensor in record._by_row)
        return type(self)(by_row, torch.stack([ends - counts, ends, ends], dim=1))

    def cpu(self) -> Self:
        """Start the copy to the CPU. From CUDA it does not block; reading the result waits for it."""
        device = self._spans.device
        if device.type != "cuda":
            return replace(self, _by_row=tuple(t.cpu() for t in self._by_row), _spans=self._spans.cpu())
        spans, *by_row = (tensor.to("cpu", non_blocking=True) for tensor in (self._spans, *self._by_row))
        return type(self)(tuple(by_row), spans, torch.cuda.current_stream(device).record_event())

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """The records of several sub-batches as one, with their requests in order."""
        layouts = {(type(part), part._spans.device, *(t.shape[1:] for t in part._by_row)) for part in parts}
        if len(layouts) != 1:
            raise StructuredOutputError("concat needs one or more records of the same kind, width and device")
        spans, height = [], 0
        for part in parts:
            if part._arrival is not None:
                part._arrival.synchronize()
            spans.append(part._spans + height)
            height += len(part._by_row[0])
        by_row = tuple(torch.cat(tensors) for tensors in zip(*(part._by_row for part in parts), strict=True))
        return cls(by_row, torch.cat(spans))

    def __reduce__(self) -> tuple[Any, ...]:
        sampled = self[:]
        return type(self), (sampled._by_row, sampled._spans)

    def _arrived(self) -> Self:
        record = self.cpu()
        if record._arrival is not None:
            record._arrival.synchronize()
        return record


class SamplingMasks(_Record):
    """For each sampled position, the tokens that could have been sampled."""

    def to_nested_list(self) -> list[list[int]]:
        """One ascending list of ids for each position, request after request."""
        counts, ids, bits = (tensor.numpy() for tensor in self[:]._by_row)
        sets = (
            compact[:count] if count <= len(compact) else np.unpackbits(row, bitorder="little").nonzero()[0]
            for count, compact, row in zip(counts, ids, bits, strict=True)
        )
        return [tokens.tolist() for tokens in sets]


class Logprobs(NamedTuple):
    """One sampled position."""

    token: int
    logprob: float
    rank: int  # 1 + the number of tokens that were strictly more likely.
    top: dict[int, float]  # Most likely first; banned tokens are left out.


class TopLogprobs(_Record):
    """For each sampled position, the sampled token and the most likely ones."""

    def to_nested_list(self) -> list[Logprobs]:
        """One entry for each position, request after request."""
        positions = []
        for token, logprob, rank, ids, values in zip(*(t.tolist() for t in self[:]._by_row), strict=True):
            if rank == 0:
                raise StructuredOutputError(f"the sampled token {token} is outside the vocabulary")
            top = {other: value for other, value in zip(ids, values, strict=True) if value > -torch.inf}
            positions.append(Logprobs(token, logprob, rank, top))
        return positions


def sampling_masks(
    logits: Tensor,
    boundaries: Integers | None = None,
    num_sampled: Integers | None = None,
    *,
    compact_width: int = 64,
) -> SamplingMasks:
    """Record the ids of the finite logits: as ids up to `compact_width` of them, as a bitmask beyond.

    Request `i` owns rows `boundaries[i]` up to `boundaries[i + 1]`, and sampled the first
    `num_sampled[i]` of them. By default each row is a request, and every row was sampled.
    """
    height, width = _shape(logits)
    if compact_width < 0:
        raise StructuredOutputError(f"compact_width must not be negative, but is {compact_width}")
    finite = logits.isfinite()
    seen = finite.cumsum(dim=1, dtype=torch.int32)
    ordinals = torch.arange(1, min(compact_width, width) + 1, dtype=torch.int32, device=logits.device)
    ids = torch.searchsorted(seen.contiguous(), ordinals.repeat(height, 1), out_int32=True)
    octets = torch.nn.functional.pad(finite.to(torch.uint8), (0, -width % 8)).unflatten(1, (-1, 8))
    bits = (octets << torch.arange(8, dtype=torch.uint8, device=logits.device)).sum(2, dtype=torch.uint8)
    return SamplingMasks((seen[:, -1].clone(), ids, bits), _spans(logits, boundaries, num_sampled))


def top_logprobs(
    logits: Tensor,
    sampled: Integers,
    count: int,
    boundaries: Integers | None = None,
    num_sampled: Integers | None = None,
) -> TopLogprobs:
    """Record each sampled token's log-probability and rank, and the `count` most likely tokens.

    `sampled` has a token for each row; in rows that were not sampled it may be anything, such as -1.
    `boundaries` and `num_sampled` are as in `sampling_masks`.
    """
    height, width = _shape(logits)
    if count < 0:
        raise StructuredOutputError(f"count must not be negative, but is {count}")
    tokens = _integers(sampled, "sampled").to(logits.device, non_blocking=True, copy=True)
    if len(tokens) != height:
        raise StructuredOutputError(f"{len(tokens)} sampled tokens were given for {height} rows of logits")
    logits = logits.detach()
    logprobs = logits.to(torch.promote_types(logits.dtype, torch.float32)).log_softmax(dim=1)
    columns = tokens.clamp(0, width - 1)[:, None]
    # Ranked on the logits, because normalising can round two of them to one value.
    ranks = torch.where(columns[:, 0] == tokens, 1 + (logits > logits.gather(1, columns)).sum(dim=1), 0)
    top = logits.topk(min(count, width), dim=1).indices
    by_row = (tokens, logprobs.gather(1, columns)[:, 0], ranks, top, logprobs.gather(1, top))
    return TopLogprobs(by_row, _spans(logits, boundaries, num_sampled))


def _shape(logits: Tensor) -> tuple[int, int]:
    if not isinstance(logits, Tensor) or not logits.is_floating_point():
        raise StructuredOutputError("logits must be a torch tensor of floats")
    if logits.ndim != 2 or not logits.shape[1]:
        raise StructuredOutputError(f"logits must be shaped (rows, vocabulary), not {tuple(logits.shape)}")
    return logits.shape[0], logits.shape[1]


def _integers(values: Integers, name: str) -> Tensor:
    tensor = torch.as_tensor(values)
    if tensor.ndim != 1 or (tensor.numel() and tensor.is_floating_point()):
        raise StructuredOutputError(f"{name} must be a flat list or tensor of integers")
    return tensor.long()


def _spans(logits: Tensor, boundaries: Integers | None, num_sampled: Integers | None) -> Tensor:
    edges = torch.arange(len(logits) + 1) if boundaries is None else _integers(boundaries, "boundaries")
    counts = edges[1:] - edges[:-1] if num_sampled is None else _integers(num_sampled, "num_sampled")
    if len(edges) != len(counts) + 1:
        raise StructuredOutputError(
            f"{len(counts)} requests need {len(counts) + 1} boundaries, not {len(edges)}"
        )
    if edges.device != counts.device:
        edges, counts = (tensor.to(logits.device, non_blocking=True) for tensor in (edges, counts))
    spans = torch.stack([edges[:-1], edges[:-1] + counts, edges[1:]], dim=1)
    if spans.is_cpu:  # On a device, checking would wait for it; they are checked when read.
        _check_spans(spans, len(logits))
    return spans.to(logits.device, non_blocking=True)


def _check_spans(spans: Tensor, height: int) -> None:
    for first, sampled_end, end in spans.tolist():
        if not 0 <= first <= end <= height:
            raise StructuredOutputError(
                f"boundaries must rise from 0 to at most {height}, not {first} to {end}"
            )
        if not first <= sampled_end <= end:
            raise StructuredOutputError(
                f"a request with {end - first} rows cannot sample {sampled_end - first}"
            )
