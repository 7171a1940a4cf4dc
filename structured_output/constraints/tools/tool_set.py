"""The tools that may be called, and how."""

from __future__ import annotations

import json
import re
import reprlib
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from structured_output.constraints.python_types import dumped, schema_of
from structured_output.constraints.schema.document import escape, shorten
from structured_output.constraints.tools.bare_schema import bare_schema
from structured_output.constraints.tools.families import FAMILIES
from structured_output.constraints.tools.forms import Fields, fail, fields_of, listed_functions
from structured_output.constraints.tools.marks import WORD_CHAR

ANSWER_POINTER = "/response_format"

SCHEMA_FIELDS = (
    "parameters",
    "input_schema",
    "inputSchema",
    "parametersJsonSchema",
    "parameters_json_schema",
)
_NO_PARAMETERS = {"type": "object", "additionalProperties": False}
_MODES = {"auto": "auto", "none": "none", "required": "required", "any": "required"}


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
    """Whether a tool with `properties` takes no other argument, unless its schema says so."""
    answer_schema: str | None
    """For a reply with no call. None if that is free text."""
    answer_key_order: str

    @classmethod
    def from_json(cls, fields: list[Any]) -> ToolSet:
        family, tools, *rest = fields
        return cls(family, tuple(Tool(*tool) for tool in tools), *rest)


class Choice(NamedTuple):
    mode: str
    names: list[str] | None = None
    """None for every tool."""
    is_parallel: bool = True


def read_choice(choice: Any) -> Choice:
    """OpenAI's `tool_choice`, nested or flat, or Anthropic's."""
    match choice := dumped(choice):
        case None:
            return Choice("auto")
        case str() if choice in _MODES:
            return Choice(_MODES[choice])
        case {"type": str(mode)} if mode in _MODES:
            return Choice(_MODES[mode], None, not choice.get("disable_parallel_tool_use"))
        case {"type": "allowed_tools"}:
            match dumped(choice.get("allowed_tools") or choice):
                case {"mode": "auto" | "required" as mode, "tools": [*tools]}:
                    return Choice(mode, [fields_of(tool, "tool_choice")["name"] for tool in tools])
        case _ if callable(choice) or (isinstance(choice, Mapping) and isinstance(choice.get("type"), str)):
            return Choice("required", [fields_of(choice, "tool_choice")["name"]], is_parallel=False)
    fail(f"tool_choice must be auto, none, required or a tool, not {shorten(reprlib.repr(choice))}")


def callable_tools(tools: Any, choice: Choice, family: str, *, closes_types: bool) -> tuple[Tool, ...]:
    """Only the tools that may be called are read past their names."""
    listed = listed_functions(tools, has_built_ins=family == "harmony")
    names = {fields[key] for fields in listed for key in ("name", "listed_as")}
    wanted = names if choice.names is None else set(choice.names)
    if unknown := sorted(wanted - names):
        fail(f"tool_choice names {shorten(unknown[0])!r}, which is not in the list")
    found: dict[str, Tool] = {}
    for fields in listed:
        if wanted.intersection((fields["name"], fields["listed_as"])) and choice.mode != "none":
            tool = _tool(fields, family, closes_types)
            if found.setdefault(tool.name, tool) != tool:
                fail(f"two different tools are called {shorten(tool.name)!r}")
    if choice.mode == "required" and not found:
        fail("tool_choice requires a call, and there is no tool to call")
    return tuple(found.values())


def _tool(fields: Fields, family: str, closes_types: bool) -> Tool:
    kind, name = fields["type"], fields["name"]
    label, is_built_in = f"tool {shorten(name)!r}", kind not in ("function", "custom")
    if is_built_in and family != "harmony":
        fail(f"{label} has the type {shorten(kind)!r}, which {family} cannot call; describe it as a function")
    try:
        schema = _schema(fields, label, {} if is_built_in else _NO_PARAMETERS, closes_types)
    except RecursionError:
        fail(f"the schema of {label} is nested too deeply")
    prefix = "functions." if family == "harmony" and not is_built_in else ""
    tool = Tool(name, prefix + _written(name, family), schema)
    if is_built_in and name == "python":
        return tool._replace(bare_key="code")
    return _with_format(tool, fields.get("format"), label) if kind == "custom" else tool


def _schema(fields: Fields, label: str, default: dict[str, Any], closes_types: bool) -> str:
    schemas = [fields[field] for field in SCHEMA_FIELDS if field in fields]
    if any(schema != schemas[0] for schema in schemas):
        fail(f"{label} has two different schemas")
    schema = default if not schemas or schemas[0] in ({}, []) else schemas[0]
    as_schema = partial(schema_of, closed=closes_types)
    try:
        return json.dumps(bare_schema(as_schema(schema)), default=as_schema, allow_nan=False)
    except (TypeError, ValueError) as error:
        fail(f"the schema of {label} cannot be written as JSON: {str(error)[:200]}")


def _with_format(tool: Tool, format: Any, label: str) -> Tool:
    """Chat Completions nests the grammar, and Responses does not."""
    match format:
        case None | {"type": "text"}:
            return tool
        case {"type": "grammar"}:
            match format.get("grammar") or format:
                case {"syntax": "lark" | "regex" as syntax, "definition": str(definition)}:
                    return tool._replace(syntax=syntax, definition=definition)
    fail(f"the format of {label} must be text, or a grammar with a definition and the syntax lark or regex")


def _written(name: str, family: str) -> str:
    """Refuses a name that a parser would not read back."""
    marks = FAMILIES[family]
    if name != name.strip() or not name.isprintable():
        fail(f"the name {shorten(repr(name))} has a control character, or space at an end")
    unwritable = re.sub(WORD_CHAR, "", name) if marks.has_plain_names else marks.not_in_names
    for char in unwritable:
        if char in name:
            fail(f"{family} cannot write the {char!r} in the name {shorten(name)!r}")
    if name in marks.reserved_names:
        fail(f"{family} cannot call a tool named {name!r}")
    return json.dumps(name, ensure_ascii=False)[1:-1] if marks.quotes_names else name
