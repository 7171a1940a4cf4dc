"""Keeps a daemon thread that is inside an engine from crashing the interpreter's exit.

If a thread asks for the interpreter while it shuts down, Python before 3.14 calls `pthread_exit`. glibc
then unwinds the stack, which is a segmentation fault in llguidance's frames. Python 3.14 leaves such a
thread asleep instead, and so does this.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable

_RECORD_BYTES = 64  # Room for a `struct _pthread_cleanup_buffer`.


def run_parking_at_exit(work: Callable[[], None]) -> None:
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc is None or not hasattr(libc, "_pthread_cleanup_push"):
        return work()
    # A handler whose record is not on the stack runs before any frame is unwound.
    record = ctypes.create_string_buffer(_RECORD_BYTES)
    libc._pthread_cleanup_push(record, libc.pause, None)
    try:
        work()
    finally:
        libc._pthread_cleanup_pop(record, 0)
