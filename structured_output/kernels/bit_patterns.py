"""Float tensors seen as integers of the same size.

Masking only keeps a value or overwrites it with -inf or 0, so the compiled kernels need no float
arithmetic, and serve the half-precision types that their compilers handle badly or not at all.
"""

from __future__ import annotations

import torch

_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}
_MINUS_INFINITY = {
    dtype: int(torch.tensor(-torch.inf, dtype=dtype, device="cpu").view(_INTEGERS[dtype.itemsize]))
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64)
}


def as_integers(logits: torch.Tensor) -> tuple[torch.Tensor, int]:
    """A view of the same memory, and the value that -inf has in it."""
    return logits.view(_INTEGERS[logits.dtype.itemsize]), _MINUS_INFINITY[logits.dtype]
