"""Hides from the garbage collector what a request keeps for each of its tokens.

A full collection stops every thread, and it would walk each token of each running request. An object may be
hidden only if nothing that it refers to leads back to it: then its reference count alone frees it.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable

hide: Callable[[object], None] = ctypes.PYFUNCTYPE(None, ctypes.py_object)(
    ("PyObject_GC_UnTrack", ctypes.pythonapi)
)
"""Only for instances of Python classes."""
