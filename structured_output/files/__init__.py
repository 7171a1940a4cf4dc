"""Reads schemas, tools and grammars from files as people save them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any

from structured_output.constraint import Constraint
from structured_output.constraints.tools.choice import choice_beside
from structured_output.constraints.wrappers import unwrapped
from structured_output.errors import StructuredOutputError
from structured_output.files.documents import read_document
from structured_output.files.references import with_files, with_files_in_schemas
from structured_output.files.text import decode_text, file_error, read_lines, read_text
from structured_output.replies.family_detection import family_name

__all__ = ["decode_text", "load_constraint", "load_structural_tag", "load_tools", "read_lines", "read_text"]

_BODY_FIELDS = ("tool_choice", "parallel_tool_calls", "response_format")


def load_constraint(path: str | PathLike[str], **options: Any) -> Constraint:
    """The constraint in a JSON or YAML file: a schema, bare or wrapped as an API takes it."""
    value = unwrapped(read_document(path))
    with _blaming(path, options):
        match value:
            case {"type": "json_schema" | "json_object" | "structural_tag" | "text"}:
                constraint = Constraint.from_response_format(with_files_in_schemas(value, path), **options)
                if constraint is None:
                    raise StructuredOutputError("a response_format of type text constrains nothing")
                return constraint
            case dict() | bool():
                return Constraint(json=with_files(value, path), **options)
    raise file_error(path, "expected a schema, which is an object", (1, 1))


def load_structural_tag(path: str | PathLike[str], **options: Any) -> Constraint:
    """The structural tag in a JSON or YAML file, bare or under `response_format`."""
    value = unwrapped(read_document(path))
    if not isinstance(value, dict):
        raise file_error(path, "expected a structural tag, which is an object", (1, 1))
    with _blaming(path, options):
        return Constraint(structural_tag=with_files_in_schemas(value, path), **options)


def load_tools(path: str | PathLike[str], *, model_family: Any, **options: Any) -> Constraint:
    """The tools in a JSON or YAML file: a list, one tool, a request's body or a `tools/list` response.

    `options` are those of `Constraint.from_tools`, and win over what a body says.
    """
    body = _tools_body(read_document(path), path)
    family = family_name(model_family)
    if body.get("nextCursor"):
        warnings.warn(f"{path} is one page of a longer list of tools", stacklevel=2)
    with _blaming(path, {}):
        body = with_files_in_schemas(body, path)
    body["tool_choice"] = choice_beside(body)
    fields = {name: options.pop(name, body.get(name)) for name in _BODY_FIELDS}
    with _blaming(path, options):
        return Constraint.from_tools(body["tools"], model_family=family, **fields, **options)


def _tools_body(value: Any, path: str | PathLike[str]) -> dict[str, Any]:
    match value:
        case list():
            return {"tools": value}
        case {"tools": _}:
            return dict(value)
        case (
            {"result": {"tools": _} as result}
            | {"body": {"tools": _} as result}
            | {"toolConfig": {"tools": _} as result}
        ):
            return dict(result)
        case (
            {"name": _}
            | {"function": _}
            | {"type": "function"}
            | {"functionDeclarations": _}
            | {"function_declarations": _}
        ):
            return {"tools": [value]}
    raise file_error(
        path, 'expected a list of tools, one tool with a "name", or an object with "tools"', (1, 1)
    )


@contextmanager
def _blaming(path: str | PathLike[str], options: dict[str, Any]) -> Iterator[None]:
    """Once the options are known to be right, what `Constraint` refuses is the file's fault."""
    Constraint(json=True, **options)
    try:
        yield
    except ValueError as error:
        raise file_error(path, str(error)) from None
    except RecursionError:
        raise file_error(path, "it is nested too deeply") from None
