"""Reads a list of tools into what the masks need, what the model is shown, and what a call runs."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import regex

from structured_output.constraints.python_types import schema_of
from structured_output.constraints.schema.document import shorten
from structured_output.constraints.tools.bare_schema import bare_schema
from structured_output.constraints.tools.choice import Choice
from structured_output.constraints.tools.forms import SCHEMA_FIELDS, Entry, fail, listed_entries
from structured_output.constraints.tools.known_formats import CALL_FORMATS
from structured_output.constraints.tools.listing import listing_text, shown_entry
from structured_output.constraints.tools.runners import Runners
from structured_output.constraints.tools.tool_set import Tool
from structured_output.constraints.wrappers import unwrapped

_NO_PARAMETERS = {"type": "object", "additionalProperties": False}


class ToolList:
    """Only the tools that may be called are read past their names.

    `closed_objects` and `key_order` are the caller's, and None where the caller gave none.
    """

    def __init__(
        self,
        tools: Any,
        choice: Choice,
        family: str,
        *,
        closed_objects: bool | None = None,
        key_order: str | None = None,
    ) -> None:
        self._family = family
        self._closes_by_default = closed_objects is None
        self._strict_order = "required" if key_order is None else ""
        self._found: dict[str, tuple[Tool, Entry]] = {}
        self._shown: list[dict[str, Any]] = []
        self.runners = Runners()
        for entry in _chosen(listed_entries(tools, is_harmony=family == "harmony"), choice, family):
            self._add(entry)
        if choice.mode == "required" and not self._found:
            fail("tool_choice requires a call, and there is no tool to call")
        self.tools = tuple(tool for tool, _ in self._found.values())
        self.listing = listing_text(self._shown)

    def _add(self, entry: Entry) -> None:
        try:
            if entry.target is not None:
                schema, shown = self._read_callable(entry)
            else:
                schema = _given_schema(entry)
                shown = entry
            tool = self._tool(entry, schema)
        except RecursionError:
            fail(f"the schema of {_label(entry)} is nested too deeply")
        except TypeError as error:
            fail(f"the schema of {_label(entry)} cannot be written as JSON: {str(error)[:200]}")
        first_tool, first = self._found.setdefault(tool.name, (tool, entry))
        if first_tool != tool or first.target != entry.target:
            advice = "; set the __name__ of one" if entry.target is not None else ""
            fail(f"two different tools are called {shorten(tool.name)!r}{advice}")
        if first is entry and not entry.is_hosted:
            self._shown.append(shown_entry(shown, tool))

    def _read_callable(self, entry: Entry) -> tuple[Any, Entry]:
        """Its schema, and the entry with the fields to show."""
        from structured_output.constraints.tools.callables.python_tool import PythonTool  # It loads Pydantic.

        assert entry.target is not None
        tool = PythonTool(entry.target, entry.name)
        self.runners[entry.name] = tool.run
        fields = {"description": tool.description, "parameters": tool.shown_schema()}
        return tool.schema(closes_types=self._closes_by_default), entry._replace(fields=fields)

    def _tool(self, entry: Entry, schema: Any) -> Tool:
        prefix = "functions." if self._family == "harmony" and not entry.is_hosted else ""
        tool = Tool(entry.name, prefix + _written(entry.name, self._family), self._as_text(entry, schema))
        if entry.fields.get("strict") is True:
            tool = tool._replace(key_order=self._strict_order)
        if entry.is_hosted and entry.name == "python":
            return tool._replace(bare_key="code")
        return _with_format(tool, entry) if entry.kind == "custom" else tool

    def _as_text(self, entry: Entry, schema: Any) -> str:
        as_schema = partial(schema_of, closed=self._closes_by_default)
        bare = bare_schema(as_schema(unwrapped(schema)), opens_empty_objects=self._closes_by_default)
        try:
            return json.dumps(bare, default=as_schema, allow_nan=False)
        except ValueError as error:
            fail(f"the schema of {_label(entry)} cannot be written as JSON: {str(error)[:200]}")


def _chosen(listed: list[Entry], choice: Choice, family: str) -> Iterator[Entry]:
    names = {name for entry in listed for name in (entry.name, entry.listed_as)}
    wanted = names if choice.names is None else set(choice.names)
    if unknown := sorted(wanted - names):
        fail(f"tool_choice names {shorten(unknown[0])!r}, which is not in the list")
    for entry in listed:
        if choice.mode == "none" or wanted.isdisjoint((entry.name, entry.listed_as)):
            continue
        if not entry.is_hosted or (family == "harmony" and _is_harmonys_own(entry)):
            yield entry
            continue
        problem = f"{_label(entry)} has the type {shorten(entry.kind)!r}, which {family} cannot call"
        if choice.names is not None and entry.name in wanted:
            fail(f"{problem}; describe it as a function")
        warnings.warn(f"{problem}, so it is left out; describe it as a function to keep it", stacklevel=4)


def _is_harmonys_own(entry: Entry) -> bool:
    """Such as `browser.search`, or any hosted tool whose arguments are known."""
    return "." in entry.name or any(name in entry.fields for name in SCHEMA_FIELDS)


def _label(entry: Entry) -> str:
    return f"tool {shorten(entry.name)!r}"


def _given_schema(entry: Entry) -> Any:
    schemas = [entry.fields[name] for name in SCHEMA_FIELDS if name in entry.fields]
    if any(schema != schemas[0] for schema in schemas):
        fail(f"{_label(entry)} has two different schemas")
    if schemas and schemas[0] not in ({}, []):
        return schemas[0]
    return {} if entry.is_hosted else _NO_PARAMETERS


def _with_format(tool: Tool, entry: Entry) -> Tool:
    """Chat Completions nests the grammar, and Responses does not."""
    match format := entry.fields.get("format"):
        case None | {"type": "text"}:
            return tool
        case {"type": "grammar"}:
            match format.get("grammar") or format:
                case {"syntax": "lark" | "regex" as syntax, "definition": str(definition)}:
                    return tool._replace(syntax=syntax, definition=definition)
    wanted = "text, or a grammar with a definition and the syntax lark or regex"
    fail(f"the format of {_label(entry)} must be {wanted}")


def _written(name: str, family: str) -> str:
    """Refuses a name that a parser would not read back."""
    marks = CALL_FORMATS[family]
    if name != name.strip() or not name.isprintable():
        fail(f"the name {shorten(repr(name))} has a control character, or space at an end")
    unwritable = regex.sub(marks.name_char, "", name) if marks.name_char else marks.not_in_names
    for char in unwritable:
        if char in name:
            fail(f"{family} cannot write the {char!r} in the name {shorten(name)!r}")
    if name in marks.reserved_names:
        fail(f"{family} cannot call a tool named {name!r}")
    return json.dumps(name, ensure_ascii=False)[1:-1] if marks.quotes_names else name
