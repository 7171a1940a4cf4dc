"""Finds the schema inside what an API wraps around it, such as `{"name": "pet", "schema": {...}}`.

A wrapper has only unknown keywords, so as a schema it would accept any JSON.
"""

from __future__ import annotations

import json
from typing import Any

from structured_output.constraints.python_types import is_type
from structured_output.constraints.schema.keywords import KEYWORDS

_SCHEMA_FIELDS = ("schema", "parameters", "input_schema", "inputSchema")
_SIGNS_OF_A_SCHEMA = (KEYWORDS | {"$schema"}) - {"type"}


def unwrapped(value: Any) -> Any:
    """What `value` wraps, or else `value` itself."""
    if not isinstance(value, dict):
        return value
    if value.get("type", "function") not in ("function", "json_schema") or not _SIGNS_OF_A_SCHEMA.isdisjoint(
        value
    ):
        return value
    match value:
        case (
            {"response_format": dict(inner)}
            | {"json_schema": dict(inner)}
            | {"text": {"format": dict(inner)}}
            | {"function": dict(inner)}
        ):
            return unwrapped(inner)
    for field in _SCHEMA_FIELDS:
        if isinstance(value.get(field), dict | bool) or is_type(value.get(field)):
            return value[field]
    return value


def unwrapped_text(text: str) -> str:
    """`unwrapped`, for JSON text. Most schemas are passed over without being parsed."""
    if not any(f'"{field}"' in text for field in _SCHEMA_FIELDS):
        return text
    try:
        value = json.loads(text.removeprefix("\ufeff"))
        inner = unwrapped(value)
        return text if inner is value else json.dumps(inner)
    except (ValueError, RecursionError):
        return text  # Its compile will say what is wrong.
