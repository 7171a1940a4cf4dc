"""Names the place and the cause when no value fits a schema."""

from __future__ import annotations

from collections.abc import Collection
from typing import Protocol

from structured_output.constraints.schema.cases import Array, Case, Number, Object, Slot
from structured_output.constraints.schema.document import FALSE, Node, shorten
from structured_output.constraints.schema.keywords import keywords_of
from structured_output.constraints.schema.numbers import has_no_number
from structured_output.constraints.schema.solver import Solver
from structured_output.constraints.schema.style import Style
from structured_output.constraints.schema.wording import likely, listed, shown

_MAX_KEYWORDS = 40
# Without one of these, a keyword beside it would forbid more. So they are never left out, nor blamed.
_CONTEXT = frozenset(["properties", "patternProperties", "prefixItems", "then", "else", "minContains"])
_LINKS = frozenset(["$ref", "allOf"])


class Written(Protocol):
    """A writer whose rules are settled."""

    solver: Solver
    style: Style

    def cases(self, slot: Slot) -> list[Case]: ...

    def has_no_value(self, slot: Slot) -> bool: ...


def why_no_value(slot: Slot, writer: Written) -> str:
    """Follows the required parts that have no value, down to the innermost."""
    pointer, seen = "", set()
    while True:
        seen.add(slot)
        pointer = next((node.pointer for node in slot if isinstance(node, Node) and node.pointer), pointer)
        empty = (part for part in _needed(slot, writer) if FALSE not in part and writer.has_no_value(part))
        inner = next(empty, None)
        if inner is None or inner in seen:
            break
        slot = inner
    problem = f"no value fits at {shorten(pointer) or 'the root'}"
    numbers = (case for case in writer.solver.cases(slot) if isinstance(case, Number))
    if not all(map(has_no_number, numbers)):
        problem += f" within max_digits={writer.style.max_digits}"
    if writer.style.require_all:
        problem += " with require_all=True"
    if inner is not None:
        return f"{problem}: it must hold another of itself, without end"
    cause = _forbidden_key(slot, writer) or _conflict(slot, pointer, writer.solver)
    return f"{problem}: {cause}" if cause else problem


def conjuncts(slot: Slot) -> list[Node]:
    """The subschemas of `slot`, with those that they bring in by `$ref` and `allOf`."""
    nodes = [node for node in slot if isinstance(node, Node)]
    seen = set(nodes)
    for node in nodes:
        keywords = keywords_of(node)
        for linked in (keywords.get("$ref"), *keywords.get("allOf", ())):
            if linked is not None and linked not in seen:
                seen.add(linked)
                nodes.append(linked)
    return nodes


def with_keywords(node: Node, names: Collection[str]) -> Node:
    """A subschema in the place of `node`, with only these of its keywords."""
    part = Node({}, node.pointer, node.base, node.document)
    part.keywords = {name: value for name, value in keywords_of(node).items() if name in names}
    return part


def _needed(slot: Slot, writer: Written) -> list[Slot]:
    needed: list[Slot] = []
    for case in writer.cases(slot):
        if isinstance(case, Object):
            needed += map(case.slot, case.required)
        elif isinstance(case, Array):
            needed += map(case.item, range(min(case.low, len(case.prefix) + 1)))
    return needed


def _forbidden_key(slot: Slot, writer: Written) -> str | None:
    for case in writer.cases(slot):
        if not isinstance(case, Object):
            continue
        for name in case.required:
            if reason := why_forbidden(case, name):
                return f"the key {shown(name)} is required, but {reason}"
            if any(keywords_of(node).get("properties", {}).get(name) is FALSE for node in conjuncts(slot)):
                return f"the key {shown(name)} is required, but its schema is false"
    return None


def why_forbidden(case: Object, name: str) -> str | None:
    """Why the object can have no key called `name`, if its closure or its `propertyNames` is the cause."""
    if not case.names.matches(name):
        return f"{shorten(case.name_pointers[0])} does not allow that name"
    closing = [keys.pointer for keys in case.others if FALSE in keys.slot(name)]
    if not closing or FALSE not in case.slot(name):
        return None
    if name in case.declared:
        return f"it is declared outside the subschema that {shorten(closing[0])} closes"
    reason = f"it is not declared, and {shorten(closing[0])} allows no other key"
    meant = likely(name, [key for key in case.declared if key not in case.required])
    return f"{reason}; did you mean {shown(meant)}?" if meant else reason


def _conflict(slot: Slot, pointer: str, solver: Solver) -> str | None:
    """Leaves out each keyword in turn. Those without which some value would fit are the cause."""
    nodes = conjuncts(slot)
    if any(node.raw is False for node in nodes):
        return "the schema is false"
    keywords = [(node, name) for node in nodes for name in keywords_of(node) if name not in _CONTEXT | _LINKS]

    def conflict(kept: list[tuple[Node, str]]) -> bool:
        parts = [
            with_keywords(node, _CONTEXT | {name for owner, name in kept if owner is node}) for node in nodes
        ]
        return all(map(solver.is_empty, solver.cases(tuple(parts))))

    if len(nodes) + len(keywords) > _MAX_KEYWORDS or not conflict(keywords):
        return None
    for keyword in list(keywords):
        if conflict(others := [other for other in keywords if other != keyword]):
            keywords = others
    stated = [_stated(node, name, pointer) for node, name in keywords]
    return f"{listed(stated, 'and')} {'cannot hold together' if len(stated) > 1 else 'allows nothing'}"


def _stated(node: Node, keyword: str, pointer: str) -> str:
    value = node.raw.get(keyword, keywords_of(node)[keyword])
    is_schema = isinstance(value, dict | Node) or keyword in ("anyOf", "oneOf")
    stated = keyword if is_schema else f"{keyword} {shown(value)}"
    return stated if node.pointer == pointer else f"{stated} at {shorten(node.pointer) or 'the root'}"
