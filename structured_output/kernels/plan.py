"""What every kernel is given, and how packed rows become arrays."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

UNTOUCHED = -1  # In an index: this row of the logits has no mask.


class Plan(NamedTuple):
    """Checked work for a kernel."""

    rows: list[bytes | None]  # For each row of the logits, its mask over the whole vocabulary, if any.
    words: int  # The length of each mask.
    width: int  # The columns of the logits.
    vocab_start: int | None  # Only without one is a row of -inf known to be dead, and restored.

    def from_first_column(self) -> list[bytes | None]:
        """The masks, shifted so that bit `c` is column `c`. None for a row that is left alone."""
        free = unconstrained(self.words)
        rows = [None if row == free else row for row in self.rows]
        if not self.vocab_start:
            return rows
        windows = {row: row and _column_window(row, self.vocab_start, self.width) for row in set(rows)}
        return [windows[row] for row in rows]

    def by_column(self) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """The distinct masks, cut so that bit `c` is column `c`, and each row's place among them."""
        free = unconstrained(self.words)
        places = dict.fromkeys(self.rows, UNTOUCHED)
        table: list[bytes] = []
        for row in places:
            if row is not None and row != free:
                places[row] = len(table)
                table.append(_column_window(row, self.vocab_start or 0, self.width))
        index = np.array([places[row] for row in self.rows], dtype=np.int64)
        return stack(table, word_count(self.width)), index


def word_count(columns: int) -> int:
    return (columns + 31) // 32


@cache
def unconstrained(words: int) -> bytes:
    """The row that leaves logits alone, even those past the vocabulary."""
    return b"\xff" * (4 * words)


def stack(rows: list[bytes], words: int) -> NDArray[np.int32]:
    return np.frombuffer(bytearray().join(rows), dtype=np.int32).reshape(len(rows), words)


def deduplicate(rows: list[bytes]) -> tuple[list[bytes], list[int]]:
    """The distinct rows in order of appearance, and each row's place among them."""
    places: dict[bytes, int] = {}
    index = [places.setdefault(row, len(places)) for row in rows]
    return list(places), index


def _column_window(row: bytes, start: int, columns: int) -> bytes:
    """The words that cover `columns` tokens from `start` on. Tokens past the row's end are banned."""
    if start:
        row = (int.from_bytes(row, "little") >> start).to_bytes(len(row), "little")
    size = 4 * word_count(columns)
    return row[:size].ljust(size, b"\0")
