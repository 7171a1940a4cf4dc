"""What every kernel is given, and how packed rows become that."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Plan(NamedTuple):
    """Checked work for a kernel. Slices and padding are already resolved: bit `c` is column `c`."""

    table: NDArray[np.int32]  # The distinct masks, ceil(columns / 32) words each.
    targets: NDArray[np.int64]  # Pairs of a logits row to mask and its row of the table.
    whole_vocabulary: bool  # Only then is a row of -inf known to be dead, and restored.


def word_count(columns: int) -> int:
    return (columns + 31) // 32


def stack(rows: list[bytes], words: int) -> NDArray[np.int32]:
    return np.frombuffer(bytearray().join(rows), dtype=np.int32).reshape(len(rows), words)


def deduplicate(rows: list[bytes]) -> tuple[list[bytes], list[int]]:
    """The distinct rows in order of appearance, and each row's place among them."""
    places: dict[bytes, int] = {}
    index = [places.setdefault(row, len(places)) for row in rows]
    return list(places), index


def column_window(row: bytes, start: int, columns: int) -> bytes:
    """The words that cover `columns` tokens from `start` on. Tokens past the row's end are banned."""
    if start:
        row = (int.from_bytes(row, "little") >> start).to_bytes(len(row), "little")
    size = 4 * word_count(columns)
    return row[:size].ljust(size, b"\0")
