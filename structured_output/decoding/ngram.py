"""Drafts without a draft model: text often repeats what came before."""

from collections.abc import Sequence

_LONGEST_MATCH = 3
_LOOKBACK = 2048


def propose(tokens: Sequence[int], count: int) -> list[int]:
    """Up to `count` tokens that followed the latest earlier occurrence of the longest ending."""
    if count <= 0:
        return []
    history = list(tokens[-_LOOKBACK:])
    for size in range(_LONGEST_MATCH, 0, -1):
        ending = history[-size:]
        for end in range(len(history) - 1, size - 1, -1):
            if history[end - size : end] == ending:
                return history[end : end + count]
    return []
