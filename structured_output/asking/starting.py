"""The checks before a model runs, so that a wrong call raises and costs no forward pass."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import reasoners
from structured_output.errors import StructuredOutputError
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request


def reasoner_named(name: str) -> Callable[..., Any]:
    try:
        return reasoners.get(name)
    except ValueError as error:
        raise StructuredOutputError(str(error)) from error


def check_start(manager: StructuredOutputManager, request: Request) -> None:
    """Raises for a request that cannot write its first token."""
    manager.grammar_init(request)
    manager.wait(request)
    manager.masks([request])  # A wrong reasoner, or a budget that no answer fits, shows at the first row.
    if request.error is not None:
        raise request.error
    if request.unenforced:
        warnings.warn(f"the masks do not enforce {', '.join(request.unenforced)}", stacklevel=2)
