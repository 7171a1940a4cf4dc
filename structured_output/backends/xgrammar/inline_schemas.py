"""Refuses a `%json` in a Lark grammar if xgrammar would ignore one of its keywords."""

from __future__ import annotations

from typing import Any

from structured_output.constraints.grammars.inline_schemas import subschemas_of
from structured_output.constraints.schema.document import shorten
from structured_output.constraints.schema.formats import FORMATS
from structured_output.constraints.schema.keywords import keywords_of
from structured_output.errors import UnsupportedError

_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_ENFORCED = {
    "object": {"properties", "required", "additionalProperties"},
    "array": {"items", "prefixItems", "minItems", "maxItems"},
    "string": {"minLength", "maxLength", "pattern", "format"},
    "number": _BOUNDS,
    "integer": _BOUNDS,
}


def check_enforced(schemas: list[Any]) -> None:
    for schema in schemas:
        for node, _ in subschemas_of(schema):
            if ignored := _ignored(keywords_of(node)):
                where = shorten(f"{node.pointer}/{ignored[0]}")
                raise UnsupportedError(f"xgrammar cannot enforce {where} in a Lark grammar")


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
