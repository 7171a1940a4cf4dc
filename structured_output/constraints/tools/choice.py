"""Reads `tool_choice`, in the form of any API."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from structured_output.constraints.python_types import dumped
from structured_output.constraints.schema.document import shorten
from structured_output.constraints.tools.forms import entry_of, fail
from structured_output.constraints.tools.gemini import camel_cased

_MODES = {"auto": "auto", "none": "none", "required": "required", "any": "required"}
_GEMINI_MODES = {"validated": "auto", "mode_unspecified": "auto"}
_CHOICE_FIELDS = ("tool_choice", "toolChoice", "tool_config", "toolConfig")


class Choice(NamedTuple):
    mode: str
    names: list[str] | None = None
    """None for every tool."""
    is_parallel: bool = True


def choice_beside(tools: Any) -> Any:
    """The choice that stands in one object with the list, as in Bedrock's `toolConfig`."""
    fields = tools if isinstance(tools, Mapping) else getattr(tools, "__dict__", {})
    return next((fields[name] for name in _CHOICE_FIELDS if fields.get(name) is not None), None)


def read_choice(choice: Any) -> Choice:
    if callable(choice):
        return _one_tool(choice)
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
                    return Choice(mode, [entry_of(tool, "tool_choice").name for tool in tools])
        case {"type": str()}:
            return _one_tool(choice)
        case Mapping() if (found := _without_type(choice)) is not None:
            return found
    fail(f"tool_choice must be auto, none, required or a tool, not {shorten(reprlib.repr(choice))}")


def _one_tool(tool: Any) -> Choice:
    return Choice("required", [entry_of(tool, "tool_choice").name], is_parallel=False)


def _without_type(choice: Mapping[str, Any]) -> Choice | None:
    """Bedrock's, Gemini's or MCP's."""
    fields = camel_cased(choice)
    match fields:
        case {"tool": {"name": _} as tool}:
            return _one_tool(tool)
        case {"auto": {}}:
            return Choice("auto")
        case {"any": {}}:
            return Choice("required")
        case {"functionCallingConfig": inner}:
            return read_choice(inner)
    mode = fields.pop("mode", "auto")
    names = fields.pop("allowedFunctionNames", None) or None
    others = fields.keys() - {
        "retrievalConfig",
        "streamFunctionCallArguments",
        "includeServerSideToolInvocations",
    }
    known = (_MODES | _GEMINI_MODES).get(mode.lower()) if isinstance(mode, str) else None
    has_names = isinstance(names, list) and all(isinstance(name, str) for name in names)
    return Choice(known, names) if known and not others and (names is None or has_names) else None
