"""The stock backends recurse along chains of references, and a stack overflow would end the server."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

from structured_output.compiling.threads import start_with_stack
from structured_output.errors import StructuredOutputError

T = TypeVar("T")

_STACK_BYTES = 512 << 20  # This is address space, not memory.
_MAX_SIZE = 1_000_000  # No constraint of this many characters was seen to overflow that stack.


def on_a_deep_stack(compile_text: Callable[[], T], size: int) -> T:
    """Calls a stock backend on a constraint of `size` characters, and waits for it."""
    if size > _MAX_SIZE:
        raise StructuredOutputError("the constraint is too large for a stock backend", kind="limit")
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(compile_text())
        except Exception as error:
            outcome.set_exception(error)
        except BaseException as panic:  # A panic in llguidance's Rust is no Exception.
            outcome.set_exception(RuntimeError(repr(panic)))

    start_with_stack(Thread(target=run, name="structured-output-stock", daemon=True), _STACK_BYTES)
    return outcome.result()
