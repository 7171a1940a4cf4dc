"""Moves a limit from around a union, an enum or a `Literal` onto its members.

Pydantic checks `Annotated[int | float, Field(ge=0)]` with a function after the union, and its JSON schema
has no keyword for that. It means the same as `Annotated[int, Field(ge=0)] | Annotated[float, Field(ge=0)]`.
"""

from __future__ import annotations

import datetime
import enum
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pydantic_core import core_schema

Core = dict[str, Any]
"""One of Pydantic's core schemas."""

_BOUNDS = {"ge", "gt", "le", "lt"}
_LENGTHS = {"min_length", "max_length"}
_LIMITS_OF_TYPE = {
    **{name: _BOUNDS | {"multiple_of"} for name in ("int", "float")},
    "decimal": _BOUNDS | {"multiple_of", "max_digits", "decimal_places"},
    **dict.fromkeys(["fraction", "date", "datetime", "time", "timedelta"], _BOUNDS),
    **dict.fromkeys(["str", "bytes", "list", "tuple", "set", "frozenset", "dict"], _LENGTHS),
}
_TYPES_OF_BOUND = {
    datetime.date: "date",
    datetime.datetime: "datetime",
    datetime.time: "time",
    datetime.timedelta: "timedelta",
}
_JSON_TYPES = ("int", "float", "str", "list", "dict")
_KEYWORDS_OF_LIMITS = {*_LIMITS_OF_TYPE["decimal"], "minLength", "maxLength", "minItems", "maxItems"}
_MAX_FLAG_BITS = 10


def limit_of(schema: Core) -> partial[Any] | None:
    """If `schema` is Pydantic's own check of a limit, its function. The keywords of that are the limit."""
    function = schema["function"]["function"] if schema["type"] == "function-after" else None
    if (
        not isinstance(function, partial)
        or getattr(function.func, "__module__", "") != "pydantic._internal._validators"
    ):
        return None
    return function if function.keywords.keys() <= _KEYWORDS_OF_LIMITS | _LENGTHS else None


def with_limit_inside(schema: Core, definitions: Mapping[str, Core]) -> Core:
    """`schema` as it is, unless it checks a limit that can move."""
    limit = limit_of(schema)
    inner = limit and _limited(schema["schema"], limit, definitions)
    if not inner:
        return schema
    metadata = schema.get("metadata", {})
    updates = metadata.get("pydantic_js_updates", {})
    kept = {keyword: value for keyword, value in updates.items() if keyword not in _KEYWORDS_OF_LIMITS}
    return schema | {"schema": inner, "metadata": metadata | {"pydantic_js_updates": kept}}


def flag_bits(kind: type[enum.Flag]) -> int:
    bits = 0
    for member in kind.__members__.values():
        bits |= max(member.value, 0)
    return bits


def members_of(schema: Core) -> list[Any] | None:
    """Those of an enum, with every combination of a `Flag`. None if there are too many."""
    kind = schema["cls"]
    if not issubclass(kind, enum.Flag):
        return list(schema["members"])
    bits = flag_bits(kind)
    if bits.bit_count() > _MAX_FLAG_BITS:
        return None
    values = [0]
    for bit in (1 << place for place in range(bits.bit_length()) if bits >> place & 1):
        values += [value | bit for value in values]
    return [kind(value) for value in values if _passes(kind, value)]


def _limited(schema: Core, limit: partial[Any], definitions: Mapping[str, Core]) -> Core | None:
    """None if code stands between, which may change the value before the limit sees it."""
    schema = {name: value for name, value in schema.items() if name != "ref"}
    match schema["type"]:
        case "definition-ref" if schema["schema_ref"] in definitions:
            others = {ref: each for ref, each in definitions.items() if ref != schema["schema_ref"]}
            return _limited(definitions[schema["schema_ref"]], limit, others)
        case "nullable":  # None passes no limit.
            return _limited(schema["schema"], limit, definitions)
        case "function-after" if limit_of(schema):
            inner = _limited(schema["schema"], limit, definitions)
            return inner and schema | {"schema": inner}
        case "any":
            return _limited({"type": "union", "choices": [{"type": name} for name in _JSON_TYPES]}, limit, {})
        case "union":
            choices = [choice[0] if isinstance(choice, tuple) else choice for choice in schema["choices"]]
            limited = [_limited(choice, limit, definitions) or choice for choice in choices]
            possible = [choice for choice in limited if choice.get("expected") != []]
            return schema | {"choices": possible} if possible else _listing([])
        case "literal":
            return _listing([value for value in schema["expected"] if _passes(limit, value)])
        case "enum" if (members := members_of(schema)) is not None:
            return _listing([member.value for member in members if _passes(limit, member)])
        case name if name in _LIMITS_OF_TYPE:
            return _with_keywords(schema, limit.keywords)
    return None


def _with_keywords(schema: Core, limits: Mapping[str, Any]) -> Core:
    for name, value in limits.items():
        is_temporal = schema["type"] in _TYPES_OF_BOUND.values()
        is_comparable = _TYPES_OF_BOUND.get(type(value)) == (schema["type"] if is_temporal else None)
        if name not in _LIMITS_OF_TYPE[schema["type"]] or not is_comparable:
            return _listing([])  # Pydantic raises a TypeError for each value of this type.
        stricter = max if name in ("ge", "gt", "min_length", "multiple_of") else min
        schema = schema | {name: stricter(schema.get(name, value), value)}
    return schema


def _listing(values: list[Any]) -> Core:
    return dict(core_schema.literal_schema(values))


def _passes(check: Callable[[Any], Any], value: Any) -> bool:
    try:
        check(value)
    except (ValueError, TypeError):
        return False
    return True
