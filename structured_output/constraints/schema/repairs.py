"""Mends the slips in schemas that clients really send and that have one meaning.

What is wrong in any other way is left for `keywords.py` to report.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

TYPES = ("null", "boolean", "integer", "number", "string", "array", "object")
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
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas")
_MAPPINGS = (dict, Mapping)  # The test for a dict is much the quicker.


def repaired(schema: Mapping[str, Any]) -> dict[str, Any]:
    """A copy with the schema's own keywords mended. Each subschema is mended when it is read."""
    result = {keyword: value for keyword, value in schema.items() if value is not None or keyword == "const"}
    for keyword in _HOLD_NAMED_SCHEMAS:
        if keyword in result and result[keyword] == []:  # PHP and Lua write an empty object so.
            result[keyword] = {}
    if "type" in result and result["type"] not in TYPES:
        _mend_type(result)
    if "required" in result or "properties" in result:
        _mend_required(result)
    return result


def _mend_type(schema: dict[str, Any]) -> None:
    given = schema["type"]
    schema["type"] = list(map(_type_name, given)) if isinstance(given, list | tuple) else _type_name(given)
    if schema["type"] == "any":
        del schema["type"]


def _type_name(name: Any) -> Any:
    if name is None:
        return "null"
    return _TYPE_NAMES.get(name.lower(), name.lower()) if type(name) is str else name


def _mend_required(schema: dict[str, Any]) -> None:
    """A property may say `"required": true`, as in draft 3. That speaks to its parent."""
    if type(schema.get("required")) is bool or schema.get("required") == {}:
        del schema["required"]
    properties = schema.get("properties")
    required = schema.get("required", [])
    if not isinstance(properties, _MAPPINGS) or not isinstance(required, list | tuple):
        return
    flagged = [
        name
        for name, each in properties.items()
        if isinstance(each, _MAPPINGS) and each.get("required") is True
    ]
    if flagged:
        schema["required"] = [*required, *flagged]
