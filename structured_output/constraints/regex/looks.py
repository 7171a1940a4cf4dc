"""How far the assertions in a regex can see the text around its match."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from math import inf

from structured_output.constraints.regex.nodes import (
    Anchor,
    Concat,
    Lookahead,
    Preceded,
    Quantified,
    Syntax,
    Union,
    cover,
)


def reach(node: Syntax) -> float:
    """How many characters past the end of `node` its assertions can see."""
    match node:
        case Concat(parts):
            return _past_all(parts, reach)
        case Union(options):
            return max(map(reach, options))
        case Quantified(body):
            return reach(body)
        case Lookahead(body):
            return cover(body).longest + reach(body)
        case Anchor(at_start=False):
            return 1
    return 0


def reach_back(node: Syntax) -> float:
    """How many characters before the start of `node` its assertions can see."""
    match node:
        case Concat(parts):
            return _past_all(reversed(parts), reach_back)
        case Union(options):
            return max(map(reach_back, options))
        case Quantified(body) | Lookahead(body):
            return reach_back(body)
        case Preceded(span=span):
            return span
        case Anchor(at_start=True):
            return 1
    return 0


def _past_all(parts: Iterable[Syntax], reach_of: Callable[[Syntax], float]) -> float:
    """What one part can see is used up by the parts that come after it in `parts`."""
    furthest: float = 0
    for part in parts:
        furthest = inf if furthest == inf else max(furthest - cover(part).shortest, reach_of(part))
    return furthest
