"""The masks of one step, and how they reach the logits."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import NDArray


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
        words = np.frombuffer(bytearray().join(self._packed), dtype=np.int32)
        return words.reshape(len(self._packed), (self.vocab_size + 31) // 32)
