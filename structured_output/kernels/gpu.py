"""Every call that masking makes to CUDA. None of them waits for the device.

They are kept apart so that the tests can put a simulated device in their place.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

import torch
from triton.runtime import driver

from structured_output.errors import StructuredOutputError

WARPS = 8
_MOST_VARIANTS = 256


class Gpu:
    """One CUDA device. Call its other methods inside `selected()`."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._streams: dict[int, torch.cuda.Stream] = {}
        self._compiled: dict[tuple[Any, ...], Any] = {}

    def selected(self) -> AbstractContextManager[Any]:
        return torch.cuda.device(self._device.index)

    def stream(self) -> torch.cuda.Stream:
        """This thread's current stream, as the same object every time."""
        if torch.cuda.is_current_stream_capturing():
            raise StructuredOutputError(
                "masks cannot be prepared or applied while a CUDA graph is captured, because every replay "
                "would repeat this step's rows; capture kernels.masked_logits, or apply after the replay"
            )
        # The handle is much quicker to get than torch's object.
        handle = driver.active.get_current_stream(self._device.index)
        if handle not in self._streams:
            self._streams.setdefault(handle, torch.cuda.current_stream(self._device))
        return self._streams[handle]

    def allocate(self, words: int) -> torch.Tensor:
        return torch.empty(words, dtype=torch.int32, device=self._device)

    def keep_for(self, stream: torch.cuda.Stream, tensor: torch.Tensor) -> None:
        """Once the tensor is freed, its memory is not reused until this stream too is done with it."""
        tensor.record_stream(stream)

    def upload(self, parts: list[bytes], target: torch.Tensor) -> None:
        """Queue a copy of the parts, end to end. Torch reuses the pinned memory only once it is done."""
        pinned = torch.empty(target.shape, dtype=torch.int32, device="cpu", pin_memory=True)
        write_parts(parts, pinned)
        target.copy_(pinned, non_blocking=True)

    def launch(
        self, kernel: Any, programs: int, tensors: tuple[torch.Tensor, ...], numbers: tuple[int, ...]
    ) -> None:
        """Queue a Triton kernel that takes the logits, tensors from `allocate`, and then numbers."""
        # Triton's own search for the compiled variant takes longer than the kernel runs. The key holds
        # all that it goes by: types, alignment and the values of numbers.
        logits = tensors[0]
        key = (kernel.fn, logits.dtype, logits.data_ptr() % 16, numbers)
        grid = (programs, 1, 1)
        if (compiled := self._compiled.get(key)) is not None:
            compiled[grid](*tensors, *numbers)
            return
        if len(self._compiled) >= _MOST_VARIANTS:
            self._compiled.clear()
        self._compiled[key] = kernel[grid](*tensors, *numbers, num_warps=WARPS)


def write_parts(parts: list[bytes], host: torch.Tensor) -> None:
    memory, start = host.numpy().data.cast("B"), 0
    for part in parts:
        memory[start : start + len(part)] = part
        start += len(part)
