"""Reads the keywords that speak of one value directly, with no `allOf`, `not` or the like."""

from __future__ import annotations

from collections.abc import Collection
from math import inf
from typing import Any

from structured_output.constraints.regex import nodes
from structured_output.constraints.regex.patterns import Pattern, read_pattern
from structured_output.constraints.regex.syntax import RegexParser
from structured_output.constraints.schema.cases import (
    BOOLEANS,
    EVERYTHING,
    NULL,
    Array,
    Case,
    Constant,
    Contains,
    Number,
    Object,
    OtherKeys,
    Slot,
    String,
    as_written,
    join,
    meet,
)
from structured_output.constraints.schema.document import FALSE, TRUE, Node, escape, shorten
from structured_output.constraints.schema.formats import FORMATS, MAX_LENGTHS, format_term
from structured_output.constraints.schema.keywords import DEPENDENCIES, keywords_of
from structured_output.constraints.schema.pydantic_cases import as_pydantic_reads
from structured_output.constraints.schema.pydantic_keyword import PYDANTIC
from structured_output.errors import StructuredOutputError
from structured_output.language.terms import NOTHING, Term, alt, both
from structured_output.limits import Limits

APPLICATORS = frozenset(["$ref", "allOf", "anyOf", "oneOf", "not", "if", *DEPENDENCIES])
_ALL_TYPES = ("null", "boolean", "number", "string", "array", "object")
_OF_TYPE: dict[str, list[Case]] = {
    "null": [NULL],
    "boolean": [*BOOLEANS],
    "integer": [Number(whole=True)],
    "number": [Number()],
    "string": [String()],
    "array": [Array()],
    "object": [Object()],
}
"""Most subschemas state only a type. Their values are written once, since they have the very same list."""


def slot_of(node: Node | None) -> Slot:
    return () if node is None or node is TRUE else (node,)


def own_cases(node: Node, limits: Limits, *, whole_patterns: bool = False) -> list[Case]:
    """With `whole_patterns`, a pattern that has no anchor must match the whole string or key."""
    keywords = keywords_of(node)
    if APPLICATORS.issuperset(keywords):
        return EVERYTHING
    if len(keywords) == 1 and len(types := keywords.get("type", ())) == 1:
        return _OF_TYPE[types[0]]
    cases: list[Case] = []
    for name in dict.fromkeys(keywords.get("type", _ALL_TYPES)):
        if name == "string":
            cases += _string(node, keywords, limits, whole_patterns)
        elif name == "object":
            cases += _object(node, keywords, limits, whole_patterns)
        elif name == "array":
            cases += _array(node, keywords, limits)
        elif name in ("number", "integer"):
            cases += _number(node, keywords, name == "integer")
        else:
            cases += [NULL] if name == "null" else BOOLEANS
    if PYDANTIC in keywords:
        cases = as_pydantic_reads(cases, node, limits)
    if "enum" in keywords:
        limits.check("max_choices", len(keywords["enum"]), f"the enum at {shorten(node.pointer)}/enum")
        cases = meet(cases, _constants(node, keywords["enum"]))
    if "const" in keywords:
        cases = meet(cases, _constants(node, [keywords["const"]]))
    return cases


def inferred_type(node: Node) -> type[Object | Array] | None:
    """The type that xgrammar takes a subschema to have if it states none."""
    keywords = keywords_of(node).keys()
    if keywords & {"type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"}:
        return None
    if keywords & {"properties", "additionalProperties", "unevaluatedProperties"}:
        return Object
    return Array if keywords & {"items", "prefixItems", "unevaluatedItems"} else None


def pattern_of(node: Node, path: str, source: str, limits: Limits) -> Pattern:
    try:
        return read_pattern(source, limits, search=True)
    except StructuredOutputError as error:
        node.fail(path, str(error))


def _as_whole(source: str, limits: Limits) -> Pattern:
    """An author who wrote one anchor has said what the other end means."""
    has_anchor = any(
        isinstance(part, nodes.Anchor) for part in nodes.walk(RegexParser(source, limits).parse())
    )
    return read_pattern(source, limits, search=has_anchor)


def _matched_in_part(sources: Collection[str], limits: Limits) -> Term:
    """The keys in which one of these patterns matches, and which none matches whole."""
    matched = alt(read_pattern(source, limits, search=True).term for source in sources)
    return both([matched], alt(_as_whole(source, limits).term for source in sources))


def _constants(node: Node, values: list[Any]) -> list[Case]:
    def exactly(value: Any) -> Slot:
        part = Node({}, node.pointer, node.base, node.document)
        part.keywords = {"const": value}
        return (part,)

    cases: list[Case] = []
    if strings := tuple(value for value in values if type(value) is str):
        cases.append(String(among=strings))
    if numbers := tuple(value for value in values if type(value) in (int, float)):
        cases.append(Number(among=numbers))
    for value in values:
        if value is None or type(value) is bool:
            cases.append(NULL if value is None else Constant(str(value).lower()))
        elif type(value) is list:
            cases.append(Array(tuple(map(exactly, value)), (FALSE,), len(value), len(value)))
        elif type(value) is dict:
            properties = {name: exactly(item) for name, item in value.items()}
            cases.append(Object(properties, tuple(value), (OtherKeys((), (FALSE,), node.pointer),)))
    return cases


def _number(node: Node, keywords: dict[str, Any], whole: bool) -> list[Case]:
    above, below = keywords.get("exclusiveMinimum", -inf), keywords.get("exclusiveMaximum", inf)
    low, high = max(keywords.get("minimum", -inf), above), min(keywords.get("maximum", inf), below)
    excluded = tuple(bound for bound in (above, below) if abs(bound) != inf)
    step = keywords.get("multipleOf")
    steps = ((as_written(step), f"{node.pointer}/multipleOf"),) if step else ()
    return [Number(low, high, excluded, whole or None, steps)] if low <= high else []


def _pointers(node: Node, *names: str) -> tuple[str, ...]:
    keywords = keywords_of(node)
    return tuple([f"{node.pointer}/{name}" for name in names if name in keywords])


def _bounds(
    node: Node, keywords: dict[str, Any], noun: str, limits: Limits
) -> tuple[int, float, tuple[str, ...]]:
    """The least and most count. A most that masks cannot count up to is given as a loose pointer."""
    if low := keywords.get(f"min{noun}", 0):
        limits.check("max_repeat", low, f"the count at {shorten(node.pointer)}/min{noun}")
    high = keywords.get(f"max{noun}", inf)
    if limits.max_repeat < high < inf:
        return low, inf, (f"{node.pointer}/max{noun}",)
    return low, high, ()


def _string(node: Node, keywords: dict[str, Any], limits: Limits, whole_patterns: bool) -> list[Case]:
    low, high, uncounted = _bounds(node, keywords, "Length", limits)
    shapes, loose = [], []
    lengths = _pointers(node, "minLength", "maxLength")
    if "pattern" in keywords:
        pattern = pattern_of(node, "pattern", keywords["pattern"], limits)
        if whole_patterns and keywords.keys().isdisjoint(("enum", "const")):
            pattern = _as_whole(keywords["pattern"], limits)
        shapes.append((pattern.term, f"{node.pointer}/pattern"))
        if pattern.inexact:
            loose.append(f"{node.pointer}/pattern")
    if (name := keywords.get("format")) in FORMATS:
        shapes.append((format_term(name), f"{node.pointer}/format"))
        if MAX_LENGTHS.get(name, inf) < high:
            high, lengths = MAX_LENGTHS[name], (*lengths, f"{node.pointer}/format")
    elif name == "regex":
        loose.append(f"{node.pointer}/format")
    if min([high, *(term.longest for term, _ in shapes)]) > limits.max_repeat:
        loose += uncounted
    return [String(low, high, tuple(shapes), None, tuple(loose), lengths)] if low <= high else []


def _unevaluated(node: Node, keyword: str, direct: str, *rivals: str) -> tuple[Node | None, tuple[str, ...]]:
    """The schema for what is left over, and a loose pointer if that depends on other subschemas."""
    keywords = keywords_of(node)
    if direct in keywords or keywords.get(keyword, TRUE) is TRUE:
        return keywords.get(direct, keywords.get(keyword)), ()
    if APPLICATORS.union(rivals).isdisjoint(keywords):
        return keywords[keyword], ()
    return None, (f"{node.pointer}/{keyword}",)


def _array(node: Node, keywords: dict[str, Any], limits: Limits) -> list[Case]:
    low, high, uncounted = _bounds(node, keywords, "Items", limits)
    rest, loose = _unevaluated(node, "unevaluatedItems", "items", "contains")
    prefix = tuple(map(slot_of, keywords.get("prefixItems", ())))
    unique = (f"{node.pointer}/uniqueItems",) if keywords.get("uniqueItems") else ()
    contains: tuple[Contains, ...] = ()
    least, most = keywords.get("minContains", 1), keywords.get("maxContains", inf)
    if "contains" in keywords and (least or most < inf):
        contains = (Contains(slot_of(keywords["contains"]), least, most, f"{node.pointer}/contains"),)
    return (
        [Array(prefix, slot_of(rest), low, high, unique, contains, loose + uncounted)] if low <= high else []
    )


def _object(node: Node, keywords: dict[str, Any], limits: Limits, whole_patterns: bool) -> list[Case]:
    low, high, uncounted = _bounds(node, keywords, "Properties", limits)
    additional, loose = _unevaluated(node, "unevaluatedProperties", "additionalProperties")
    patterns = []
    for source, child in keywords.get("patternProperties", {}).items():
        path = f"patternProperties/{escape(source)}"
        term, inexact = pattern_of(node, path, source, limits)
        patterns.append((term, () if inexact else slot_of(child)))
        if inexact:
            loose += (f"{node.pointer}/{path}",)
    properties = {name: slot_of(child) for name, child in keywords.get("properties", {}).items()}
    for term, slot in patterns:
        properties |= {name: join(own, slot) for name, own in properties.items() if term.matches(name)}
    others: tuple[OtherKeys, ...] = ()
    if patterns or additional:
        keyword = "patternProperties" if patterns else "additionalProperties"
        pointer = f"{node.pointer}/{keyword}"
        avoided = (
            _matched_in_part(keywords["patternProperties"], limits)
            if whole_patterns and patterns
            else NOTHING
        )
        others = (OtherKeys(tuple(patterns), slot_of(additional), pointer, additional is not None, avoided),)
    required = tuple(dict.fromkeys(keywords.get("required", ())))
    counts = _pointers(node, "minProperties", "maxProperties")
    case = Object(
        properties,
        required,
        others,
        low=low,
        high=high,
        counts=counts,
        loose=loose + uncounted,
        has_list="properties" in keywords,
        declared=tuple([name for name, slot in properties.items() if FALSE not in slot]),
    )
    return [case] if max(low, len(required)) <= high else []
