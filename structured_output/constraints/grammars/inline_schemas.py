"""Guards the schemas inside a Lark grammar, which the engine reads itself.

No validator can find their output, so whatever the engine would ignore is refused.
"""

from __future__ import annotations

from typing import Any

from structured_output.constraints.grammars.lark_limits import inline_schema_offsets
from structured_output.constraints.json_text import parse_json_at
from structured_output.constraints.schema.assertions import own_cases
from structured_output.constraints.schema.document import Document, Node, shorten
from structured_output.constraints.schema.formats import FORMATS
from structured_output.constraints.schema.keywords import keywords_of
from structured_output.errors import StructuredOutputError, UnsupportedError
from structured_output.limits import Limits

_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_ENFORCED = {
    "object": {"properties", "required", "additionalProperties"},
    "array": {"items", "prefixItems", "minItems", "maxItems"},
    "string": {"minLength", "maxLength", "pattern", "format"},
    "number": _BOUNDS,
    "integer": _BOUNDS,
}
_LAX_OPTIONS = ("lenient", "coerce_one_of")


def check_inline_schemas(lark: str, limits: Limits, *, for_xgrammar: bool) -> None:
    """The limits hold for a `%json` in a Lark grammar too, on either engine."""
    for offset in inline_schema_offsets(lark):
        schema = parse_json_at(lark, offset, "schema after %json", limits)
        options = schema.get("x-guidance")
        for name in _LAX_OPTIONS:
            if isinstance(options, dict) and options.get(name):
                raise StructuredOutputError(f"%json/x-guidance/{name} would switch enforcement off")
        where = _first_ignored(schema, "%json", limits)
        if where and for_xgrammar:
            raise UnsupportedError(f"xgrammar cannot enforce {where} in a Lark grammar")


def _first_ignored(schema: Any, pointer: str, limits: Limits) -> str | None:
    first = None
    root = Document(schema, pointer).root
    depths = {root: 0}
    nodes = [root]
    for node in nodes:
        limits.check("max_depth", depths[node], "the depth of the schema through its references")
        own_cases(node, limits)
        if first is None and (ignored := _ignored(keywords_of(node))):
            first = shorten(f"{node.pointer}/{ignored[0]}")
        for value in keywords_of(node).values():
            children = (
                value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
            )
            for child in children:
                if isinstance(child, Node) and child not in depths:
                    depths[child] = depths[node] + 1
                    nodes.append(child)
    return first


def _ignored(keywords: dict[str, Any]) -> list[str]:
    stated = [
        name
        for name, value in keywords.items()
        if not (name == "format" and value not in FORMATS) and not (name == "uniqueItems" and not value)
    ]
    for alone in ("$ref", "const", "enum", "anyOf"):
        if alone in keywords:
            return [name for name in stated if name not in (alone, "type")]
    types = keywords.get("type") or ["object"] * ("properties" in keywords) + ["array"] * (
        "items" in keywords
    )
    enforced = {"type"}.union(*(_ENFORCED.get(name, ()) for name in types))
    if "pattern" in stated or "format" in stated:
        enforced -= {"minLength", "maxLength", "pattern" if "format" in stated else ""}
    if not set(keywords.get("required", ())) <= set(keywords.get("properties", ())):
        enforced.discard("required")
    return [name for name in stated if name not in enforced]
