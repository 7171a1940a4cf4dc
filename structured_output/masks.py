"""The masks of one step, and how they reach the logits."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from structured_output._core import write_rows
from structured_output.errors import StructuredOutputError, whole_number
from structured_output.kernels.dispatch import (
    LogitsLayout,
    check_writable,
    kernel_for,
    layout_of,
    plain_kernel,
)
from structured_output.kernels.plan import Plan, deduplicate, stack, unconstrained, word_count

if TYPE_CHECKING:
    import torch


class AlignedMasks(NamedTuple):
    """One row for each row of a padded batch, for `kernels.masked_logits`."""

    bitmask: NDArray[np.int32]
    constrained: NDArray[np.bool_]


class PreparedMasks:
    """A step's rows, checked and on the logits' device. It may be applied any number of times."""

    def __init__(self, plan: Plan, layout: LogitsLayout) -> None:
        self._plan = plan
        self._layout = layout
        self._mask = kernel_for(layout.device)(plan)

    def apply(self, logits: torch.Tensor | NDArray[Any]) -> None:
        """Mask the logits in place, as `Masks.apply` does. A wrong call raises and writes nothing."""
        layout = layout_of(logits)
        if layout != self._layout:
            raise StructuredOutputError(
                f"the masks were prepared for logits {self._layout}, but these are {layout}"
            )
        check_writable(logits)
        if isinstance(logits, np.ndarray) or not logits.requires_grad:
            self._mask(logits)
        else:  # The compiled kernels write behind autograd's back.
            plain_kernel(logits.device)(self._plan)(logits)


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

    def fill(
        self, buffer: NDArray[np.int32], first_rows: Mapping[str, int] | None = None
    ) -> NDArray[np.int32]:
        """Write the dense rows to the top of the caller's buffer, and return that part of it.

        With `first_rows`, each request's rows go to its own place, as for `apply`, and the whole buffer is
        returned. Its other rows are untouched. A wrong call raises and writes nothing.
        """
        words = word_count(self.vocab_size)
        if first_rows is None:
            write_rows(buffer, self._packed, words)
            return buffer[: len(self._packed)]
        write_rows(buffer, [], words)  # Checks the buffer.
        write_rows(buffer, self._place(first_rows, len(buffer)), words)
        return buffer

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
        self.prepare(first_rows, like=logits, vocab_start=vocab_start).apply(logits)

    def prepare(
        self,
        first_rows: Mapping[str, int],
        *,
        like: torch.Tensor | NDArray[Any],
        vocab_start: int | None = None,
    ) -> PreparedMasks:
        """Do the checks and uploads of `apply` ahead of time, such as while the forward pass runs.

        Only the shape, dtype and device of `like` are used.
        """
        layout = layout_of(like)
        height, width = layout.shape
        if vocab_start is not None:
            vocab_start = whole_number("vocab_start", vocab_start)
        elif width < self.vocab_size:
            raise StructuredOutputError(
                f"the logits have {width} columns but the masks cover {self.vocab_size} tokens; "
                "give the manager the model's vocab_size, or pass vocab_start for a slice"
            )
        plan = Plan(self._place(first_rows, height), word_count(self.vocab_size), width, vocab_start)
        return PreparedMasks(plan, layout)

    def aligned(self, first_rows: Mapping[str, int], size: int) -> AlignedMasks:
        """The rows laid out like a batch of `size` logits rows. Free and padding rows allow everything."""
        words = word_count(self.vocab_size)
        free = unconstrained(words)
        rows = [free if row is None else row for row in self._place(first_rows, whole_number("size", size))]
        return AlignedMasks(stack(rows, words), np.array([row != free for row in rows], dtype=np.bool_))

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle writes an object once however often it appears, so equal rows are made one object.
        distinct, index = self._deduplicated
        return Masks, ([distinct[place] for place in index], self.rows, self.failed, self.vocab_size)

    @cached_property
    def _deduplicated(self) -> tuple[list[bytes], list[int]]:
        return deduplicate(self._packed)

    def _place(self, first_rows: Mapping[str, int], height: int) -> list[bytes | None]:
        """Check the mapping, and give each row of the logits its mask, if it has one."""
        if not isinstance(first_rows, Mapping):
            raise StructuredOutputError("first_rows must map each request id to its first row of logits")
        packed, windows = self._packed, self.rows
        placed: list[bytes | None] = [None] * height
        # This loop is most of what `prepare` costs, so the usual request makes no call in it.
        for request_id, row in first_rows.items():
            window = windows.get(request_id)
            if not window:
                continue
            if type(row) is not int or row < 0:
                row = whole_number("a request's first row", row)
            for source in window:
                if row >= height or placed[row] is not None:
                    raise self._misplaced(first_rows, request_id, row, height)
                placed[row] = packed[source]
                row += 1
        return placed

    def _misplaced(
        self, first_rows: Mapping[str, int], request_id: str, row: int, height: int
    ) -> StructuredOutputError:
        """Why the request cannot have this row of the logits."""

        def span(owner: str) -> range:
            first = int(first_rows[owner])
            return range(first, first + len(self.rows[owner]))

        needed = span(request_id)
        if needed.stop > height:
            return StructuredOutputError(
                f"request {request_id!r} needs rows {needed[0]} to {needed[-1]}, "
                f"but the batch has {height} rows"
            )
        owner = next(other for other in first_rows if self.rows.get(other) and row in span(other))
        return StructuredOutputError(
            f"requests {owner!r} and {request_id!r} overlap at row {row}; "
            "a request with k drafts takes k + 1 rows"
        )


def packed_rows(masks: Masks) -> list[bytes]:
    """The rows without a copy, for an integration that lays them out itself."""
    return masks._packed
