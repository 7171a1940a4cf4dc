"""Reads a `structural_tag=` constraint, with each schema in its own style."""

from __future__ import annotations

from functools import partial
from typing import Any

from structured_output.constraints.result import Reading, settled
from structured_output.constraints.schema.schema_reader import SchemaReader
from structured_output.constraints.tags.arguments import Arguments, ArgumentWriter
from structured_output.constraints.tags.gemma import GemmaWriter
from structured_output.constraints.tags.markup import GEMMA, MARKUPS
from structured_output.constraints.tags.tag_reader import SchemaPart, TagReader
from structured_output.constraints.tags.xml import XmlWriter
from structured_output.errors import StructuredOutputError
from structured_output.language.rules import Rule
from structured_output.language.sources import NativeTag, Rules, Source
from structured_output.language.terms import alt, literal
from structured_output.tokens.lexicon import Lexicon


def read_tag(tag: Any, schemas: SchemaReader, vocabulary: Lexicon) -> Reading:
    limits = schemas.limits
    reader = TagReader(tag, partial(_read_part, schemas), vocabulary, limits)
    "".join(reader.literals).encode()  # Raises for a lone surrogate.
    if schemas.unenforced and reader.is_loose:
        raise StructuredOutputError(
            f"masks cannot enforce {schemas.some_unenforced()}, and beside a token format "
            "or a Lark grammar the value cannot be found for a check"
        )
    source: Source
    if reader.is_native:
        parts = [(part, settled(symbol, "structural_tag", limits)) for part, symbol in reader.parts]
        source = NativeTag(tag, parts, reader.inline_schemas)
    else:
        source = Rules(settled(reader.symbol, "structural_tag", limits))
    return Reading(source, vocabulary.named_in(reader.literals), tuple(schemas.unenforced))


def _read_part(schemas: SchemaReader, part: SchemaPart) -> Rule | Arguments:
    schema = part.root(schemas.limits)
    style = part.within(schemas.style)
    if part.style == "json" and not part.excludes:
        return schemas.json_value(schema, style)
    options = schema, style, schemas.limits, alt(map(literal, part.excludes))
    if part.style == "json":
        writer = ArgumentWriter(*options)  # It keeps the excludes out of the values that stay JSON.
        value = writer.finish(Rule([(writer.value((schema,)),)], has_distinct_terms=True))
        schemas.note(value, writer.unenforced)
        return value
    writer = GemmaWriter(*options) if part.style == GEMMA else XmlWriter(MARKUPS[part.style], *options)
    writer.allows_none = False  # A tag's output goes to a server's parser, and vLLM's makes a string of it.
    if isinstance(writer, XmlWriter) and (text := writer.bare_string()) is not None:
        schemas.note(text, writer.unenforced)
        return text
    arguments = writer.arguments()
    schemas.note(arguments.body, writer.unenforced)
    return arguments
