r"""Writes out back-references to a group that has few values: `(a|b)x\1` is `axa|bxb`.

The group must stand before the reference in the same sequence, so that it has surely matched. Dialects differ
on any other reference, and masks do not enforce it.
"""

from __future__ import annotations

from typing import TypeGuard

from structured_output.constraints.regex import nodes
from structured_output.constraints.regex.characters import in_either_case
from structured_output.constraints.regex.nodes import Backreference, Capture, Syntax
from structured_output.language.search import branches
from structured_output.language.terms import ANYTHING, Term, alt, chars, literal, seq

_MAX_COPIES = 256
# In `.*([a-z]).*\1`, any letter so far may be the group. So there is a state for each *set* of values.
_MAX_COPIES_AT_ONCE = 12
_MAX_SPELLINGS = 4_096
_MAX_LENGTH = 1_000
_UNWRITTEN = nodes.Irregular(
    "a back-reference to a group that has many values, or may not have matched", ANYTHING
)


def without_references(node: Syntax) -> Syntax:
    """No Capture and no Backreference is left."""
    return _written(node, is_placed=True, copies=1)


def _written(node: Syntax, *, is_placed: bool, copies: int) -> Syntax:
    """`is_placed` says that `node` can start at only one offset. `copies` of it are being written."""
    match node:
        case Backreference():
            return _UNWRITTEN
        case Capture(body):
            return _written(body, is_placed=is_placed, copies=copies)
        case nodes.Concat(parts):
            return _written_sequence(parts, is_placed=is_placed, copies=copies)
        case nodes.Quantified(high=high) if high > 1:
            is_placed = False
        case nodes.Lookbehind():
            copies = _MAX_COPIES + 1  # ECMA-262 reads it backwards, so a group in it is not yet set.
    return nodes.mapped(node, lambda part: _written(part, is_placed=is_placed, copies=copies))


def _written_sequence(parts: list[Syntax], *, is_placed: bool, copies: int) -> Syntax:
    last_uses = {
        inner.group: index
        for index, part in enumerate(parts)
        for inner in nodes.walk(part)
        if isinstance(inner, Backreference)
    }
    done: list[Syntax] = []
    start = 0
    while start < len(parts):
        end = _end_of_scope(parts, start, last_uses)
        written = _for_each_value(parts[start:end], is_placed=is_placed, copies=copies)
        if written is None:
            end, written = start + 1, _written(parts[start], is_placed=is_placed, copies=copies)
        done.append(written)
        texts = nodes.cover(written)
        is_start = isinstance(written, nodes.Anchor) and written.at_start
        is_placed = is_start or (is_placed and texts.shortest == texts.longest)
        start = end
    return nodes.concat(done)


def _end_of_scope(parts: list[Syntax], start: int, last_uses: dict[int, int]) -> int:
    """The end of the shortest run from `start` that holds all the references to its groups."""
    at, end = start, start + 1
    while at < end:
        if isinstance(part := parts[at], Capture):
            end = max(end, last_uses.get(part.group, at) + 1)
        at += 1
    return end


def _for_each_value(scope: list[Syntax], *, is_placed: bool, copies: int) -> Syntax | None:
    """None unless `scope` is a group with few values, and then what refers to it."""
    capture, *rest = scope
    if not rest or not isinstance(capture, Capture):
        return None
    values = _values(_written(capture.body, is_placed=is_placed, copies=copies))
    if values is None:
        return None
    parts = nodes.walk(nodes.Concat(rest))
    ignores_case = not any(_refers_to(part, capture) and not part.ignores_case for part in parts)
    alike: dict[Term, list[str]] = {}
    for value in values:
        alike.setdefault(_repeated(value, ignores_case=ignores_case), []).append(value)
    is_repeated_at_once = len(rest) == 1 and _refers_to(_unrepeated(rest[0]), capture)
    copies *= max(len(alike), 1)
    if copies > (_MAX_COPIES if is_placed or is_repeated_at_once else _MAX_COPIES_AT_ONCE):
        return None
    options = (
        nodes.concat([alt(map(literal, same)), *(_filled(part, capture, same[0]) for part in rest)])
        for same in alike.values()
    )
    return nodes.union([_written(option, is_placed=is_placed, copies=copies) for option in options])


def _refers_to(node: Syntax, capture: Capture) -> TypeGuard[Backreference]:
    return isinstance(node, Backreference) and node.group == capture.group


def _unrepeated(node: Syntax) -> Syntax:
    return node.body if isinstance(node, nodes.Quantified) else node


def _filled(node: Syntax, capture: Capture, value: str) -> Syntax:
    if _refers_to(node, capture):
        return _repeated(value, ignores_case=node.ignores_case)
    return nodes.mapped(node, lambda part: _filled(part, capture, value))


def _repeated(value: str, *, ignores_case: bool) -> Term:
    if not ignores_case:
        return literal(value)
    return seq(*(chars(in_either_case(((ord(char), ord(char)),))) for char in value))


def _values(body: Syntax) -> list[str] | None:
    """None if there are too many to list, or if they depend on an assertion."""
    if not isinstance(body, Term) or body.longest > _MAX_LENGTH:
        return None
    values: list[str] = []
    begun = [("", body)]
    while begun:
        text, rest = begun.pop()
        if rest.nullable:
            values.append(text)
        for later, ranges in branches(rest).items():
            if len(values) + len(begun) + sum(high - low + 1 for low, high in ranges) > _MAX_SPELLINGS:
                return None
            begun += [(text + chr(point), later) for low, high in ranges for point in range(low, high + 1)]
    return values
