"""What a reader makes of a constraint."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import NamedTuple

from structured_output.errors import StructuredOutputError
from structured_output.language.rules import Rule, Symbol, settle
from structured_output.language.search import is_empty
from structured_output.language.sources import Source
from structured_output.language.terms import Term
from structured_output.limits import Limits

Check = Callable[[str], str | None]
"""Gives the reason why a finished output is invalid, or None."""


class Reading(NamedTuple):
    source: Source
    named: frozenset[int] = frozenset()
    """The special tokens that may appear in the output."""
    unenforced: tuple[str, ...] = ()
    check: Check | None = None
    """None if masks enforce everything."""


def settled(symbol: Symbol, kind: str, limits: Limits) -> Rule:
    """`symbol` as the root of a grammar. Raises if no text within the limits fits it."""
    root = Rule([(symbol,)])
    settle(root)
    if root.shortest == inf or (isinstance(symbol, Term) and is_empty(symbol)):
        raise StructuredOutputError(f"unsatisfiable {kind}: no text fits it")
    limits.check("max_size", root.shortest, "the shortest output")
    return root
