"""Puts a field with an `AliasPath` where Pydantic reads it.

Pydantic's schema lists such a field under its own name, where a value would be ignored.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Schema = dict[str, Any]


def with_alias_paths(schema: Schema, fields: Iterable[tuple[str, Mapping[str, Any]]]) -> Schema:
    for name, field in fields:
        path = _only_path(field.get("validation_alias"))
        if path is None or name not in schema.get("properties", ()):
            continue
        is_required = name in schema.get("required", ())
        if is_required:
            schema["required"].remove(name)
        _place(schema["properties"].pop(name), schema, path, is_required)
    return schema


def _only_path(alias: Any) -> Sequence[str | int] | None:
    """None if the field can be read from a single key. `AliasChoices` gives a list of paths."""
    if not isinstance(alias, list):
        return None
    paths = alias if isinstance(alias[0], list) else [alias]
    return None if any(len(path) == 1 for path in paths) else list(paths[0])


def _place(value: Schema, container: Schema, path: Sequence[str | int], is_required: bool) -> None:
    step, *rest = path
    if isinstance(step, str):
        container["type"] = "object"
        member = container.setdefault("properties", {}).setdefault(step, {})
        if is_required and step not in container.setdefault("required", []):
            container["required"].append(step)
    else:
        container["type"] = "array"
        items = container.setdefault("prefixItems", [])
        needed = step + 1 if step >= 0 else -step
        items += [{} for _ in range(needed - len(items))]
        member = items[step]
        if step < 0:  # It counts from the end, so the length must be known.
            container["minItems"] = container["maxItems"] = len(items)
        elif is_required:
            container["minItems"] = max(container.get("minItems", 0), needed)
    if rest:
        _place(value, member, rest, is_required)
    else:
        member.update(value)
