"""The tools as their author described them. Masks need none of this, but the model and `lint` do."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from structured_output.constraints.python_types import is_type, schema_of, shown_schema_of
from structured_output.constraints.tools.forms import SCHEMA_FIELDS, Entry, fail
from structured_output.constraints.tools.tool_set import Tool


def shown_entry(entry: Entry, tool: Tool) -> dict[str, Any]:
    """The `function` for a chat template, and the names of the `unread` objects of a tool with no schema."""
    fields = entry.fields
    schema = next((fields[name] for name in SCHEMA_FIELDS if name in fields), None)
    description = fields.get("description", "")
    if tool.syntax:
        form = "regular expression" if tool.syntax == "regex" else "grammar"
        description = f"{description}\n\nThe input must match this {form}:\n{tool.definition}".lstrip()
    function = {
        "name": entry.name,
        "description": description,
        "parameters": schema or {"type": "object", "properties": {}},
    }
    read = ("function", *SCHEMA_FIELDS)
    unread = [str(name) for name, value in fields.items() if name not in read and isinstance(value, Mapping)]
    return {"function": function, "unread": unread if schema is None else []}


def listing_text(entries: list[dict[str, Any]]) -> str:
    try:
        return json.dumps(entries, default=_written, skipkeys=True)
    except (RecursionError, ValueError):
        fail("a description or another annotation is nested too deeply")


def _written(value: Any) -> Any:
    """An annotation, such as a `default`, may be any object."""
    try:
        return shown_schema_of(value) if is_type(value) else schema_of(value, closed=False)
    except TypeError:
        return str(value)
