"""Looks over a Lark grammar that an engine will read itself, for what would stall or crash that engine."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from structured_output.constraints.grammars.endless import check_ends
from structured_output.constraints.grammars.lark_outline import Bodies, bodies_of, outlined
from structured_output.constraints.grammars.lark_pieces import Piece, check_nesting, pieces_of
from structured_output.errors import StructuredOutputError
from structured_output.limits import Limits

_COUNT = re.compile(r"(?:[{~]|(?<=[\d{])(?:,|\.\.))\s*+(\d{1,30})")
_SCHEMA_START = re.compile(r"\s*+(?=\{)")


def check_lark(source: str, limits: Limits) -> None:
    pieces = list(pieces_of(source))
    check_nesting(pieces, limits)
    _check_counts(pieces, limits)
    bodies = bodies_of(pieces)
    limits.check("max_rules", len(bodies), "the grammar")
    uses = {name: _names_in(body, bodies) for name, body in bodies.items()}
    _check_terminals(uses, limits)
    _check_depth(uses, limits)
    _check_empty_cycles(bodies, uses)
    # A nested grammar has names of its own, and a directive may add to a rule.
    is_outlined = not any(piece[0] in ("%lark", "%extend", "%override") for piece in pieces)
    if is_outlined and "start" in bodies and _find_cycle(uses):
        rules = outlined(bodies)
        check_ends(rules["start"], {rule: name for name, rule in rules.items()})


def _names_in(body: list[Piece], bodies: Bodies) -> list[str]:
    return [piece[0] for piece in body if piece[0] in bodies]


def _check_counts(pieces: list[Piece], limits: Limits) -> None:
    unquoted = "".join(" " if piece.lastgroup in ("string", "token") else piece[0] for piece in pieces)
    most = max(map(int, _COUNT.findall(unquoted)), default=0)
    limits.check("max_repeat", most, "a repeat count in the grammar")


def _check_terminals(uses: dict[str, list[str]], limits: Limits) -> None:
    """A terminal is written out wherever another uses it, so each of a few lines can double the size."""
    terminals = {name: used for name, used in uses.items() if name.isupper()}
    sizes: dict[str, int] = {}
    with suppress(CycleError):  # The engines refuse a recursive terminal.
        for name in TopologicalSorter(terminals).static_order():
            sizes[name] = 1 + sum(sizes[used] for used in terminals.get(name, ()))
            limits.check("max_size", sizes[name], "the size of a terminal with its parts written out")


def _check_depth(uses: dict[str, list[str]], limits: Limits) -> None:
    unseen = dict(uses)
    level, distance = {"start"}, 0
    while level := {name for user in level for name in unseen.pop(user, ())} & unseen.keys():
        distance += 1
        limits.check("max_depth", distance, "the chain of rules")


def _check_empty_cycles(bodies: Bodies, uses: dict[str, list[str]]) -> None:
    """A rule that is nothing but itself, such as `x: x*`, crashes xgrammar."""
    wrappers = {
        name: uses[name]
        for name, body in bodies.items()
        if len(set(uses[name])) == 1
        and all(piece.lastgroup in ("name", "sign") or piece[0] == '""' for piece in body)
    }
    if cycle := _find_cycle(wrappers):
        raise StructuredOutputError(f"invalid grammar: the rule {cycle[0][:40]!r} holds nothing but itself")


def _find_cycle(uses: Mapping[str, Iterable[str]]) -> list[str]:
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def inline_schema_offsets(source: str) -> Iterator[int]:
    """Where the schema after each `%json` starts."""
    for piece in pieces_of(source):
        if piece[0] == "%json" and (space := _SCHEMA_START.match(source, piece.end())):
            yield space.end()


def ids_named(source: str, candidates: frozenset[int]) -> frozenset[int]:
    """The `candidates` that a `<[1,5-9]>` in the grammar may cover."""
    named: set[int] = set()
    for listed in (piece[0] for piece in pieces_of(source) if piece[0].startswith("<[")):
        if "^" in listed or "*" in listed:
            return candidates
        for low, high in re.findall(r"(\d{1,9})(?:\s*-\s*(\d{1,9}))?", listed):
            named.update(token for token in candidates if int(low) <= token <= int(high or low))
    return frozenset(named)
