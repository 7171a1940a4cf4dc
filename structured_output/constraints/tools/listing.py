"""The tools as their author described them. Masks need none of this, but the model and `lint` do."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from structured_output.constraints.python_types import schema_of
from structured_output.constraints.tools.forms import fail, listed_functions
from structured_output.constraints.tools.tool_set import SCHEMA_FIELDS, ToolSet


def listing(tools: Any, tool_set: ToolSet) -> str:
    """The callable tools as JSON text. Each has its `function`, and the names of its `unread` objects."""
    callable_names = {tool.name for tool in tool_set.tools}
    entries = [
        _entry(fields)
        for fields in listed_functions(tools, has_built_ins=False)
        if fields["type"] in ("function", "custom") and fields["name"] in callable_names
    ]
    try:
        return json.dumps(entries, default=_written, skipkeys=True)
    except (RecursionError, ValueError):
        fail("a description or another annotation is nested too deeply")


def _entry(fields: dict[str, Any]) -> dict[str, Any]:
    schema = next((fields[name] for name in SCHEMA_FIELDS if name in fields), None)
    function = {
        "name": fields["name"],
        "description": fields.get("description", ""),
        "parameters": schema or {"type": "object", "properties": {}},
    }
    read = ("function", *SCHEMA_FIELDS)
    unread = [str(name) for name, value in fields.items() if name not in read and isinstance(value, Mapping)]
    return {"function": function, "unread": unread if schema is None else []}


def _written(value: Any) -> Any:
    """An annotation, such as a `default`, may be any object."""
    try:
        return schema_of(value, closed=False)
    except TypeError:
        return str(value)
