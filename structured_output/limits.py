"""Bounds on what one request may cost."""

from __future__ import annotations

import sys
from dataclasses import dataclass

from structured_output.errors import StructuredOutputError


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Past any of these a request fails, with a message that names the field."""

    max_size: int = 2_000_000
    """Characters in a constraint's text, and in its shortest output."""
    max_nesting: int = 100
    """Levels of brackets in a schema, tag, regex or grammar."""
    max_depth: int = 200
    """References or rules to follow from the root to reach any part."""
    max_choices: int = 20_000
    """Values in one `enum` or `choice`, or alternatives for one value."""
    max_properties: int = 2_000
    """Properties of one object."""
    max_repeat: int = 100_000
    """A count in a regex or grammar, or a least length in a schema."""
    max_rules: int = 50_000
    """Rules in the grammar that a constraint becomes."""
    max_work: int = 50_000_000
    """Steps that the core may take for one token or one mask. A pass over 131,072 tokens takes 700,000."""
    compile_seconds: float = 30.0
    """Time from `grammar_init` to ready."""
    compile_bytes: int = 2 << 30
    """Resident memory of the process that compiles one constraint."""
    mask_seconds: float = 0.5
    """A mask that takes longer is slow; a request's third slow mask fails it."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, int | float) or not value > 0:
                raise StructuredOutputError(f"Limits.{name} must be a positive number, not {value!r}")

    def check(self, name: str, amount: float, what: str) -> None:
        """Raises if `amount` of `what` is past the limit called `name`."""
        limit = getattr(self, name)
        if amount > limit:
            raise StructuredOutputError(f"{what} is past the limit {name}={limit}", kind="limit")


def as_count(limit: float) -> int:
    """A limit as the core takes it. The limit may be infinite."""
    return int(min(limit, sys.maxsize))
