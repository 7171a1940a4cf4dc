"""Looks over the text of a Lark grammar in any dialect, before `lark` or an engine parses it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate

from structured_output.constraints.grammars.lark_outline import endless_rules
from structured_output.errors import StructuredOutputError
from structured_output.limits import Limits
from structured_output.pacing import checkpoint

# A closing mark is optional, or a line of unclosed ones would take quadratic time.
_OPAQUE = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|(?://|#)[^\n]*+|/(?:[^/\\\n]|\\.)++/?')
_INLINE_SCHEMA = re.compile(rf"%json\s*+(?=\{{)|{_OPAQUE.pattern}")
_NO_TEXT = ("//", "#", '""')
_NOT_BODY = re.compile(r"->[^\n]*+|^[ \t]*+%[^\n]*+", re.MULTILINE)
_NAME = re.compile(r"[\w-]+")
_DEFINITION = re.compile(r"^[ \t]*+[?!]?([\w-]++)(?:\[[^\]\n]*+\]|\.\d++)?[ \t]*+:", re.MULTILINE)
_COUNT = re.compile(r"(?:[{~]|(?<=[\d{])(?:,|\.\.))\s*+(\d{1,30})")
_TOKEN_IDS = re.compile(r"<\[([\d,\s^*-]++)\]>")


def check_lark(source: str, limits: Limits) -> None:
    """For a grammar that an engine will read itself."""
    check_lark_size(source, limits)
    bare = _bare(source)
    bodies = _bodies(bare)
    uses = _uses(bodies)
    _check_empty_cycles(bodies)
    # A nested grammar has names of its own, and a directive may add to a rule.
    if _find_cycle(uses) and not re.search("%(?:lark|extend|override)", bare):
        endless = endless_rules({name: _NOT_BODY.sub("", body) for name, body in bodies.items()})
        if "start" in endless:
            name = next((name for name in endless if name in uses[name]), "start")[:40]
            raise StructuredOutputError(f"unsatisfiable grammar: the rule {name!r} can never end")


def check_lark_size(source: str, limits: Limits) -> None:
    unquoted = _OPAQUE.sub(lambda found: found[0] if found[0][0] == "/" else " ", source)
    brackets = re.findall(r"[()]", re.sub(r"\\.", "", unquoted))
    depth = max(accumulate(1 if char == "(" else -1 for char in brackets), default=0)
    limits.check("max_nesting", depth, "the nesting of the grammar")
    checkpoint()
    counts = _COUNT.findall(_TOKEN_IDS.sub("", unquoted))
    limits.check("max_repeat", max(map(int, counts), default=0), "a repeat count in the grammar")
    bodies = _bodies(_bare(source))
    limits.check("max_rules", len(bodies), "the grammar")
    uses = _uses(bodies)
    _check_terminals(uses, limits)
    level, distance = {"start"}, 0
    while level := {name for user in level for name in uses.pop(user, ())} & uses.keys():
        distance += 1
        limits.check("max_depth", distance, "the chain of rules")


def _bare(source: str) -> str:
    """`source` with no comments, and a lone `"` for each string and regex."""
    return _OPAQUE.sub(lambda found: " " if found[0].startswith(_NO_TEXT) else ' " ', source)


def _bodies(bare: str) -> dict[str, str]:
    checkpoint()
    pieces = _DEFINITION.split(bare)
    return dict(zip(pieces[1::2], pieces[2::2], strict=True))


def _uses(bodies: dict[str, str]) -> dict[str, list[str]]:
    checkpoint()
    return {name: [used for used in _NAME.findall(body) if used in bodies] for name, body in bodies.items()}


def _find_cycle(uses: Mapping[str, Iterable[str]]) -> list[str]:
    checkpoint()
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def _check_terminals(uses: dict[str, list[str]], limits: Limits) -> None:
    """A terminal is written out wherever another uses it, so each of a few lines can double the size."""
    terminals = {name: used for name, used in uses.items() if name.isupper()}
    sizes: dict[str, int] = {}
    with suppress(CycleError):  # The engines refuse a recursive terminal.
        for name in TopologicalSorter(terminals).static_order():
            sizes[name] = 1 + sum(sizes[used] for used in terminals.get(name, ()))
            limits.check("max_size", sizes[name], "the size of a terminal with its parts written out")


def _check_empty_cycles(bodies: dict[str, str]) -> None:
    """A rule that is nothing but itself, such as `x: x*`, crashes xgrammar."""
    wrappers = {}
    for name, body in bodies.items():
        body = _NOT_BODY.sub("", body)
        if (
            not any(mark in body for mark in '"<%')
            and len(used := set(_NAME.findall(body)) & bodies.keys()) == 1
        ):
            wrappers[name] = used
    if cycle := _find_cycle(wrappers):
        raise StructuredOutputError(f"invalid grammar: the rule {cycle[0][:40]!r} holds nothing but itself")


def inline_schema_offsets(source: str) -> Iterator[int]:
    """Where the schema after each `%json` starts."""
    return (found.end() for found in _INLINE_SCHEMA.finditer(source) if found[0][0] == "%")


def ids_named(source: str, candidates: frozenset[int]) -> frozenset[int]:
    """The `candidates` that a `<[1,5-9]>` in the grammar may cover."""
    named: set[int] = set()
    for listed in _TOKEN_IDS.findall(source):
        if "^" in listed or "*" in listed:
            return candidates
        for low, high in re.findall(r"(\d{1,9})(?:\s*-\s*(\d{1,9}))?", listed):
            checkpoint()
            named.update(token for token in candidates if int(low) <= token <= int(high or low))
    return frozenset(named)
