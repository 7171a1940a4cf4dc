"""Writes the rules for one tool's arguments, and keeps them for the next list that has the same tool."""

from __future__ import annotations

from collections.abc import Hashable
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache

from structured_output.constraints.json_text import parse_json
from structured_output.constraints.result import settled
from structured_output.constraints.schema.document import Document, Node, shorten
from structured_output.constraints.schema.schema_reader import SchemaReader
from structured_output.constraints.schema.style import Style
from structured_output.constraints.tags.arguments import ArgumentWriter
from structured_output.constraints.tags.gemma import GemmaWriter
from structured_output.constraints.tags.given_text import GivenText
from structured_output.constraints.tags.json_values import JsonWriter
from structured_output.constraints.tags.markup import GEMMA, MARKUPS, PYTHON
from structured_output.constraints.tags.python_call import PythonWriter
from structured_output.constraints.tags.xml import XmlWriter
from structured_output.constraints.tools.families import FAMILIES, Family
from structured_output.constraints.tools.formats.read_format import input_format
from structured_output.constraints.tools.marks import term_of
from structured_output.constraints.tools.tool_set import Tool, ToolSet
from structured_output.errors import StructuredOutputError
from structured_output.language.freezing import freeze
from structured_output.language.rules import Frozen, Rule
from structured_output.language.terms import ANYTHING, Term, both, literal, seq

_ENTRY_BYTES = 1_000


class _Kept(NamedTuple):
    rules: Frozen
    unenforced: tuple[str, ...]
    size: int


class KeptTools:
    """The frozen rules of the tools that were written last, up to a size in bytes."""

    def __init__(self, max_bytes: int) -> None:
        self._entries: LRUCache[Hashable, _Kept] = LRUCache(max_bytes, getsizeof=lambda kept: kept.size)
        self._lock = Lock()

    @property
    def size(self) -> int:
        return int(self._entries.currsize)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()

    def written(
        self, tool: Tool, family: Family, schemas: SchemaReader, style: Style
    ) -> tuple[Rule, tuple[str, ...]]:
        key = tool, family, style
        with self._lock:
            kept = self._entries.get(key)
        if kept is None:
            rule, unenforced = _write(tool, family, schemas, style)
            rules = Frozen(freeze(rule), rule.shortest)
            kept = _Kept(rules, unenforced, _ENTRY_BYTES + len(tool.schema) + rules.grammar.size)
            with self._lock:
                if kept.size <= self._entries.maxsize:
                    self._entries[key] = kept
        return kept.rules, kept.unenforced


def arguments_rule(tool: Tool, tool_set: ToolSet, schemas: SchemaReader, kept: KeptTools | None) -> Rule:
    """The arguments, and the end of the call. Any error names the tool."""
    family, style = FAMILIES[tool_set.family], tool_set.style_of(tool, schemas.style)
    try:
        rule, unenforced = (_write if kept is None else kept.written)(tool, family, schemas, style)
        schemas.note(rule, unenforced)
    except StructuredOutputError as error:
        error.args = (f"tool {shorten(tool.name)!r}: {error}",)
        raise
    return rule


def keys_left_out(tool: Tool, tool_set: ToolSet, schemas: SchemaReader) -> list[str]:
    """The pointers of the optional keys that the family cannot write. A faulty tool has none."""
    try:
        return _written(tool, FAMILIES[tool_set.family], schemas, tool_set.style_of(tool, schemas.style))[2]
    except StructuredOutputError:
        return []


def _write(tool: Tool, family: Family, schemas: SchemaReader, style: Style) -> tuple[Rule, tuple[str, ...]]:
    rule, unenforced, left_out = _written(tool, family, schemas, style)
    return rule, tuple(dict.fromkeys(unenforced + left_out))


def _written(
    tool: Tool, family: Family, schemas: SchemaReader, style: Style
) -> tuple[Rule, list[str], list[str]]:
    banned = term_of(family.not_in_arguments)
    if tool.bare_key:
        return settled(both([ANYTHING], seq(ANYTHING, banned, ANYTHING)), "text", schemas.limits), [], []
    schema = Document(parse_json(tool.schema, "schema", schemas.limits), tool.pointer).root
    writer = _writer(family, schema, style, schemas, banned)
    left_out: list[str] = []
    if isinstance(writer, ArgumentWriter):
        writer.left_out = left_out
    if tool.syntax:
        pointer = f"{tool.pointer}/format"
        root = input_format(tool, style, schemas.limits)
        if isinstance(root, Rule):
            writer.given_text = GivenText(root, pointer)
        else:
            writer.relax((pointer,))
    rule = writer.arguments().ending_in(literal(family.call_end))
    rule.has_distinct_terms &= not tool.syntax and family.style != PYTHON
    return rule, list(writer.unenforced), left_out


def _writer(
    family: Family, schema: Node, style: Style, schemas: SchemaReader, banned: Term
) -> JsonWriter | ArgumentWriter:
    options = schema, style, schemas.limits, banned
    if family.style in MARKUPS:
        return XmlWriter(MARKUPS[family.style], *options)
    if family.style == PYTHON:
        return PythonWriter(family.python, *options)
    return GemmaWriter(*options) if family.style == GEMMA else JsonWriter(*options)
