"""Mistakes in a JSON schema."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from structured_output.constraints.schema.cases import Object
from structured_output.constraints.schema.document import FALSE, Document, Node, escape, shorten
from structured_output.constraints.schema.keywords import keywords_of
from structured_output.constraints.schema.pydantic_keyword import PYDANTIC
from structured_output.constraints.schema.repairs import TYPES
from structured_output.constraints.schema.style import Style
from structured_output.constraints.schema.unsatisfiable import conjuncts, why_forbidden, why_no_value
from structured_output.constraints.schema.wording import likely, listed, shown
from structured_output.constraints.schema.writer import Writer
from structured_output.constraints.wrappers import unwrapped
from structured_output.testing.mistakes.not_schemas import why_no_schema
from structured_output.testing.mistakes.patterns import in_regex
from structured_output.testing.mistakes.spelling import Finding, ignored_keywords
from structured_output.testing.outline import LIMITS

_MAX_SEARCHES = 20
_MISPLACED = ("additionalProperties", "unevaluatedProperties", "uniqueItems", "nullable")


def in_schema(raw: Any, pointer: str, style: Style) -> Iterator[str]:
    root = Document(unwrapped(raw), pointer).root
    if problem := why_no_schema(root):
        yield f"{pointer or 'the schema'} {problem}"
    nodes = _subschemas(root)
    for node in nodes:
        for path, problem in (*ignored_keywords(node), *_in_patterns(node), *_in_properties(node, nodes)):
            yield f"{shorten(f'{node.pointer}/{path}')}: {problem}"
    yield from _without_values(list(nodes), style)


def _subschemas(root: Node) -> dict[Node, None]:
    """Those that count. A definition that nothing refers to does not."""
    found: dict[Node, None] = {}
    todo: list[Any] = [root]
    while todo:
        item = todo.pop()
        if isinstance(item, Node) and item not in found and not isinstance(item.raw, bool):
            found[item] = None
            todo += reversed(
                [value for name, value in keywords_of(item).items() if name not in ("enum", "const")]
            )
        elif isinstance(item, dict | list):
            todo += reversed(list(item.values()) if isinstance(item, dict) else item)
    return found


def _in_patterns(node: Node) -> Iterator[Finding]:
    keywords = keywords_of(node)
    for warning in in_regex(keywords.get(PYDANTIC, keywords).get("pattern", "")):
        yield "pattern", warning
    for pattern in keywords.get("patternProperties", ()):
        for warning in in_regex(pattern):
            yield f"patternProperties/{escape(pattern)}", warning


def _in_properties(node: Node, used: dict[Node, None]) -> Iterator[Finding]:
    keywords = keywords_of(node)
    properties, required = keywords.get("properties", {}), keywords.get("required", ())
    for name in _MISPLACED:
        if name in properties and isinstance(properties[name].raw, bool):
            yield f"properties/{name}", "this declares a key of that name; the keyword belongs one level up"
    declared = {name for part in conjuncts((node,)) for name in keywords_of(part).get("properties", ())}
    undeclared = [name for name in required if name not in declared]
    optional = properties.keys() - set(required)
    # Each search for a likely key looks at all the others.
    for name in undeclared[:_MAX_SEARCHES] if optional else ():
        if meant := likely(name, sorted(optional), closeness=0.9):
            yield "required", f"{shown(name)} is required but not declared; did you mean {shown(meant)}?"
    if optional and (others := undeclared[_MAX_SEARCHES:]):
        yield "required", f"these are required but not declared: {listed(list(map(shown, others)), 'and')}"
    if keywords.get("type") == ["object"] and not declared and "patternProperties" not in keywords:
        strays = [key for key, value in node.raw.items() if key not in keywords and _looks_like_schema(value)]
        if strays := [key for key in strays if node.child(node.raw[key], escape(key)) not in used]:
            keys = listed([shown(key) for key in strays], "and", most=4)
            yield escape(strays[0]), f'a key\'s schema is ignored unless it is under "properties": {keys}'


def _looks_like_schema(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") in TYPES


def _without_values(nodes: list[Node], style: Style) -> Iterator[str]:
    """The properties and items that no value fits."""
    if not nodes:
        return
    writer = Writer(nodes[0], style, LIMITS)
    parts = [part for node in nodes for part in _parts(node) if not _is_meant_to_be_empty(part)]
    for part in parts:
        writer.value((part,))
    writer.settle_all()
    for part in (nodes[0], *parts):
        if writer.has_no_value((part,)):
            yield why_no_value((part,), writer)
    for node in nodes:
        cases = [case for case in writer.solver.cases((node,)) if isinstance(case, Object)]
        if len(cases) == 1 and "allOf" in keywords_of(node):
            [case] = cases
            if shut_out := [name for name in case.declared if why_forbidden(case, name)]:
                keys = listed([shown(name) for name in shut_out], "or", most=4)
                reason = why_forbidden(case, shut_out[0])
                yield f"{shorten(node.pointer)}/allOf: no value fits the key {keys}: {reason}"


def _parts(node: Node) -> list[Node]:
    keywords = keywords_of(node)
    items = [keywords["items"]] if "items" in keywords else []
    return [*keywords.get("properties", {}).values(), *keywords.get("prefixItems", ()), *items]


def _is_meant_to_be_empty(node: Node) -> bool:
    """`false` and `{"not": {}}` are the usual ways to forbid a key."""
    for part in conjuncts((node,)):
        negated = keywords_of(part).get("not")
        if part is FALSE or (negated is not None and not keywords_of(negated)):
            return True
    return False
