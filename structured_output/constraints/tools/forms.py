"""Turns the forms in which people hold tools into one: an entry for each function, with flat fields."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

from structured_output.constraints.python_types import dumped
from structured_output.constraints.schema.document import shorten
from structured_output.constraints.tools.callables.binding import layers_of
from structured_output.constraints.tools.fixed_schemas import (
    CUSTOM_INPUT,
    anthropic_function,
    harmony_functions,
)
from structured_output.constraints.tools.gemini import as_json_schema, camel_cased
from structured_output.errors import StructuredOutputError

SCHEMA_FIELDS = (
    "parameters",
    "input_schema",
    "inputSchema",
    "parametersJsonSchema",
    "parameters_json_schema",
)
_NAMESPACE_MARK = "__"
_GEMINI_HOSTED = frozenset(
    [
        *("codeExecution", "computerUse", "enterpriseWebSearch", "exaAiSearch", "fileSearch", "googleMaps"),
        *(
            "googleSearch",
            "googleSearchRetrieval",
            "mcpServers",
            "parallelAiSearch",
            "retrieval",
            "urlContext",
        ),
    ]
)


class Entry(NamedTuple):
    kind: str
    """"function", "custom", "namespace", or the type of a tool that a server hosts."""
    name: str
    listed_as: str
    """The name of the namespace or hosted tool that it is part of, or else its own."""
    fields: dict[str, Any]
    """Without nulls."""
    target: Callable[..., Any] | None = None
    """If it was given as a Python callable."""

    @property
    def is_hosted(self) -> bool:
        return self.kind not in ("function", "custom")


def listed_entries(tools: Any, *, is_harmony: bool) -> list[Entry]:
    return [
        function
        for index, item in enumerate(_as_list(tools))
        for tool in _tools_in(item)
        for function in _functions_in(entry_of(tool, f"tool {index}"), is_harmony)
    ]


def entry_of(tool: Any, place: str) -> Entry:
    if _is_python_tool(tool):
        own_name = _name_of(tool)
        return Entry("function", own_name, own_name, {}, tool)
    tool = dumped(tool)
    if not isinstance(tool, Mapping):
        fail(f"{place} must be an object, a function or a class, not a {type(tool).__name__}")
    kind = tool.get("type") or "function"
    if not isinstance(kind, str):
        fail(f"the type of {place} must be a string")
    nested = dumped(tool.get(kind))  # Chat Completions nests the fields under the name of the type.
    parts = [tool, nested] if isinstance(nested, Mapping) else [tool]
    fields = {key: value for part in parts for key, value in part.items() if value is not None}
    if kind == "custom" and "input_schema" in fields:  # Anthropic's word for a function.
        kind = "function"
    # A tool that the server hosts is known by its type.
    name = fields.get("name", None if kind in ("function", "custom", "namespace") else kind)
    if not isinstance(name, str) or not name:
        fail(f"{place} needs a name")
    if isinstance(namespace := fields.get("namespace"), str):
        name = namespace + _NAMESPACE_MARK + name
    return Entry(kind, name, name, fields)


def fail(problem: str) -> NoReturn:
    raise StructuredOutputError(f"invalid tools: {problem}", kind="constraint")


def _is_python_tool(tool: Any) -> bool:
    """A client library's record of a tool may be callable too, and has its schema in a field."""
    fields = () if isinstance(tool, type) else getattr(type(tool), "model_fields", ())
    return callable(tool) and not ("name" in fields and any(name in fields for name in SCHEMA_FIELDS))


def _name_of(target: Callable[..., Any]) -> str:
    """A partial has the name of its function, and an object that of its class, unless they have their own."""
    layers = list(layers_of(target))
    for layer, inner in zip(layers, [*layers[1:], None], strict=True):
        if isinstance(name := getattr(layer, "__name__", None), str):
            if name == "<lambda>":
                fail("a lambda has no name; set its __name__")
            return name
        if inner is None or getattr(inner, "__self__", None) is layer:
            break
    return type(layer).__name__


def _as_list(tools: Any) -> list[Any]:
    match tools := dumped(tools):
        case None:
            return []
        case [*listed] | {"tools": [*listed]}:  # The second is MCP's `tools/list`, or Bedrock's `toolConfig`.
            return listed
        case {"functionDeclarations": _} | {"function_declarations": _}:
            return [tools]
    fail(f"expected a list, not a {type(tools).__name__}")


def _tools_in(item: Any) -> list[Any]:
    """One item of Bedrock's or Gemini's list may hold no tool or several. They come in OpenAI's form."""
    match item if _is_python_tool(item) else (item := dumped(item)):
        case {"toolSpec": {"inputSchema": {"json": schema}} as fields}:
            return [{**fields, "inputSchema": schema}]
        case {"toolSpec": fields}:
            return [fields]
        case {"systemTool": {"name": name}}:
            return [{"type": "systemTool", "name": name}]
        case {"cachePoint": _} if len(item) == 1:
            return []
        case {"name": _, "parametersJsonSchema": None}:  # One of Gemini's declarations, from its own library.
            return [_gemini_function(item)]
        case Mapping() if "name" not in item and "type" not in item:
            parts = camel_cased(item)
            if "functionDeclarations" in parts or not _GEMINI_HOSTED.isdisjoint(parts):
                declarations = _as_list(parts.pop("functionDeclarations", None))
                return [*map(_gemini_function, declarations), *({"type": name} for name in parts)]
    return [item]


def _gemini_function(declaration: Any) -> Any:
    match dumped(declaration):
        case {"parameters": parameters} as fields:
            try:
                return {**fields, "parameters": as_json_schema(dumped(parameters))}
            except RecursionError:
                fail("the schema of one of Gemini's declarations is nested too deeply")
    return declaration


def _functions_in(entry: Entry, is_harmony: bool) -> Iterator[Entry]:
    if entry.kind == "namespace":
        for index, tool in enumerate(_as_list(entry.fields.get("tools"))):
            inner = entry_of(tool, f"tool {index} of {shorten(entry.name)!r}")
            if inner.kind == "namespace":
                fail(f"the namespace {shorten(entry.name)!r} holds another")
            name = entry.name + _NAMESPACE_MARK + inner.name
            yield from _functions_in(inner._replace(name=name, listed_as=entry.name), is_harmony)
    elif entry.kind == "custom":
        yield entry._replace(fields=entry.fields | {"parameters": CUSTOM_INPUT})
    elif (fixed := anthropic_function(entry.kind)) is not None:
        has_schema = any(name in entry.fields for name in SCHEMA_FIELDS)
        yield entry._replace(kind="function", fields=entry.fields if has_schema else fixed | entry.fields)
    elif is_harmony and entry.is_hosted and (functions := harmony_functions(entry.name)):
        for name, schema in functions.items():
            yield entry._replace(name=name, fields={"parameters": schema})
    else:
        yield entry
