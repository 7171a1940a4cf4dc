"""A stand-in for `kernels.gpu.Gpu` that is as unkind as CUDA may be.

Queued work runs only in `synchronize`, where streams take turns at random, held back by nothing but
their events. New memory holds garbage. Using a tensor on a stream that its allocator does not know of,
which on a GPU would let the memory be reused too early, fails at once.
"""

import random
import threading
import weakref
from collections import deque
from contextlib import contextmanager, nullcontext

import pytest
import torch

from structured_output import masks
from structured_output.kernels import masked_logits
from structured_output.kernels.cuda import CudaKernel
from structured_output.kernels.gpu import write_parts


class Stream:
    def __init__(self):
        self.queue = deque()  # Pairs of an event to wait for, and work.

    def add(self, work, after=None):
        self.queue.append((after, work))

    def record_event(self):
        event = threading.Event()
        self.add(event.set)
        return event

    def wait_event(self, event):
        self.add(lambda: None, after=event)

    def wait_stream(self, other):
        self.wait_event(other.record_event())

    def is_ready(self):
        return bool(self.queue) and (self.queue[0][0] is None or self.queue[0][0].is_set())


class SimulatedGpu:
    def __init__(self, interpret=False, seed=0):
        self.streams = [Stream() for _ in range(3)]
        self.uploads = []  # The bytes of each.
        self.launches = 0
        self.allocated = []  # Weak references.
        self._interpret = interpret
        self._rng = random.Random(seed)
        self._thread = threading.local()

    def switch_to(self, stream):
        self._thread.stream = stream

    def synchronize(self):
        while ready := [stream for stream in self.streams if stream.is_ready()]:
            stream = self._rng.choice(ready)
            while stream.is_ready():
                stream.queue.popleft()[1]()
        assert not any(stream.queue for stream in self.streams), "the streams wait for each other"

    def selected(self):
        return nullcontext()

    def stream(self):
        return getattr(self._thread, "stream", self.streams[0])

    def allocate(self, words):
        tensor = torch.full((words,), 0x2AAA_AAAA, dtype=torch.int32)
        tensor.known_to = [self.stream()]
        self.allocated.append(weakref.ref(tensor))
        return tensor

    def keep_for(self, stream, tensor):
        tensor.known_to.append(stream)

    def upload(self, parts, target):
        assert self.stream() in (target if target._base is None else target._base).known_to
        pinned = torch.empty_like(target)
        write_parts(parts, pinned)
        assert sum(map(len, parts)) == pinned.nbytes
        self.uploads.append(pinned.nbytes)
        self.stream().add(lambda: target.copy_(pinned))

    def launch(self, kernel, programs, tensors, numbers):
        assert all(self.stream() in tensor.known_to for tensor in tensors[1:])
        self.launches += 1
        run = kernel[(programs,)] if self._interpret else mask_rows_in_torch
        self.stream().add(lambda: run(*tensors, *numbers))


def mask_rows_in_torch(logits, table, index, row_stride, column_stride, width, words, start, banned, restore):
    """What the Triton kernel does to float32, for tests of the code around it."""
    floats = logits.view(torch.float32)
    for row, offset in enumerate(index[: len(logits)].tolist()):
        if offset >= 0:
            bits, flag = table[None, offset : offset + words], torch.tensor([True])
            floats[row] = masked_logits(floats[None, row], bits, flag, vocab_start=None if restore else start)


@contextmanager
def masking_on(gpu, table_bytes):
    """Send all logits to the CUDA path, on this device."""
    kernel = CudaKernel(gpu, table_bytes)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(masks, "kernel_for", lambda device: kernel)
        yield gpu
