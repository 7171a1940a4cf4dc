"""Documents that are taken for a schema and are none. Unknown keywords are legal, so they allow anything."""

from __future__ import annotations

from typing import Any

from structured_output.constraints.schema.document import Node
from structured_output.constraints.schema.keywords import keywords_of
from structured_output.constraints.schema.repairs import TYPES
from structured_output.constraints.schema.wording import listed, shown
from structured_output.testing.mistakes.spelling import ignored_keywords

_ANNOTATIONS = ("title", "description", "default", "examples", "id", "deprecated", "readOnly", "writeOnly")
_DEFINITIONS = ("$defs", "definitions")
# Data has keys of these names too, and as keywords they say nothing about an object.
_ALSO_IN_DATA = {"items", "prefixItems", "format", "pattern", "minimum", "maximum"}
_TYPE_NAMES = (*TYPES, "str", "int", "float", "bool", "list", "dict")


def why_no_schema(root: Node) -> str | None:
    """None unless `root` has something in it, and yet says nothing about an object's keys."""
    raw, keywords = root.raw, keywords_of(root)
    if not isinstance(raw, dict):
        return None
    strays = {
        key: value for key, value in raw.items() if key not in keywords and not _is_annotation(key, value)
    }
    if strays and strays.keys() <= dict(ignored_keywords(root)).keys():
        return None  # Each is a keyword with a slip in it, and has a warning of its own.
    if keywords == {"type": ["object"]} and (named := _naming_types(strays)):
        return f"constrains no key: {_how_to_declare(named)}"
    if keywords.keys() - _ALSO_IN_DATA or (keywords and len(strays) <= len(keywords)):
        return None
    if "openapi" in raw or "swagger" in raw:
        return "constrains nothing: it is a whole OpenAPI document; pass one of its schemas"
    if declared := [shown(key) for key, value in strays.items() if _is_schema(value)]:
        return f'constrains nothing: put {listed(declared, "and", most=4)} under "properties"'
    if named := _naming_types(strays):
        return f"constrains nothing: {_how_to_declare(named)}"
    if strays:
        keys = listed([shown(key) for key in strays], "or", most=4)
        return f"constrains nothing: JSON Schema has no keyword {keys}; is this a sample of the output?"
    if any(name in raw for name in _DEFINITIONS):
        return 'constrains nothing: it only has definitions; add a "$ref" to one of them'
    return "constrains nothing: it only has annotations" if raw else None


def _is_annotation(key: str, value: Any) -> bool:
    return (
        key.startswith(("$", "x-")) or key in _DEFINITIONS or (key in _ANNOTATIONS and not _is_schema(value))
    )


def _is_schema(value: Any) -> bool:
    return isinstance(value, dict) and (
        value.get("type") in _TYPE_NAMES or "enum" in value or "$ref" in value
    )


def _naming_types(strays: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in strays.items() if value in _TYPE_NAMES}


def _how_to_declare(named: dict[str, Any]) -> str:
    key, name = next(iter(named.items()))
    kind = name if name in TYPES else "..."
    return f'a key\'s type is declared as "properties": {{{shown(key)}: {{"type": "{kind}"}}}}'
