"""Finds the assertions in a terminal's regex that can see the text around the terminal."""

from __future__ import annotations

from math import inf

from structured_output.constraints.regex.nodes import (
    Anchor,
    Concat,
    Lookahead,
    Lookbehind,
    Quantified,
    Syntax,
    Union,
    cover,
)


def looks_back(node: Syntax) -> bool:
    """Whether a look-behind or a `^` can stand at the very start of `node`."""
    match node:
        case Concat(parts):
            for part in parts:
                if looks_back(part):
                    return True
                if not cover(part).nullable:
                    break
        case Union(options):
            return any(map(looks_back, options))
        case Quantified(body) | Lookahead(body):
            return looks_back(body)
        case Anchor(at_start):
            return at_start
    return isinstance(node, Lookbehind)


def reach(node: Syntax) -> float:
    """How many characters past the end of `node` its assertions can see."""
    match node:
        case Concat(parts):
            furthest: float = 0
            for part in parts:
                furthest = inf if furthest == inf else max(furthest - cover(part).shortest, reach(part))
            return furthest
        case Union(options):
            return max(map(reach, options))
        case Quantified(body):
            return reach(body)
        case Lookahead(body):
            return cover(body).longest + reach(body)
        case Anchor(at_start=False):
            return 1
    return 0
