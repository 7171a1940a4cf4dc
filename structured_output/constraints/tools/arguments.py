"""Writes the rules for one tool's arguments, and keeps them for the next list that has the same tool."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable
from threading import Lock
from typing import NamedTuple

from structured_output.constraints.json_text import parse_json
from structured_output.constraints.schema.document import Document, Node, shorten
from structured_output.constraints.schema.reading import SchemaReader
from structured_output.constraints.tags.gemma import GemmaWriter
from structured_output.constraints.tags.json_values import JsonWriter
from structured_output.constraints.tags.markup import GEMMA, MARKUPS
from structured_output.constraints.tags.xml import XmlWriter
from structured_output.constraints.tools.families import Family
from structured_output.constraints.tools.marks import term_of
from structured_output.constraints.tools.tool_set import Tool
from structured_output.errors import StructuredOutputError
from structured_output.language.rules import Rule, reachable
from structured_output.language.terms import literal

_MAX_KEPT_RULES = 100_000


class Written(NamedTuple):
    """Several programs may hold `rule` at once, so nothing may change it, nor settle it again."""

    rule: Rule
    """The arguments, and the end of the call."""
    schema: Node
    unenforced: tuple[str, ...]
    size: int


class _Recent:
    """The tools that were written last, up to a total size."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, Written] = OrderedDict()
        self._size = 0
        self._lock = Lock()

    def get(self, key: Hashable) -> Written | None:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def keep(self, key: Hashable, written: Written) -> None:
        with self._lock:
            if self._entries.setdefault(key, written) is written:
                self._size += written.size
            while self._size > _MAX_KEPT_RULES:
                self._size -= self._entries.popitem(last=False)[1].size


_recent = _Recent()


def arguments_rule(tool: Tool, family: Family, schemas: SchemaReader, *, closed: bool) -> Rule:
    """Any error names the tool."""
    # What xgrammar can take depends on the attempt, and its own compile dwarfs this work.
    is_kept = schemas.engine.name == "guidance"
    key = tool, family, schemas.style, schemas.limits, closed, type(schemas.engine)
    try:
        written = _recent.get(key) if is_kept else None
        if written is None:
            written = _write(tool, family, schemas, closed)
            if is_kept:
                _recent.keep(key, written)
        schemas.note(written.schema, written.rule, written.unenforced)
    except StructuredOutputError as error:
        error.args = (f"tool {shorten(tool.name)!r}: {error}",)
        raise
    return written.rule


def _write(tool: Tool, family: Family, schemas: SchemaReader, closed: bool) -> Written:
    schema = Document(parse_json(tool.schema, "schema", schemas.limits), tool.pointer).root
    options = schema, schemas.style, schemas.limits, schemas.engine, term_of(family.not_in_arguments)
    writer: JsonWriter | GemmaWriter | XmlWriter
    if family.style == "json":
        writer = JsonWriter(*options)
    else:
        writer = (
            GemmaWriter(*options) if family.style == GEMMA else XmlWriter(MARKUPS[family.style], *options)
        )
    rule = writer.arguments(closed=closed).ending_in(literal(family.call_end))
    return Written(rule, schema, tuple(writer.unenforced), len(reachable(rule)) + len(tool.schema) // 100)
