"""Hands each kind of constraint to its reader."""

from __future__ import annotations

import json
from typing import NamedTuple

from structured_output.constraint import Constraint, style_of
from structured_output.constraints.grammars.read_grammar import read_grammar
from structured_output.constraints.json_text import parse_json
from structured_output.constraints.regex.patterns import read_regex
from structured_output.constraints.result import Reading, settled
from structured_output.constraints.schema.schema_reader import SchemaReader
from structured_output.constraints.schema.style import Style
from structured_output.constraints.tags.read_tag import read_tag
from structured_output.constraints.tools.kept_tools import ToolStore
from structured_output.constraints.tools.read_tools import read_tools
from structured_output.constraints.tools.tool_set import ToolSet
from structured_output.language import terms
from structured_output.language.bounds import CORE_BOUNDS, TermBounds
from structured_output.language.sources import Rules
from structured_output.limits import Limits
from structured_output.replies.reply import ReplyParser
from structured_output.replies.tag_checker import TagChecker
from structured_output.tokens.lexicon import Lexicon


class Spec(NamedTuple):
    """A constraint as plain data, without its Python types and callables. Its rules depend on no more."""

    kind: str
    source: str
    style: Style

    @classmethod
    def of(cls, constraint: Constraint) -> Spec:
        return cls(constraint.kind, constraint.source, style_of(constraint))


def read_constraint(
    spec: Spec,
    vocabulary: Lexicon,
    limits: Limits,
    kept_tools: ToolStore | None = None,
    bounds: TermBounds = CORE_BOUNDS,
) -> Reading:
    text = spec.source
    if spec.kind == "regex":
        return Reading(Rules(settled(read_regex(text, limits), "regex", limits)))
    if spec.kind == "choice":
        choices = json.loads(text)
        limits.check("max_choices", len(choices), "the number of choices")
        "".join(choices).encode()  # Raises for a lone surrogate.
        return Reading(Rules(settled(terms.alt(map(terms.literal, choices)), "choice", limits)))
    if spec.kind == "grammar":
        return read_grammar(text, vocabulary, limits)
    schemas = SchemaReader(spec.style._replace(bounds=bounds), limits, strict=spec.style.strict)
    if spec.kind == "json":
        return schemas.read(parse_json(text, "schema", limits), adds_space=vocabulary.adds_space)
    if spec.kind == "tools":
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
