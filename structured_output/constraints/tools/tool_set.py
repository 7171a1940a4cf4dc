"""Turns the forms in which people hold tools into one: the tools that may be called, and how."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, NoReturn

from structured_output.constraints.python_types import dumped, schema_of
from structured_output.constraints.schema.document import escape, shorten
from structured_output.constraints.tools.families import FAMILIES
from structured_output.constraints.tools.repairs import repaired
from structured_output.errors import StructuredOutputError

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
                    return Choice(mode, [_name_of(_fields(tool, "tool_choice")) for tool in tools])
        case {"type": str()}:
            return Choice("required", [_name_of(_fields(choice, "tool_choice"))], is_parallel=False)
    _fail(f"tool_choice must be auto, none, required or a tool, not {shorten(repr(choice))}")


def callable_tools(tools: Any, choice: Choice, family: str, *, closes_types: bool) -> tuple[Tool, ...]:
    """Only the tools that may be called are read past their names."""
    listed = listed_fields(tools)
    names = list(map(_name_of, listed))
    wanted = set(names if choice.names is None else choice.names)
    if unknown := sorted(wanted.difference(names)):
        _fail(f"tool_choice names {shorten(unknown[0])!r}, which is not in the list")
    found: dict[str, Tool] = {}
    for name, fields in zip(names, listed, strict=True):
        if name in wanted and choice.mode != "none":
            tool = _tool(name, fields, family, closes_types)
            if found.setdefault(name, tool) != tool:
                _fail(f"two different tools are called {shorten(name)!r}")
    if choice.mode == "required" and not found:
        _fail("tool_choice requires a call, and there is no tool to call")
    return tuple(found.values())


def listed_fields(tools: Any) -> list[dict[str, Any]]:
    return [_fields(tool, f"tool {index}") for index, tool in enumerate(_as_list(tools))]


def _as_list(tools: Any) -> list[Any]:
    match dumped(tools):
        case None:
            return []
        case [*listed] | {"tools": [*listed]}:  # The second is what MCP's `tools/list` returns.
            return listed
    _fail(f"expected a list, not a {type(tools).__name__}")


def _fields(tool: Any, place: str) -> dict[str, Any]:
    """In one flat dict, without nulls. Chat Completions nests them under the name of the type."""
    tool = dumped(tool)
    if not isinstance(tool, Mapping):
        _fail(f"{place} must be an object, not a {type(tool).__name__}")
    kind = tool.get("type") or "function"
    nested = dumped(tool.get(kind)) if isinstance(kind, str) else None
    parts = [tool, nested] if isinstance(nested, Mapping) else [tool]
    fields = {key: value for part in parts for key, value in part.items() if value is not None}
    if kind == "custom" and "input_schema" in fields:  # Anthropic's word for a function.
        kind = "function"
    fields["type"] = kind
    name = _name_of(fields)
    if not isinstance(name, str) or not name:
        _fail(f"{place} needs a name")
    return fields


def _name_of(fields: dict[str, Any]) -> Any:
    """A tool that the server hosts is known by its type."""
    return fields.get("name", None if fields["type"] == "function" else fields["type"])


def _tool(name: str, fields: dict[str, Any], family: str, closes_types: bool) -> Tool:
    kind, label = fields["type"], f"tool {shorten(name)!r}"
    # gpt-oss calls its built-in tools, such as browser.search, as it calls functions.
    is_built_in = family == "harmony" and kind not in ("function", "custom", "namespace")
    if kind != "function" and not is_built_in:
        advice = "list its functions one by one" if kind == "namespace" else "describe it as a function"
        _fail(f"{label} has the type {shorten(repr(kind))}, which {family} cannot call; {advice}")
    schemas = [fields[field] for field in SCHEMA_FIELDS if field in fields]
    if any(schema != schemas[0] for schema in schemas):
        _fail(f"{label} has two different schemas")
    if not schemas or schemas[0] in ({}, []):
        schemas = [{} if is_built_in else _NO_PARAMETERS]
    as_schema = partial(schema_of, closed=closes_types)
    try:
        schema = json.dumps(repaired(as_schema(schemas[0])), default=as_schema, allow_nan=False)
    except RecursionError:
        _fail(f"the schema of {label} is nested too deeply")
    except (TypeError, ValueError) as error:
        _fail(f"the schema of {label} cannot be written as JSON: {str(error)[:200]}")
    prefix = "functions." if family == "harmony" and not is_built_in else ""
    return Tool(name, prefix + _written(name, family), schema)


def _written(name: str, family: str) -> str:
    """Refuses a name that a parser would not read back."""
    marks = FAMILIES[family]
    if name != name.strip() or not name.isprintable():
        _fail(f"the name {shorten(repr(name))} has a control character, or space at an end")
    for char in marks.not_in_names:
        if char in name:
            _fail(f"{family} cannot write the {char!r} in the name {shorten(name)!r}")
    return json.dumps(name, ensure_ascii=False)[1:-1] if marks.quotes_names else name


def _fail(problem: str) -> NoReturn:
    raise StructuredOutputError(f"invalid tools: {problem}", kind="constraint")
