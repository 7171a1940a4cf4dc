"""The request that stands in for a model's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from structured_output.constraint import Constraint
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request


@contextmanager
def started(manager: StructuredOutputManager, constraint: Constraint, **options: Any) -> Iterator[Request]:
    """A request with no reasoning, ready for its first token. Raises if the constraint is bad."""
    request = Request("test", [], constraint, constrain_reasoning=True, **options)
    manager.grammar_init(request)
    try:
        manager.wait(request)
        if request.error is not None:
            raise request.error
        yield request
    finally:
        manager.release(request)
