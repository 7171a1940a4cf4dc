"""Reads schemas and grammars from files as people save them."""

from __future__ import annotations

import codecs
import json
import re
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import yaml

from structured_output.constraints.constraint import Constraint
from structured_output.errors import StructuredOutputError

__all__ = ["load_constraint", "load_structural_tag", "read_text"]

_MAX_VALUES = 2_000_000
_SCHEMA_FIELDS = ("schema", "parameters", "input_schema", "inputSchema")
# A file with one of these at its top is a schema itself, whatever else it holds.
_SCHEMA_SIGNS = frozenset(
    ("$schema", "$ref", "properties", "items", "required", "enum", "const", "allOf", "anyOf", "oneOf")
)
_JSON_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")


def read_text(path: str | PathLike[str], *, keep_newlines: bool = False) -> str:
    """The file's text, from UTF-8, UTF-16 or UTF-32, without a byte-order mark, and with LF for CRLF."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise StructuredOutputError(f"cannot read {path}: {error.strerror}") from None
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        before = codecs.decode(error.object[: error.start], error.encoding, "ignore")
        where = f"line {before.count(chr(10)) + 1}, column {len(before.rpartition(chr(10))[2]) + 1}"
        raise StructuredOutputError(
            f"{path}, {where}: not valid {error.encoding}; save it as UTF-8"
        ) from None
    text = text.lstrip("\ufeff")
    return text if keep_newlines else re.sub("\r\n?", "\n", text)


def load_constraint(path: str | PathLike[str], **options: Any) -> Constraint:
    """The constraint in a JSON or YAML file: a schema, bare or wrapped as an API takes it."""
    value = _unwrapped(_parse(read_text(path), path))
    match value:
        case {"type": "json_schema" | "json_object" | "structural_tag" | "text"}:
            constraint = Constraint.from_response_format(value, **options)
            if constraint is None:
                raise StructuredOutputError(f"{path}: a response_format of type text constrains nothing")
            return constraint
        case dict() | bool():
            return Constraint(json=value, **options)
    raise StructuredOutputError(f"{path}, line 1, column 1: expected a schema, which is an object")


def load_structural_tag(path: str | PathLike[str], **options: Any) -> Constraint:
    """The structural tag in a JSON or YAML file, bare or under `response_format`."""
    value = _unwrapped(_parse(read_text(path), path))
    if not isinstance(value, dict):
        raise StructuredOutputError(
            f"{path}, line 1, column 1: expected a structural tag, which is an object"
        )
    return Constraint(structural_tag=value, **options)


def _unwrapped(value: Any) -> Any:
    """A wrapper has only unknown keywords, so as a schema it would accept any JSON."""
    match value:
        case dict() if value.get("type", "function") != "function" or not _SCHEMA_SIGNS.isdisjoint(value):
            return value
        case (
            {"response_format": dict(inner)}
            | {"json_schema": dict(inner)}
            | {"text": {"format": dict(inner)}}
            | {"function": dict(inner)}
        ):
            return _unwrapped(inner)
        case dict():
            return next((value[name] for name in _SCHEMA_FIELDS if isinstance(value.get(name), dict)), value)
    return value


def _parse(text: str, path: str | PathLike[str]) -> Any:
    suffix = Path(path).suffix.lower()
    try:
        # Broken JSON is often valid YAML with another meaning, so it gets no second try.
        if suffix not in (".yaml", ".yml") and (suffix == ".json" or text.lstrip()[:1] in "{["):
            return json.loads(text, parse_constant=partial(_refuse_constant, text))
        value = yaml.load(text, _Loader)
    except json.JSONDecodeError as error:
        raise StructuredOutputError(
            f"{path}, line {error.lineno}, column {error.colno}: {error.msg}"
        ) from None
    except yaml.MarkedYAMLError as error:
        where = f", line {mark.line + 1}, column {mark.column + 1}" if (mark := error.problem_mark) else ""
        raise StructuredOutputError(f"{path}{where}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise StructuredOutputError(f"{path}: {str(error).splitlines()[0]}") from None
    values = [value]
    for item in values:
        if isinstance(item, dict) and isinstance(types := item.get("type"), list) and _lists_types(types):
            item["type"] = ["null" if name is None else name for name in types]
        values += item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()
        if len(values) > _MAX_VALUES:
            raise StructuredOutputError(f"{path}: its YAML aliases expand to more than {_MAX_VALUES} values")
    return value


def _lists_types(names: list[Any]) -> bool:
    """In `type: [string, null]` the author means the type's name, which YAML reads as a value."""
    return any(names) and all(name is None or name in _JSON_TYPES for name in names)


def _refuse_constant(text: str, name: str) -> NoReturn:
    outside_strings = re.sub(r'"(?:[^"\\]|\\.)*+"', lambda found: " " * len(found[0]), text)
    raise json.JSONDecodeError(f"{name} is not JSON", text, outside_strings.find(name))


class _Loader(yaml.SafeLoader):
    """Reads plain scalars as JSON would, so that `no`, `12:30` and `2024-01-01` stay strings."""

    yaml_implicit_resolvers: Any = {}  # noqa: RUF012

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (LookupError, AttributeError, ValueError):  # PyYAML trusts a tag such as `!!bool`.
            problem = f"not a valid {node.tag.rpartition(':')[2]}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(?:0|[1-9][0-9]*)",
    "float": r"[-+]?(?:0|[1-9][0-9]*|(?=\.[0-9]))(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)
