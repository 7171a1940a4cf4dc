"""The keys of a Python mapping. In JSON they are strings, from which Pydantic reads numbers and booleans."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from typing import Any

from structured_output.constraints.python_types.patterns import whole_numbers
from structured_output.constraints.schema.pydantic_keyword import PYDANTIC

Schema = dict[str, Any]

_LIMITS = {
    "minimum": "ge",
    "exclusiveMinimum": "gt",
    "maximum": "le",
    "exclusiveMaximum": "lt",
    "multipleOf": "multiple_of",
}


def key_schema(
    value: Schema, resolve: Callable[[Schema], Schema], is_read: Callable[[str], bool]
) -> Schema | None:
    """The schema of the keys that stand for a `value`, or None if there is no such key.

    `is_read` says whether Pydantic takes one key: it reads `"1"` for an `IntEnum`, but not for `Literal[1]`.
    """
    value = resolve(value)
    kind = value.get("type")
    if "anyOf" in value:
        members = [key_schema(member, resolve, is_read) for member in value["anyOf"]]
        found = [
            member for at, member in enumerate(members) if member is not None and member not in members[:at]
        ]
        return {"anyOf": found} if found else None
    if "enum" in value or "const" in value or kind == "boolean":
        listed = [value["const"]] if "const" in value else value.get("enum", [True, False])
        keys = [item if isinstance(item, str) else json.dumps(item) for item in listed]
        keys = [key for key in keys if is_read(key)]
        return {"enum": keys} if keys else None
    if kind == "integer":
        whole = {"pattern": f"^{whole_numbers(*_whole_bounds(value))}$"}
        return whole | _as_numeral(value) if "multipleOf" in value else whole
    if kind == "number":
        return {PYDANTIC: value[PYDANTIC]} if PYDANTIC in value else _as_numeral(value)
    if kind in ("array", "object", "null"):
        return None
    return {keyword: each for keyword, each in value.items() if keyword not in ("type", "title")}


def _as_numeral(number: Schema) -> Schema:
    limits = {name: repr(number[keyword]) for keyword, name in _LIMITS.items() if keyword in number}
    return {PYDANTIC: {"type": "decimal", **limits}}


def _whole_bounds(value: Schema) -> tuple[int | None, int | None]:
    lows = [math.ceil(value["minimum"])] if "minimum" in value else []
    lows += [math.floor(value["exclusiveMinimum"]) + 1] if "exclusiveMinimum" in value else []
    highs = [math.floor(value["maximum"])] if "maximum" in value else []
    highs += [math.ceil(value["exclusiveMaximum"]) - 1] if "exclusiveMaximum" in value else []
    return max(lows, default=None), min(highs, default=None)
