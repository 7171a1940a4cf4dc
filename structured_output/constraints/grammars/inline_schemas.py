"""Guards the schemas inside a Lark grammar, which the engine reads itself.

No validator can find their output, so nothing in them may be ignored.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from structured_output.constraints.grammars.lark_limits import inline_schema_offsets
from structured_output.constraints.json_text import parse_json_at
from structured_output.constraints.schema.assertions import own_cases
from structured_output.constraints.schema.document import Document, Node
from structured_output.constraints.schema.keywords import keywords_of
from structured_output.errors import StructuredOutputError
from structured_output.limits import Limits

_LAX_OPTIONS = ("lenient", "coerce_one_of")


def inline_schemas(lark: str, limits: Limits) -> list[Any]:
    """The schema after each `%json`. The limits hold for these too."""
    schemas = [parse_json_at(lark, at, "schema after %json", limits) for at in inline_schema_offsets(lark)]
    for schema in schemas:
        options = schema.get("x-guidance")
        for name in _LAX_OPTIONS:
            if isinstance(options, dict) and options.get(name):
                raise StructuredOutputError(f"%json/x-guidance/{name} would switch enforcement off")
        for node, depth in subschemas_of(schema):
            limits.check("max_depth", depth, "the depth of the schema through its references")
            own_cases(node, limits)  # Raises for a malformed keyword.
    return schemas


def subschemas_of(schema: Any) -> Iterator[tuple[Node, int]]:
    """Each once, with its depth, from the top down."""
    root = Document(schema, "%json").root
    depths = {root: 0}
    nodes = [root]
    for node in nodes:
        yield node, depths[node]
        for value in keywords_of(node).values():
            children = (
                value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
            )
            for child in children:
                if isinstance(child, Node) and child not in depths:
                    depths[child] = depths[node] + 1
                    nodes.append(child)
