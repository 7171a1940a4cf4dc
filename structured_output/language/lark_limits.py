"""Looks over a Lark grammar, which the engines parse themselves."""

from __future__ import annotations

import re
from itertools import accumulate

from structured_output.limits import Limits

_OPAQUE = re.compile(r'"(?:[^"\\\n]|\\.)*+"|(?://|#)[^\n]*+|/(?:[^/\\\n]|\\.)++/')
_DEFINITION = re.compile(r"^[ \t]*+[?!]?([\w-]++)(?:\[[^\]\n]*+\]|\.\d++)?[ \t]*+:", re.MULTILINE)
_COUNT = re.compile(r"(?:[{~]|(?<=[\d{])(?:,|\.\.))\s*+(\d{1,30})")
_TOKEN_IDS = re.compile(r"<\[([\d,\s^*-]++)\]>")


def check_lark(source: str, limits: Limits) -> None:
    bare = _OPAQUE.sub(" ", source)
    unquoted = _OPAQUE.sub(lambda found: found[0] if found[0][0] == "/" else " ", source)
    brackets = re.findall(r"[()]", re.sub(r"\\.", "", unquoted))
    depth = max(accumulate(1 if char == "(" else -1 for char in brackets), default=0)
    limits.check("max_nesting", depth, "the nesting of the grammar")
    counts = _COUNT.findall(_TOKEN_IDS.sub("", unquoted))
    limits.check("max_repeat", max(map(int, counts), default=0), "a repeat count in the grammar")
    pieces = _DEFINITION.split(bare)
    bodies = dict(zip(pieces[1::2], pieces[2::2], strict=True))
    limits.check("max_rules", len(bodies), "the grammar")
    level, distance = {"start"}, 0
    while (
        level := {name for used in level for name in re.findall(r"[\w-]+", bodies.pop(used, ""))}
        & bodies.keys()
    ):
        distance += 1
        limits.check("max_depth", distance, "the chain of rules")


def ids_named(source: str, candidates: frozenset[int]) -> frozenset[int]:
    """The `candidates` that a `<[1,5-9]>` in the grammar may cover."""
    named: set[int] = set()
    for listed in _TOKEN_IDS.findall(source):
        if "^" in listed or "*" in listed:
            return candidates
        for low, high in re.findall(r"(\d{1,9})(?:\s*-\s*(\d{1,9}))?", listed):
            named.update(token for token in candidates if int(low) <= token <= int(high or low))
    return frozenset(named)
