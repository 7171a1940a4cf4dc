"""Reads schemas, tools and grammars from files as people save them."""

from __future__ import annotations

import codecs
import json
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scanner import Scanner
from ruamel.yaml.tag import Tag

from structured_output.constraints.constraint import Constraint
from structured_output.constraints.tools.family_names import family_name
from structured_output.constraints.wrappers import unwrapped
from structured_output.errors import StructuredOutputError

__all__ = ["load_constraint", "load_structural_tag", "load_tools", "read_text"]

_MAX_VALUES = 2_000_000
_BODY_FIELDS = ("tool_choice", "parallel_tool_calls", "response_format")
_JSON_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_FENCE = re.compile(r"^ {0,3}(?:```|~~~)", re.MULTILINE)
_JSON_START = re.compile(r"\s*(?:[{[]|//|/\*|\Z)")
_COMMENT = re.compile(r"//|/\*|#")
_DECIMAL = re.compile(r"[-+]?(?:0|[1-9][0-9]*|(?=\.[0-9]))(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?")
_YAML_TAG = "tag:yaml.org,2002:"


def read_text(path: str | PathLike[str], *, keep_newlines: bool = False) -> str:
    """The file's text, from UTF-8, UTF-16 or UTF-32, without a byte-order mark, and with LF for CRLF."""
    return decode_text(_read_bytes(path), str(path), keep_newlines=keep_newlines)


def decode_text(data: bytes, name: str, *, keep_newlines: bool = False) -> str:
    """As `read_text`, for bytes from elsewhere. An error calls them `name`."""
    text = _decoded(data, name, "strict")
    return text if keep_newlines else re.sub("\r\n?", "\n", text)


def read_lines(path: str) -> list[str]:
    """The lines of a file, or of stdin for `-`. A byte that is not text becomes a lone surrogate."""
    data = sys.stdin.buffer.read() if path == "-" else _read_bytes(path)
    # Files that were joined end to end have a byte-order mark on some later lines too.
    return [line.lstrip("\ufeff") for line in re.split("\r\n?|\n", _decoded(data, path, "surrogateescape"))]


def load_constraint(path: str | PathLike[str], **options: Any) -> Constraint:
    """The constraint in a JSON or YAML file: a schema, bare or wrapped as an API takes it."""
    value = unwrapped(_parse(read_text(path), path))
    with _blaming(path, options):
        match value:
            case {"type": "json_schema" | "json_object" | "structural_tag" | "text"}:
                constraint = Constraint.from_response_format(value, **options)
                if constraint is None:
                    raise StructuredOutputError("a response_format of type text constrains nothing")
                return constraint
            case dict() | bool():
                return Constraint(json=value, **options)
    raise _broken(path, "expected a schema, which is an object", (1, 1))


def load_structural_tag(path: str | PathLike[str], **options: Any) -> Constraint:
    """The structural tag in a JSON or YAML file, bare or under `response_format`."""
    value = unwrapped(_parse(read_text(path), path))
    if not isinstance(value, dict):
        raise _broken(path, "expected a structural tag, which is an object", (1, 1))
    with _blaming(path, options):
        return Constraint(structural_tag=value, **options)


def load_tools(path: str | PathLike[str], *, model_family: Any, **options: Any) -> Constraint:
    """The tools in a JSON or YAML file: a list, one tool, a request's body or a `tools/list` response.

    `options` are those of `Constraint.from_tools`, and win over what a body says.
    """
    body, family = _tools_body(_parse(read_text(path), path), path), family_name(model_family)
    if body.get("nextCursor"):
        warnings.warn(f"{path} is one page of a longer list of tools", stacklevel=2)
    fields = {name: options.pop(name, body.get(name)) for name in _BODY_FIELDS}
    with _blaming(path, options):
        return Constraint.from_tools(body["tools"], model_family=family, **fields, **options)


def _tools_body(value: Any, path: str | PathLike[str]) -> dict[str, Any]:
    match value:
        case list():
            return {"tools": value}
        case {"tools": _}:
            return dict(value)
        case {"result": {"tools": _} as result} | {"body": {"tools": _} as result}:
            return dict(result)
        case {"name": _} | {"function": _} | {"type": "function"}:
            return {"tools": [value]}
    raise _broken(path, 'expected a list of tools, one tool with a "name", or an object with "tools"', (1, 1))


@contextmanager
def _blaming(path: str | PathLike[str], options: dict[str, Any]) -> Iterator[None]:
    """Once the options are known to be right, what `Constraint` refuses is the file's fault."""
    Constraint(json=True, **options)
    try:
        yield
    except StructuredOutputError as error:
        raise _broken(path, str(error)) from None


def _read_bytes(path: str | PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise StructuredOutputError(f"cannot read {path}: {error.strerror}") from None


def _decoded(data: bytes, path: str | PathLike[str], errors: str) -> str:
    try:
        return data.decode(json.detect_encoding(data), errors).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        before = codecs.decode(error.object[: error.start], error.encoding, "ignore")
        problem = f"not valid {error.encoding}; save it as UTF-8"
        raise _broken(path, problem, _place(before, len(before))) from None


def _broken(
    path: str | PathLike[str], problem: str, place: tuple[int, int] | None = None
) -> StructuredOutputError:
    where = f", line {place[0]}, column {place[1]}" if place else ""
    return StructuredOutputError(f"{path}{where}: {problem}", kind="constraint")


def _place(text: str, offset: int) -> tuple[int, int]:
    return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)


def _parse(text: str, path: str | PathLike[str]) -> Any:
    suffix = Path(path).suffix.lower()
    # Broken JSON is often valid YAML with another meaning, so it gets no second try.
    is_json = suffix not in (".yaml", ".yml") and (suffix == ".json" or _JSON_START.match(text) is not None)
    try:
        if is_json:
            return _mended(json.loads(text, parse_constant=partial(_refuse_constant, text)))
        value = _parse_yaml(text)
        if isinstance(value, str):  # YAML reads prose, with all that follows it, as one string.
            raise json.JSONDecodeError("expected an object", text, 0)
        return _mended(value)
    except json.JSONDecodeError as error:
        problem, offset = error.msg, error.pos
    except MarkedYAMLError as error:
        problem, offset = error.problem, error.problem_mark.index
    except (YAMLError, ValueError, TypeError, AssertionError, RecursionError) as error:
        raise _broken(path, str(error).partition("\n")[0]) from None
    problem, offset = _likely_cause(text, offset, is_json=is_json) or (problem, offset)
    raise _broken(path, problem, _place(text, offset))


def _likely_cause(text: str, offset: int, *, is_json: bool) -> tuple[str, int] | None:
    """What is left in a schema that was copied from a chat or from source code, and where it stands."""
    if fence := _FENCE.search(text):
        return "the file holds a Markdown fence; keep only what is inside it", fence.start()
    if is_json and _COMMENT.match(text, offset):
        return "JSON has no comments; remove this one", offset
    if is_json and text.startswith(("}", "]"), offset) and text[:offset].rstrip().endswith(","):
        return "JSON has no comma before a closing bracket; remove this one", text.rindex(",", 0, offset)
    if is_json and text.startswith(("'", "‘", "“"), offset):
        return 'JSON has only straight double quotes, "like these"', offset
    return None


def _refuse_constant(text: str, name: str) -> NoReturn:
    outside_strings = _JSON_STRING.sub(lambda found: " " * len(found[0]), text)
    raise json.JSONDecodeError(f"{name} is not JSON", text, outside_strings.find(name))


def _parse_yaml(text: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner, yaml.Resolver, yaml.Constructor = _Scanner, _Resolver, _Constructor
    yaml.composer.warn_double_anchors = False  # YAML 1.2 allows them.
    return yaml.load(text)


def _mended(value: Any) -> Any:
    """`value`, with null in each list of types replaced by its name."""
    values = [value]
    for item in values:
        if isinstance(item, dict):
            if isinstance(types := item.get("type"), list) and _lists_types(types):
                item["type"] = ["null" if name is None else name for name in types]
            values += item.values()
        elif isinstance(item, list):
            values += item
        if len(values) > _MAX_VALUES:
            raise ValueError(f"it holds, or its YAML aliases expand to, more than {_MAX_VALUES} values")
    return value


def _lists_types(names: list[Any]) -> bool:
    """In `type: [string, null]` the author means the type's name, which YAML reads as a value."""
    return any(names) and all(name is None or name in _JSON_TYPES for name in names)


class _Scanner(Scanner):
    """In `{a:, b:}` each colon ends a key, as YAML 1.2 says. The library takes it for part of the key."""

    def scan_plain(self) -> Any:
        token = super().scan_plain()
        if token.value.endswith(":") and self.reader.peek() in ",]}":
            token.value = token.value[:-1].rstrip()
            self.reader.pointer -= 1
            self.reader.index -= 1
            self.reader.column -= 1
        return token

    def check_value(self) -> Any:
        return super().check_value() or (self.flow_level > 0 and self.reader.peek(1) in ",]}")


class _Resolver(VersionedResolver):
    """YAML 1.2, less what JSON lacks: `2024-01-01`, `010` and `0x1F` stay the strings that they look like."""

    processing_version = (1, 2)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        if kind is not ScalarNode or not implicit[0]:
            return tag
        name = str(tag).removeprefix(_YAML_TAG)
        if _DECIMAL.fullmatch(value):
            return tag if name == "int" else Tag(suffix=f"{_YAML_TAG}float")
        return tag if name in ("null", "bool", "merge") else self.DEFAULT_SCALAR_TAG


class _Constructor(SafeConstructor):
    """Of two equal keys the later wins, as in JSON. That holds for `<<` too."""

    def check_mapping_key(self, *arguments: Any) -> bool:
        return True

    def flatten_mapping(self, node: Any) -> None:
        merges = [pair for pair in node.value if pair[0].tag == f"{_YAML_TAG}merge"]
        node.value = [pair for pair in node.value if pair not in merges[:-1]]
        super().flatten_mapping(node)

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (LookupError, AttributeError, ValueError):  # The library trusts a tag such as `!!bool`.
            problem = f"not a valid {node.tag.rpartition(':')[2]}"
            raise MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None
