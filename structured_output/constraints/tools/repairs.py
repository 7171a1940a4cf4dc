"""Mends the slips in tool schemas that clients really send and that have one meaning."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_TYPE_NAMES = {
    "int": "integer",
    "long": "integer",
    "float": "number",
    "double": "number",
    "str": "string",
    "bool": "boolean",
    "list": "array",
    "tuple": "array",
    "dict": "object",
    "none": "null",
    "nonetype": "null",
}
_HOLD_SCHEMAS = frozenset(
    [
        "items",
        "prefixItems",
        "additionalItems",
        "unevaluatedItems",
        "contains",
        "additionalProperties",
        "unevaluatedProperties",
        "propertyNames",
        "allOf",
        "anyOf",
        "oneOf",
        "not",
        "if",
        "then",
        "else",
    ]
)
_HOLD_NAMED_SCHEMAS = frozenset(
    ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"]
)
# Without these, lists that differ only in their wording share a compile.
_ANNOTATIONS = frozenset(["description", "title", "default", "examples"])


def repaired(schema: Any) -> Any:
    """A mended copy. What is wrong in any other way is left for the schema's reader to report."""
    if schema == []:  # PHP and Lua write an empty object so.
        return {}
    if not isinstance(schema, Mapping):
        return schema
    result = {}
    for keyword, value in schema.items():
        if keyword in _ANNOTATIONS or (value is None and keyword != "const"):
            continue
        if keyword in _HOLD_NAMED_SCHEMAS and (value == [] or isinstance(value, Mapping)):
            value = {name: repaired(each) for name, each in dict(value).items()}
        elif keyword in _HOLD_SCHEMAS:
            value = list(map(repaired, value)) if isinstance(value, list | tuple) else repaired(value)
        elif keyword == "type":
            value = list(map(_type_name, value)) if isinstance(value, list | tuple) else _type_name(value)
        result[keyword] = value
    if result.get("type") == "any":
        del result["type"]
    if isinstance(result.get("required"), bool) or result.get("required") == {}:
        del result["required"]  # A boolean speaks to the parent, which has read it.
    if (flagged := _flagged_as_required(schema)) and isinstance(result.get("required", []), list | tuple):
        result["required"] = [*result.get("required", []), *flagged]
    return result


def _type_name(name: Any) -> Any:
    if name is None:
        return "null"
    return _TYPE_NAMES.get(name.lower(), name.lower()) if isinstance(name, str) else name


def _flagged_as_required(schema: Mapping[str, Any]) -> list[str]:
    """The properties that say `"required": true`, as in draft 3."""
    properties = schema.get("properties")
    members = properties.items() if isinstance(properties, Mapping) else ()
    return [name for name, each in members if isinstance(each, Mapping) and each.get("required") is True]
