"""Mistakes in a list of tools."""

from __future__ import annotations

import json
from collections.abc import Iterator

from structured_output.constraint import Constraint
from structured_output.constraints.json_text import parse_json
from structured_output.constraints.schema.document import escape, shorten
from structured_output.constraints.schema.schema_reader import SchemaReader
from structured_output.constraints.schema.style import Style
from structured_output.constraints.schema.wording import shown
from structured_output.constraints.tools.arguments import keys_left_out
from structured_output.constraints.tools.tool_set import ToolSet
from structured_output.testing.mistakes.schemas import in_schema
from structured_output.testing.outline import LIMITS

# Objects that APIs put beside the arguments' schema.
_OTHER_FIELDS = (
    "annotations",
    "_meta",
    "metadata",
    "execution",
    "cache_control",
    "outputSchema",
    "output_schema",
)


def in_tools(constraint: Constraint, style: Style) -> Iterator[str]:
    listed = {entry["function"]["name"]: entry for entry in json.loads(constraint._listing)}
    tool_set = ToolSet.from_json(parse_json(constraint.source, "list of tools", LIMITS))
    schemas = SchemaReader(style, LIMITS, strict=False)
    for tool in tool_set.tools:
        for field in listed.get(tool.name, {}).get("unread", ()):
            if field not in _OTHER_FIELDS:
                yield (
                    f"{tool.pointer}/{escape(field)}: {shown(field)} is ignored, "
                    'so the tool takes no arguments; did you mean "parameters"?'
                )
        schema = parse_json(tool.schema, "schema", LIMITS)
        yield from in_schema(schema, tool.pointer, tool_set.style_of(tool, style))
        for pointer in keys_left_out(tool, tool_set, schemas):
            yield f"{shorten(pointer)}: {tool_set.family} cannot write this key, so it is left out"
