"""Writes the rules for each tool's arguments, unless they are kept from an earlier list."""

from __future__ import annotations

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
from structured_output.constraints.tools.call_format import CallFormat
from structured_output.constraints.tools.formats.read_format import input_format
from structured_output.constraints.tools.kept_tools import KeptTool, ToolStore, key_of
from structured_output.constraints.tools.known_formats import CALL_FORMATS
from structured_output.constraints.tools.marks import term_of
from structured_output.constraints.tools.tool_set import Tool, ToolSet
from structured_output.errors import StructuredOutputError
from structured_output.language.freezing import freeze
from structured_output.language.rules import Frozen, Rule
from structured_output.language.terms import ANYTHING, Term, both, literal, seq


def arguments_rules(tool_set: ToolSet, schemas: SchemaReader, store: ToolStore | None) -> dict[str, Rule]:
    """By each tool's written name, its arguments and the end of its call. Any error names the tool."""
    family = CALL_FORMATS[tool_set.family]
    keys = [key_of(tool, tool_set, schemas.style) for tool in tool_set.tools]
    kept = store.find(keys) if store is not None else {}
    new: dict[bytes, KeptTool] = {}
    rules = {}
    try:
        for tool, key in zip(tool_set.tools, keys, strict=True):
            if key not in kept:
                rule, unenforced = _write(tool, family, schemas, tool_set.style_of(tool, schemas.style))
                if store is not None:
                    kept[key] = new[key] = KeptTool(freeze(rule), rule.shortest, unenforced)
            if key in kept:
                grammar, shortest, unenforced = kept[key]
                rule = Frozen(grammar, shortest)
            schemas.note(rule, unenforced)
            rules[tool.written] = rule
    except StructuredOutputError as error:
        error.args = (f"tool {shorten(tool.name)!r}: {error}",)
        raise
    finally:
        if new and store is not None:
            store.keep(new)
    return rules


def keys_left_out(tool: Tool, tool_set: ToolSet, schemas: SchemaReader) -> list[str]:
    """The pointers of the optional keys that the family cannot write. A faulty tool has none."""
    try:
        return _written(tool, CALL_FORMATS[tool_set.family], schemas, tool_set.style_of(tool, schemas.style))[
            2
        ]
    except StructuredOutputError:
        return []


def _write(
    tool: Tool, family: CallFormat, schemas: SchemaReader, style: Style
) -> tuple[Rule, tuple[str, ...]]:
    rule, unenforced, left_out = _written(tool, family, schemas, style)
    return rule, tuple(dict.fromkeys(unenforced + left_out))


def _written(
    tool: Tool, family: CallFormat, schemas: SchemaReader, style: Style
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
    family: CallFormat, schema: Node, style: Style, schemas: SchemaReader, banned: Term
) -> JsonWriter | ArgumentWriter:
    options = schema, style, schemas.limits, banned
    if family.style in MARKUPS:
        return XmlWriter(MARKUPS[family.style], *options)
    if family.style == PYTHON:
        return PythonWriter(family.python, *options)
    return GemmaWriter(*options) if family.style == GEMMA else JsonWriter(*options)
