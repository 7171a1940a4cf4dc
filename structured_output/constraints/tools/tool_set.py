"""The tools that may be called, and how: all that the masks and the reader need."""

from __future__ import annotations

from typing import Any, NamedTuple

from structured_output.constraints.schema.document import escape
from structured_output.constraints.schema.style import Style

ANSWER_POINTER = "/response_format"


class Tool(NamedTuple):
    name: str
    written: str
    """The name as the family writes it."""
    schema: str
    """As JSON text."""
    syntax: str = ""
    """For a custom tool whose input has a format: "lark" or "regex"."""
    definition: str = ""
    """That grammar or regex."""
    bare_key: str = ""
    """If set, the text of a call is the value of this one argument, with nothing around it."""
    key_order: str = ""
    """If set, it takes the place of the constraint's."""

    @property
    def pointer(self) -> str:
        return f"/tools/{escape(self.name)}"


class ToolSet(NamedTuple):
    """As JSON, this is the source of a constraint for tools."""

    family: str
    tools: tuple[Tool, ...]
    """Those that `tool_choice` allows."""
    needs_call: bool
    is_parallel: bool
    closes_arguments: bool
    """Whether an object with `properties` takes no other key, unless its schema says so."""
    answer_schema: str | None
    """For a reply with no call. None if that is free text."""
    answer_key_order: str

    @classmethod
    def from_json(cls, fields: list[Any]) -> ToolSet:
        family, tools, *rest = fields
        return cls(family, tuple(Tool(*tool) for tool in tools), *rest)

    def style_of(self, tool: Tool, style: Style) -> Style:
        """For the arguments of `tool`. `style` is the constraint's."""
        return style._replace(
            closed_objects=self.closes_arguments, key_order=tool.key_order or style.key_order
        )
