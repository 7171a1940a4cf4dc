"""Turns the forms in which people hold tools into one: flat fields for each function that can be called."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, NoReturn, NotRequired, get_type_hints

from structured_output.constraints.python_types import dumped, is_type
from structured_output.constraints.schema.document import shorten
from structured_output.errors import StructuredOutputError

Fields = dict[str, Any]
"""With "type" and "name" at least. "listed_as" is the name of the entry that it came from."""

_NAMESPACE_MARK = "__"


def _object(required: tuple[str, ...] = (), **types: str | list[str]) -> dict[str, Any]:
    properties = {name: {"type": kind} for name, kind in types.items()}
    return {"type": "object", "properties": properties, "required": list(required)}


# The functions that gpt-oss's chat template declares for each of its built-in tools.
_BROWSER = {
    "browser.search": _object(("query",), query="string", topn="number", source="string"),
    "browser.open": _object(
        id=["number", "string"],
        cursor="number",
        loc="number",
        num_lines="number",
        view_source="boolean",
        source="string",
    ),
    "browser.find": _object(("pattern",), pattern="string", cursor="number"),
}
_PYTHON = {"python": _object(("code",), code="string")}
_CUSTOM_INPUT = _object(("input",), input="string") | {"additionalProperties": False}


def listed_functions(tools: Any, *, has_built_ins: bool) -> list[Fields]:
    entries = (fields_of(tool, f"tool {index}") for index, tool in enumerate(_as_list(tools)))
    return [
        function | {"listed_as": entry["name"]}
        for entry in entries
        for function in _functions_in(entry, has_built_ins)
    ]


def fields_of(tool: Any, place: str) -> Fields:
    """Without nulls. Chat Completions nests them under the name of the type."""
    tool = dumped(tool)
    if callable(tool) and hasattr(tool, "__name__"):
        parameters = tool if is_type(tool) else _parameters_of(tool)
        tool = {
            "name": tool.__name__,
            "description": inspect.cleandoc(tool.__doc__ or ""),
            "parameters": parameters,
        }
    if not isinstance(tool, Mapping):
        fail(f"{place} must be an object, a function or a class, not a {type(tool).__name__}")
    kind = tool.get("type") or "function"
    if not isinstance(kind, str):
        fail(f"the type of {place} must be a string")
    nested = dumped(tool.get(kind))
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
    return fields | {"type": kind, "name": name}


def fail(problem: str) -> NoReturn:
    raise StructuredOutputError(f"invalid tools: {problem}", kind="constraint")


def _as_list(tools: Any) -> list[Any]:
    match dumped(tools):
        case None:
            return []
        case [*listed] | {"tools": [*listed]}:  # The second is what MCP's `tools/list` returns.
            return listed
    fail(f"expected a list, not a {type(tools).__name__}")


def _functions_in(entry: Fields, has_built_ins: bool) -> Iterator[Fields]:
    kind, name = entry["type"], entry["name"]
    if kind == "namespace":
        for index, tool in enumerate(_as_list(entry.get("tools"))):
            inner = fields_of(tool, f"tool {index} of {shorten(name)!r}")
            if inner["type"] == "namespace":
                fail(f"the namespace {shorten(name)!r} holds another")
            yield from _functions_in(inner | {"name": name + _NAMESPACE_MARK + inner["name"]}, has_built_ins)
    elif kind == "custom":
        yield entry | {"parameters": _CUSTOM_INPUT}
    elif has_built_ins and kind != "function" and (functions := _built_in(name)):
        yield from ({"type": kind, "name": each, "parameters": functions[each]} for each in functions)
    else:
        yield entry


def _built_in(name: str) -> dict[str, Any]:
    if name == "browser" or name.startswith("web_search"):
        return _BROWSER
    return _PYTHON if name in ("python", "code_interpreter") else {}


def _parameters_of(function: Callable[..., Any]) -> Any:
    """A type with a key for each parameter that can be passed by name."""
    from pydantic.fields import FieldInfo
    from typing_extensions import TypedDict  # Before Python 3.12, Pydantic takes no other.

    label = f"the function {shorten(function.__name__)!r}"
    try:
        parameters = inspect.signature(function).parameters.values()
        hints = get_type_hints(function, include_extras=True)
    except Exception as error:  # An annotation in a string is code, and may raise anything.
        fail(f"the signature of {label} cannot be read: {error}")
    keys = {}
    for parameter in parameters:
        hint, is_required = hints.get(parameter.name, Any), parameter.default is parameter.empty
        if isinstance(parameter.default, FieldInfo):
            hint, is_required = Annotated[hint, parameter.default], parameter.default.is_required()
        if parameter.kind is parameter.POSITIONAL_ONLY and is_required:
            fail(f"{label} needs {parameter.name!r}, which cannot be passed by name")
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            keys[parameter.name] = hint if is_required else NotRequired[hint]
    return TypedDict(function.__name__, keys)  # type: ignore[operator]
