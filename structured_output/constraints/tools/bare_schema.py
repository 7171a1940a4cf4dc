"""A tool's schema without its wording and slips, so that lists which differ only in those share a compile."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from structured_output.constraints.schema.keywords import HOLD_NAMED_SCHEMAS, HOLD_SCHEMAS
from structured_output.constraints.schema.repairs import repaired

_ANNOTATIONS = frozenset(["description", "title", "default", "examples"])


def bare_schema(schema: Any) -> Any:
    if schema == []:
        return {}
    if not isinstance(schema, Mapping):
        return schema
    result = {}
    for keyword, value in repaired(schema).items():
        if keyword in HOLD_NAMED_SCHEMAS and isinstance(value, Mapping):
            result[keyword] = {name: bare_schema(each) for name, each in value.items()}
        elif keyword in HOLD_SCHEMAS and isinstance(value, list | tuple):
            result[keyword] = list(map(bare_schema, value))
        elif keyword in HOLD_SCHEMAS:
            result[keyword] = bare_schema(value)
        elif keyword not in _ANNOTATIONS:
            result[keyword] = value
    return result
