"""Random batches for the kernels, and what a naive loop makes of them.

Run as a module, it checks the Triton kernel: the interpreter must be chosen before triton is imported.
"""

import math
import random
from dataclasses import dataclass
from functools import partial

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from structured_output import Masks

DTYPES = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
Allowed = set[int] | None  # None is an unconstrained row.


def make_masks(windows: dict[str, list[Allowed]], vocab_size: int) -> Masks:
    size = 4 * math.ceil(vocab_size / 32)
    packed, rows = [], {}
    for request_id, window in windows.items():
        rows[request_id] = range(len(packed), len(packed) + len(window))
        for allowed in window:
            bits = 256**size - 1 if allowed is None else sum(1 << token for token in allowed)
            packed.append(bits.to_bytes(size, "little"))
    return Masks(packed, rows, [], vocab_size)


@dataclass
class Case:
    masks: Masks
    first_rows: dict[str, int]
    vocab_start: int | None
    logits: torch.Tensor
    expected: torch.Tensor


def random_allowed(rng: random.Random, vocab_size: int) -> Allowed:
    if rng.random() < 0.15:
        return None
    density = rng.choice([0.0, 0.02, 0.5, 0.98, 1.0])
    allowed = {token for token in range(vocab_size) if rng.random() < density}
    banned, kept = rng.sample(range(vocab_size), 2)
    return (allowed - {banned}) | {kept}


def naive(row: list[float], allowed: Allowed, vocab_start: int | None) -> list[float]:
    if allowed is None:
        return row
    tokens = range(vocab_start or 0, (vocab_start or 0) + len(row))
    masked = [value if token in allowed else -math.inf for token, value in zip(tokens, row, strict=True)]
    if vocab_start is None and all(value == -math.inf for value in masked):
        return [0.0 if token in allowed else -math.inf for token in tokens]
    return masked


def random_case(seed: int, dtype: torch.dtype, vocab_size: int) -> Case:
    rng = random.Random(seed)
    pool = [random_allowed(rng, vocab_size) for _ in range(5)]
    windows = {f"r{i}": rng.choices(pool, k=rng.randint(1, 4)) for i in range(rng.randint(1, 4))}
    sub_batch = [*rng.sample(list(windows), rng.randint(1, len(windows))), "free", "also free"]
    rng.shuffle(sub_batch)
    first_rows, by_row = {}, []
    for request_id in sub_batch:
        first_rows[request_id] = len(by_row)
        by_row += windows.get(request_id, [None] * rng.randint(0, 2))

    vocab_start, width = None, vocab_size + rng.choice([0, 0, 1, 40])
    if rng.random() < 0.3:
        vocab_start, width = rng.randint(0, vocab_size + 5), rng.randint(1, vocab_size)
    values = []
    for allowed in by_row:
        row = [rng.choice([rng.gauss(0, 5)] * 8 + [-math.inf, math.inf, math.nan]) for _ in range(width)]
        if rng.random() < 0.4:  # Another rule has banned all that the mask allows, or all but one.
            columns = range(width) if allowed is None else [t - (vocab_start or 0) for t in sorted(allowed)]
            for column in rng.sample(columns, len(columns) - rng.randint(0, 1)):
                if 0 <= column < width:
                    row[column] = -math.inf
        values.append(row)
    logits = torch.tensor(values, dtype=dtype)
    expected = [
        naive(row, allowed, vocab_start) for row, allowed in zip(logits.tolist(), by_row, strict=True)
    ]
    return Case(
        make_masks(windows, vocab_size), first_rows, vocab_start, logits, torch.tensor(expected, dtype=dtype)
    )


def cases(dtypes=DTYPES, vocab_sizes=(2, 31, 32, 33, 64, 100, 333)):
    return st.builds(
        random_case, st.integers(0, 2**32), st.sampled_from(dtypes), st.sampled_from(vocab_sizes)
    )


LAYOUTS = {
    "whole rows": lambda buffer, height, width: buffer.flatten()[: height * width].reshape(height, width),
    "spaced rows": lambda buffer, height, width: buffer[1 : 2 * height + 1 : 2, 3 : width + 3],
    "spaced columns": lambda buffer, height, width: buffer[:height, : 2 * width : 2],
    "transposed": lambda buffer, height, width: buffer.flatten()[: height * width].reshape(width, height).T,
}
layouts = st.sampled_from(list(LAYOUTS))


def assert_same(actual: torch.Tensor, expected: torch.Tensor) -> None:
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def check_in_place(case: Case, layout: str, convert=lambda tensor: tensor, device="cpu", wait=lambda: None):
    """Checks `Masks.apply`, and one prepared step applied twice.

    The logits are a view of a larger buffer, so that a write outside them shows too.
    """
    height, width = case.logits.shape
    buffers = torch.full((2, 2 * height + 2, 2 * width + 8), 7.0, dtype=case.logits.dtype, device=device)
    actual, expected = buffers
    LAYOUTS[layout](expected, height, width).copy_(case.expected)
    logits = LAYOUTS[layout](actual, height, width)
    prepared = case.masks.prepare(case.first_rows, like=convert(logits), vocab_start=case.vocab_start)
    at_once = partial(case.masks.apply, first_rows=case.first_rows, vocab_start=case.vocab_start)
    for apply in (prepared.apply, at_once, prepared.apply):
        apply(convert(logits.copy_(case.logits)))
        wait()
        assert_same(actual, expected)


if __name__ == "__main__":
    import triton.language as tl

    from structured_output.kernels import triton_kernel
    from tests.kernels.simulated_gpu import SimulatedGpu, masking_on

    @settings(max_examples=30, derandomize=True, database=None, deadline=None)
    @given(cases(vocab_sizes=(200, 33, 64)), layouts)
    def check(case, layout):
        check_in_place(case, layout, wait=gpu.synchronize)

    triton_kernel.BLOCK = tl.constexpr(128)  # So that short rows take several programs too.
    with masking_on(SimulatedGpu(interpret=True), table_bytes=40) as gpu:
        check()
    indexes = 2 * gpu.launches // 3
    print(gpu.launches, len(gpu.allocated) - indexes)
