"""A tool's schema without its wording and slips, so that lists which differ only in those share a compile."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from structured_output.constraints.schema.keywords import HOLD_NAMED_SCHEMAS, HOLD_SCHEMAS
from structured_output.constraints.schema.repairs import repaired

_ANNOTATIONS = frozenset(["description", "title", "default", "examples"])
_SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas")
_DEFINITIONS = ("$defs", "definitions")


def bare_schema(schema: Any, *, opens_empty_objects: bool) -> Any:
    """With `opens_empty_objects`, a nested `"properties": {}` does not count as a list of keys.

    Authors write that for an object with any keys. Closed, it could carry nothing.
    """

    def bare(part: Any, is_nested: bool) -> Any:
        if part == []:
            return {}
        if not isinstance(part, Mapping):
            return part
        result: dict[str, Any] = {}
        for keyword, value in repaired(part).items():
            is_own = keyword in _SAME_VALUE or (keyword in _DEFINITIONS and "$ref" in part)
            nests = is_nested or not is_own
            if keyword in HOLD_NAMED_SCHEMAS and isinstance(value, Mapping):
                result[keyword] = {name: bare(each, nests) for name, each in value.items()}
            elif keyword in HOLD_SCHEMAS and isinstance(value, list | tuple):
                result[keyword] = [bare(each, nests) for each in value]
            elif keyword in HOLD_SCHEMAS:
                result[keyword] = bare(value, nests)
            elif keyword not in _ANNOTATIONS:
                result[keyword] = value
        if opens_empty_objects and is_nested and result.get("properties") == {}:
            del result["properties"]
        return result

    return bare(schema, is_nested=False)
