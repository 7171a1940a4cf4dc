"""Exact records of each sampled position.

Records are computed with fixed shapes for every row of the logits, so the host never waits for the
device. Which of those rows were sampled is looked at only when a record is read.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from structured_output.errors import StructuredOutputError, whole_number
from structured_output.sampling.rows import count_true, rows_at_once, shape_of

Integers = Sequence[int] | Tensor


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
        return cls(_joined(part._by_row for part in parts), torch.cat(spans))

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
    _, width = shape_of(logits)
    compact_width = min(whole_number("compact_width", compact_width), width)
    # For each logit: a flag, its copy as an int32, and the running count. Ids take two int32 each.
    parts = logits.detach().split(rows_at_once(logits, 12 * width + 8 * compact_width))
    by_row = _joined(_finite_tokens(part, compact_width) for part in parts)
    return SamplingMasks(by_row, _spans(logits, boundaries, num_sampled))


def _finite_tokens(logits: Tensor, compact_width: int) -> tuple[Tensor, ...]:
    """For each row: how many logits are finite, the first ids of those, and a bit for each token."""
    height, width = logits.shape
    finite = logits.isfinite().contiguous()
    seen = finite.cumsum(dim=1, dtype=torch.int32)
    ordinals = torch.arange(1, compact_width + 1, dtype=torch.int32, device=logits.device)
    ids = torch.searchsorted(seen, ordinals.repeat(height, 1), out_int32=True)
    octets = torch.nn.functional.pad(finite.view(torch.uint8), (0, -width % 8)).unflatten(1, (-1, 8))
    bits = (octets << torch.arange(8, dtype=torch.uint8, device=logits.device)).sum(2, dtype=torch.uint8)
    return seen[:, -1].clone(), ids, bits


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
    height, width = shape_of(logits)
    count = min(whole_number("count", count), width)
    tokens = _integers(sampled, "sampled").to(logits.device, non_blocking=True, copy=True)
    if len(tokens) != height:
        raise StructuredOutputError(f"{len(tokens)} sampled tokens were given for {height} rows of logits")
    # For each logit: a copy, its log-probability and a flag.
    size = rows_at_once(logits, (2 * max(logits.itemsize, 4) + 2) * width)
    parts = zip(logits.detach().split(size), tokens.split(size), strict=True)
    by_row = _joined(_likeliest_tokens(part, its_tokens, count) for part, its_tokens in parts)
    return TopLogprobs(by_row, _spans(logits, boundaries, num_sampled))


def _likeliest_tokens(logits: Tensor, tokens: Tensor, count: int) -> tuple[Tensor, ...]:
    """For each row: the token with its log-probability and rank, and the top ids with theirs."""
    logprobs = logits.to(torch.promote_types(logits.dtype, torch.float32)).log_softmax(dim=1)
    columns = tokens.clamp(0, logits.shape[1] - 1)[:, None]
    # Ranked on the logits, because normalising can round two of them to one value.
    ranks = torch.where(columns[:, 0] == tokens, 1 + count_true(logits > logits.gather(1, columns)), 0)
    top = logits.topk(count, dim=1).indices
    return tokens, logprobs.gather(1, columns)[:, 0], ranks, top, logprobs.gather(1, top)


def _joined(parts: Iterable[tuple[Tensor, ...]]) -> tuple[Tensor, ...]:
    return tuple(torch.cat(tensors) for tensors in zip(*parts, strict=True))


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
