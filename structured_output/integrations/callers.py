"""Tells a library's calls of `generate` apart, from inside a logits processor.

Neither transformers nor mlx-lm says when a sequence begins. By tokens alone, the prompt "Count: 12" looks
like the prompt "Count: 1" and its first token of output. Only the call stack knows which it is.
"""

from __future__ import annotations

import inspect
from collections.abc import Collection
from types import FrameType

_MARK = "structured_output.mark"


def outermost_frame(module: str, functions: Collection[str]) -> FrameType | None:
    """Of the running calls of those functions in `module`. A draft model's calls run inside the main one."""
    found, frame = None, inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name in functions and frame.f_globals.get("__name__") == module:
            found = frame
        frame = frame.f_back
    return found


def mark_of(frame: FrameType) -> object:
    """The same object for as long as the call runs. Keeping the frame itself would keep its KV cache."""
    return frame.f_locals.setdefault(_MARK, object())
