"""Copies into a schema what its `$ref`s to other files point at.

Only the loaders do this. A request's schema never leads to a file.
"""

from __future__ import annotations

from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from structured_output.constraints.schema.document import LATEST_DRAFT, draft_of, escape
from structured_output.constraints.schema.keywords import HOLD_NAMED_SCHEMAS
from structured_output.constraints.wrappers import unwrapped
from structured_output.files.documents import read_document
from structured_output.files.text import file_error

_FIELDS_WITH_A_SCHEMA = frozenset(
    ["schema", "json_schema", "parameters", "input_schema", "inputSchema", "parametersJsonSchema"]
)
_FIELDS_WITH_DATA = frozenset(["const", "enum", "default", "example", "examples"])
_FIELDS_OF_A_FILE = frozenset(["$schema", "$id", "id", "$defs", "definitions"])


def with_files_in_schemas(value: Any, path: str | PathLike[str]) -> Any:
    """For tools or a tag, which hold schemas."""
    if isinstance(value, list):
        return [with_files_in_schemas(item, path) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        field: with_files(member, path)
        if field in _FIELDS_WITH_A_SCHEMA and unwrapped(member) is member
        else with_files_in_schemas(member, path)
        for field, member in value.items()
    }


def with_files(schema: Any, path: str | PathLike[str]) -> Any:
    """`schema`, which stands in the file `path`, with each target in another file among its `$defs`."""
    return _Bundle(schema, Path(path)).schema() if isinstance(schema, dict) else schema


class _Bundle:
    def __init__(self, root: dict[str, Any], path: Path) -> None:
        self._root = root
        self._path = path
        self._read = cache(read_document)
        self._own_ids = {
            each[key] for each in _objects(root) for key in ("$id", "id") if type(each.get(key)) is str
        }
        self._own_definitions = dict(root["$defs"]) if isinstance(root.get("$defs"), dict) else {}
        self._names: dict[tuple[Path, str], str] = {}
        """The name among `$defs` of each file and fragment."""
        self._todo: list[tuple[Path, str]] = []

    def schema(self) -> Any:
        root = self._relinked(self._root, None)
        for file, fragment in self._todo:
            target = self._target(file, fragment)
            if isinstance(target, dict):
                target = {key: member for key, member in target.items() if key not in _FIELDS_OF_A_FILE}
            if not isinstance(root.get("$defs"), dict):
                root["$defs"] = {}
            root["$defs"][self._names[file, fragment]] = self._relinked(target, file)
        return root

    def _relinked(self, value: Any, file: Path | None) -> Any:
        """A copy of `value`, which is from `file`, or from the root schema if that is None."""
        if isinstance(value, list):
            return [self._relinked(item, file) for item in value]
        if not isinstance(value, dict):
            return value
        copy: dict[str, Any] = {}
        for key, member in value.items():
            if key == "$ref" and isinstance(member, str):
                copy[key] = self._link(member, file)
            elif key in HOLD_NAMED_SCHEMAS and isinstance(member, dict):
                copy[key] = {name: self._relinked(each, file) for name, each in member.items()}
            else:
                copy[key] = member if key in _FIELDS_WITH_DATA else self._relinked(member, file)
        return copy

    def _link(self, reference: str, file: Path | None) -> str:
        address, _, fragment = reference.partition("#")
        is_remote = address.startswith("/") or bool(urlsplit(address).scheme)
        is_own = not address or any(each == address or each.endswith(f"/{address}") for each in self._own_ids)
        if is_remote or (file is None and is_own):
            return reference
        source = file or self._path
        target = (source.parent / unquote(address) if address else source).resolve(), unquote(fragment)
        if target not in self._names:
            self._names[target] = self._free_name(f"{target[0].name}{target[1].replace('/', ':')}")
            self._todo.append(target)
        return f"#/$defs/{quote(escape(self._names[target]), safe=':$')}"

    def _free_name(self, wanted: str) -> str:
        taken = {*self._own_definitions, *self._names.values()}
        while wanted in taken:
            wanted += "_"
        return wanted

    def _target(self, file: Path, fragment: str) -> Any:
        document = self._read(file)
        is_declared = isinstance(document, dict) and "$schema" in document
        # The latest draft reads the spellings of the older ones too.
        if is_declared and draft_of(self._root) not in (LATEST_DRAFT, draft_of(document)):
            raise file_error(file, f"its $schema names another draft than that of {self._path}")
        try:
            return (
                _at_pointer(document, fragment)
                if fragment[:1] in ("", "/")
                else _at_anchor(document, fragment)
            )
        except (LookupError, TypeError, ValueError):
            raise file_error(file, f"a $ref points at #{fragment}, which is not in this file") from None


def _at_pointer(value: Any, pointer: str) -> Any:
    for part in pointer.split("/")[1:]:
        value = value[int(part) if isinstance(value, list) else part.replace("~1", "/").replace("~0", "~")]
    return value


def _at_anchor(document: Any, name: str) -> Any:
    for each in _objects(document):
        if each.get("$anchor") == name or f"#{name}" in (each.get("$id"), each.get("id")):
            return each
    raise LookupError


def _objects(document: Any) -> list[dict[str, Any]]:
    values = [document]
    for value in values:
        if isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value
    return [value for value in values if isinstance(value, dict)]
