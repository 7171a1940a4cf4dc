"""What the engines share to fit objects to themselves. Neither can track every order of every object."""

from __future__ import annotations

from collections.abc import Callable

from structured_output.errors import UnsupportedError
from structured_output.language.members import Layout, Members
from structured_output.language.rules import Rule, Symbol, reachable, settle


def fit_objects(root: Rule, fit: Callable[[Layout], Symbol]) -> None:
    """Replaces the members of each object under `root` by what `fit` gives for their layout."""
    has_changed = False
    for rule in reachable(root):
        options = [
            tuple(fit(symbol.layout) if isinstance(symbol, Members) else symbol for symbol in option)
            for option in rule.options
        ]
        has_changed |= options != rule.options
        rule.options = options
    if has_changed:
        settle(root)


def cannot_count(engine: str, layout: Layout) -> UnsupportedError:
    return UnsupportedError(
        f"the {engine} backend cannot count the keys of an object with {len(layout.keys)} of them, "
        'as minProperties, maxProperties or a negation asks; use backend="auto"'
    )
