"""What the manager needs from any reasoner."""

from collections.abc import Sequence
from typing import Protocol


class Reasoner(Protocol):
    def is_reasoning_end(self, input_ids: Sequence[int]) -> bool:
        """Whether the answer has begun after `input_ids`. Asked once, about the prompt."""
        ...

    def is_reasoning_end_streaming(self, input_ids: Sequence[int], delta_ids: Sequence[int]) -> bool:
        """Whether reasoning ends within `delta_ids`, the last of `input_ids`.

        It is asked about drafts too, so it must not remember earlier calls.
        """
        ...
