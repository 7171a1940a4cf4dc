"""Hands each kind of constraint to its reader."""

from __future__ import annotations

import json

from structured_output.constraint import Constraint, style_of
from structured_output.constraints.grammars.read_grammar import read_grammar
from structured_output.constraints.json_text import parse_json
from structured_output.constraints.regex.patterns import read_regex
from structured_output.constraints.result import Reading, settled
from structured_output.constraints.schema.schema_reader import SchemaReader
from structured_output.constraints.tags.read_tag import read_tag
from structured_output.constraints.tools.arguments import KeptTools
from structured_output.constraints.tools.read_tools import read_tools
from structured_output.constraints.tools.tool_set import ToolSet
from structured_output.language import terms
from structured_output.language.bounds import CORE_BOUNDS, TermBounds
from structured_output.language.sources import Rules
from structured_output.limits import Limits
from structured_output.replies.reply import ReplyParser
from structured_output.replies.tag_checker import TagChecker
from structured_output.tokens.vocabulary import ModelVocabulary


def read_constraint(
    constraint: Constraint,
    vocabulary: ModelVocabulary,
    limits: Limits,
    kept_tools: KeptTools | None = None,
    bounds: TermBounds = CORE_BOUNDS,
) -> Reading:
    text = constraint.source
    if constraint.kind == "regex":
        return Reading(Rules(settled(read_regex(text, limits), "regex", limits)))
    if constraint.kind == "choice":
        choices = json.loads(text)
        limits.check("max_choices", len(choices), "the number of choices")
        "".join(choices).encode()  # Raises for a lone surrogate.
        return Reading(Rules(settled(terms.alt(map(terms.literal, choices)), "choice", limits)))
    if constraint.kind == "grammar":
        return read_grammar(text, vocabulary, limits)
    schemas = SchemaReader(style_of(constraint)._replace(bounds=bounds), limits, strict=constraint.strict)
    if constraint.kind == "json":
        return schemas.read(parse_json(text, "schema", limits), adds_space=vocabulary.spellings.adds_space)
    if constraint.kind == "tools":
        tool_set = ToolSet.from_json(parse_json(text, "list of tools", limits))
        reading = read_tools(tool_set, schemas, vocabulary, kept_tools)
        if not reading.unenforced:
            return reading
        return reading._replace(check=ReplyParser(tool_set, schemas.style, limits).problem)
    tag = parse_json(text, "structural tag", limits)
    reading = read_tag(tag, schemas, vocabulary)
    if not reading.unenforced:
        return reading
    return reading._replace(check=TagChecker(tag, schemas.style, vocabulary, limits).problem)
