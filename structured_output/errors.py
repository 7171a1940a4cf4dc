"""The one error that callers see."""

from __future__ import annotations

from contextlib import suppress
from operator import index
from typing import Any, Literal

ErrorKind = Literal["call", "constraint", "limit", "refused", "invalid_output", "engine"]


class StructuredOutputError(ValueError):
    """A wrong call, or the reason why one request failed. `kind` says which, for a server to sort by."""

    kind: ErrorKind = "call"

    def __init__(self, *args: object, kind: ErrorKind | None = None) -> None:
        super().__init__(*args)
        if kind is not None:
            self.kind = kind


class UnsupportedError(StructuredOutputError):
    """One backend cannot serve a constraint exactly; another may."""

    kind = "constraint"


class RepeatedKeyError(StructuredOutputError):
    """An output has one key twice, so reading it would lose a value."""

    kind = "invalid_output"


def whole_number(name: str, value: Any, least: int = 0, most: int | None = None) -> int:
    """`value` as a plain int. Raises unless it is a whole number in the range."""
    with suppress(TypeError):
        number = index(value)
        if number >= least and (most is None or number <= most):
            return number
    wanted = f", {least} or more" if most is None else f" from {least} to {most}"
    raise StructuredOutputError(f"{name} must be a whole number{wanted}, not {value!r}")
