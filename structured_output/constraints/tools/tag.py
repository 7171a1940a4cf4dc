"""OpenAI's `tools` and `tool_choice` as a structural tag, in one of xgrammar's built-in formats."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from structured_output.constraints.python_types import dumped, schema_of
from structured_output.errors import StructuredOutputError

_ANY_TOOL = {"type": "function", "function": {"name": "f"}}


def tool_tag(
    tools: Sequence[Any], tool_choice: Any, family: str, parallel: bool, *, closes_types: bool
) -> dict[str, Any]:
    import xgrammar

    def build(tools: list[Any], choice: Any) -> Any:
        return dumped(
            xgrammar.get_model_structural_tag(
                family, tools=tools, tool_choice=choice, reasoning=False, parallel_tool_calls=parallel
            )
        )

    try:
        tag: dict[str, Any] = build(
            [_tool(dumped(tool), closes_types) for tool in tools or ()], _choice(dumped(tool_choice))
        )
    except (ValueError, TypeError) as error:
        raise StructuredOutputError(f"invalid tools: {str(error)[:600]}") from None
    except AssertionError:
        raise StructuredOutputError(f"invalid tools: {family} can call none of them") from None
    if not any(_formats(tag, "json_schema")):
        # With no tool to call, xgrammar leaves the text free, so it could hold a whole call.
        calls = _formats(build([_ANY_TOOL], "auto"), "triggered_tags")
        triggers = [trigger for call in calls for trigger in call["triggers"]]
        for text in _formats(tag, "any_text"):
            text["excludes"] = list(dict.fromkeys(text["excludes"] + triggers))
    return tag


def _tool(tool: Any, closes_types: bool) -> Any:
    """In the Chat Completions form. `strict` is left out, since xgrammar drops the schema if it is false."""
    match tool:
        case {"type": "function", "function": {"name": name, **rest}} | {
            "type": "function",
            "name": name,
            **rest,
        }:
            return {
                "type": "function",
                "function": {"name": name, "parameters": _object(rest.get("parameters"), closes_types)},
            }
        case {"type": "function"}:
            raise ValueError("a function needs a name")
        case {"type": _, **rest}:
            return {**tool, "parameters": _object(rest.get("parameters"), closes_types)}
    return tool


def _object(parameters: Any, closes_types: bool) -> Any:
    schema = {"properties": {}} if parameters is None else schema_of(parameters, closed=closes_types)
    return {"type": "object", **schema} if isinstance(schema, dict) else schema


def _choice(choice: Any) -> Any:
    """The Responses API's flat forms, nested as in Chat Completions."""
    match choice:
        case {"type": "function", "name": name}:
            return {"type": "function", "function": {"name": name}}
        case {"type": "allowed_tools", "mode": mode, "tools": [*tools]}:
            return {
                "type": "allowed_tools",
                "allowed_tools": {"mode": mode, "tools": list(map(_choice, tools))},
            }
    return choice


def _formats(node: Any, kind: str) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and node.get("type") == kind:
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _formats(child, kind)
