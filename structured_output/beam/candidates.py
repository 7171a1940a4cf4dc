"""One step's arithmetic: from the engine's rows to candidates, best first."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from structured_output.errors import StructuredOutputError


def checked_logprobs(rows: Any, beams: int, vocab_size: int, temperature: float) -> NDArray[np.float64]:
    """A copy of the engine's rows at `temperature`, cut to `vocab_size`."""
    logprobs = np.asarray(rows).astype(np.float64)
    if logprobs.ndim != 2 or len(logprobs) != beams or logprobs.shape[1] < vocab_size:
        raise StructuredOutputError(
            f"the engine must return {beams} rows of {vocab_size} log-probabilities, not {logprobs.shape}"
        )
    if not (logprobs < np.inf).all():
        raise StructuredOutputError("the engine returned a log-probability that is NaN or +inf")
    if temperature not in (0, 1):
        for row in logprobs:
            if (top := row.max()) > -np.inf:
                row[:] = (row - top) / temperature
                row -= np.log(np.exp(row).sum())
    return logprobs[:, :vocab_size]


def ban(logprobs: NDArray[np.float64], words: NDArray[np.int32]) -> None:
    """Not `Masks.apply`: it would revive, at probability 1, tokens that the engine ruled out."""
    allowed = np.unpackbits(words.view(np.uint8), count=len(logprobs), bitorder="little")
    logprobs[allowed == 0] = -np.inf


def best_first(totals: NDArray[np.float64], expected: int) -> Iterator[tuple[int, int]]:
    """The row and column of each finite total. It sorts `expected` of them, and more only on demand."""
    flat = totals.ravel()
    left = np.flatnonzero(flat > -np.inf)
    while len(left):
        values = flat[left]
        rank = max(len(left) - expected, 0)
        is_top = values >= np.partition(values, rank)[rank]
        for place in left[is_top][np.argsort(-values[is_top], kind="stable")]:
            yield divmod(int(place), totals.shape[1])
        left, expected = left[~is_top], expected * 4
