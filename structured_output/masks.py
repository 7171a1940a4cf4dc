"""The masks of one step, and how they reach the logits."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from structured_output.errors import StructuredOutputError
from structured_output.kernels.dispatch import kernel_for
from structured_output.kernels.plan import Plan, column_window, deduplicate, stack, word_count

if TYPE_CHECKING:
    import torch


class AlignedMasks(NamedTuple):
    """One row for each row of a padded batch, for `kernels.masked_logits`."""

    bitmask: NDArray[np.int32]
    constrained: NDArray[np.bool_]


class Masks:
    """One step's rows. Immutable: later steps never change it."""

    def __init__(
        self, packed: list[bytes], rows: dict[str, range], failed: list[str], vocab_size: int
    ) -> None:
        self._packed = packed
        self.rows = rows
        self.failed = failed
        self.vocab_size = vocab_size

    @cached_property
    def bitmask(self) -> NDArray[np.int32]:
        """The dense rows, shaped (rows, ceil(vocab_size / 32))."""
        return stack(self._packed, word_count(self.vocab_size))

    @cached_property
    def distinct(self) -> NDArray[np.int32]:
        """Each different row once: `distinct[index]` equals `bitmask`."""
        return stack(self._deduplicated[0], word_count(self.vocab_size))

    @cached_property
    def index(self) -> NDArray[np.int32]:
        """For each row, its place in `distinct`."""
        return np.array(self._deduplicated[1], dtype=np.int32)

    def fill(self, buffer: NDArray[np.int32]) -> NDArray[np.int32]:
        """Write the dense rows to the top of the caller's buffer, and return that part of it."""
        height, words = len(self._packed), word_count(self.vocab_size)
        if not isinstance(buffer, np.ndarray) or buffer.dtype != np.int32 or not buffer.flags.writeable:
            raise StructuredOutputError(
                "the buffer must be a writable numpy int32 array; for a tensor, pass tensor.numpy()"
            )
        if buffer.shape[1:] != (words,) or len(buffer) < height:
            raise StructuredOutputError(
                f"the buffer needs at least {height} rows of {words} words, but its shape is {buffer.shape}"
            )
        for row, packed in enumerate(self._packed):
            buffer[row] = np.frombuffer(packed, dtype=np.int32)
        return buffer[:height]

    def apply(
        self,
        logits: torch.Tensor | NDArray[Any],
        first_rows: Mapping[str, int],
        *,
        vocab_start: int | None = None,
    ) -> None:
        """Set the logits of banned tokens to -inf, in place. A wrong call raises and writes nothing.

        `first_rows` maps each request in this (sub-)batch to its first row of `logits`. If every token
        that a row allows is already -inf, those tokens are set to 0, so that there is one to sample.

        `vocab_start` says that `logits` is a slice of the vocabulary that begins at that token. Nothing
        is restored in a slice, because the tokens that are left may be in another one.
        """
        kernel = kernel_for(logits)
        height, width = logits.shape
        if vocab_start is None and width < self.vocab_size:
            raise StructuredOutputError(
                f"the logits have {width} columns but the masks cover {self.vocab_size} tokens; "
                "give the manager the model's vocab_size, or pass vocab_start for a slice"
            )
        start = 0 if vocab_start is None else _natural(vocab_start, "vocab_start")
        placed = self._place(first_rows, height)
        if placed and width:
            distinct, index = deduplicate(list(placed.values()))
            table = stack([column_window(row, start, width) for row in distinct], word_count(width))
            targets = np.array([list(placed), index], dtype=np.int64).T.copy()
            kernel(logits, Plan(table, targets, whole_vocabulary=vocab_start is None))

    def aligned(self, first_rows: Mapping[str, int], size: int) -> AlignedMasks:
        """The rows laid out like a batch of `size` logits rows. Free and padding rows allow everything."""
        placed = self._place(first_rows, _natural(size, "size"))
        rows = [placed.get(row, self._unconstrained) for row in range(size)]
        constrained = np.zeros(size, dtype=np.bool_)
        constrained[list(placed)] = True
        return AlignedMasks(stack(rows, word_count(self.vocab_size)), constrained)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle writes an object once however often it appears, so equal rows are made one object.
        distinct, index = self._deduplicated
        return Masks, ([distinct[place] for place in index], self.rows, self.failed, self.vocab_size)

    @cached_property
    def _deduplicated(self) -> tuple[list[bytes], list[int]]:
        return deduplicate(self._packed)

    @cached_property
    def _unconstrained(self) -> bytes:
        return b"\xff" * (4 * word_count(self.vocab_size))

    def _place(self, first_rows: Mapping[str, int], height: int) -> dict[int, bytes]:
        """Check the mapping, and give the mask of each logits row that has one."""
        if not isinstance(first_rows, Mapping):
            raise StructuredOutputError("first_rows must map each request id to its first row of logits")
        owners: list[str | None] = [None] * height
        placed: dict[int, bytes] = {}
        for request_id, first_row in first_rows.items():
            window = self.rows.get(request_id)
            if not window:
                continue
            first = _natural(first_row, "a request's first row")
            if first + len(window) > height:
                raise StructuredOutputError(
                    f"request {request_id!r} needs rows {first} to {first + len(window) - 1}, "
                    f"but the batch has {height} rows"
                )
            for row, source in enumerate(window, first):
                if owners[row] is not None:
                    raise StructuredOutputError(
                        f"requests {owners[row]!r} and {request_id!r} overlap at row {row}; "
                        "a request with k drafts takes k + 1 rows"
                    )
                owners[row] = request_id
                if self._packed[source] != self._unconstrained:
                    placed[row] = self._packed[source]
        return placed


def _natural(value: Any, what: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise StructuredOutputError(f"{what} must be an integer, not {value!r}") from None
    if number < 0:
        raise StructuredOutputError(f"{what} must not be negative, but is {number}")
    return number
