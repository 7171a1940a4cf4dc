"""Finds what is legal in a constraint, and yet surely a mistake."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from structured_output.constraint import Constraint, style_of
from structured_output.constraints.json_text import parse_json
from structured_output.constraints.schema.document import escape, shorten
from structured_output.constraints.schema.style import Style
from structured_output.errors import StructuredOutputError
from structured_output.testing.mistakes.grammars import in_grammar
from structured_output.testing.mistakes.patterns import in_regex
from structured_output.testing.mistakes.schemas import in_schema
from structured_output.testing.mistakes.tools import in_tools
from structured_output.testing.outline import LIMITS


class Mistakes(NamedTuple):
    warnings: list[str]
    problem: str | None
    """Why the constraint could not be read to its end."""


def lint(constraint: Constraint) -> list[str]:
    """A warning for each likely mistake, with its place.

    It needs no tokenizer and compiles nothing. If it cannot read the constraint, the last warning says why.
    """
    warnings, problem = find_mistakes(constraint)
    return warnings if problem is None or problem in warnings else [*warnings, problem]


def find_mistakes(constraint: Constraint) -> Mistakes:
    if not isinstance(constraint, Constraint):
        raise StructuredOutputError(f"lint takes a Constraint, not a {type(constraint).__name__}")
    warnings: dict[str, None] = {}
    problem = None
    try:
        LIMITS.check("max_size", len(constraint.source), "the size of the constraint")
        for warning in _warnings(constraint):
            warnings[warning] = None
    except StructuredOutputError as error:
        problem = str(error)
    except RecursionError:
        problem = "the constraint is too deep: lower its nesting"
    return Mistakes(list(warnings), problem)


def _warnings(constraint: Constraint) -> Iterator[str]:
    source, style = constraint.source, style_of(constraint)
    if constraint.kind == "json":
        yield from in_schema(parse_json(source, "schema", LIMITS), "", style)
    elif constraint.kind == "regex":
        yield from in_regex(source)
    elif constraint.kind == "grammar":
        yield from in_grammar(source)
    elif constraint.kind == "structural_tag":
        yield from _in_tag(parse_json(source, "structural tag", LIMITS), "", style)
    elif constraint.kind == "tools":
        yield from in_tools(constraint, style)


def _in_tag(node: Any, pointer: str, style: Style) -> Iterator[str]:
    match node:
        case {"type": "json_schema" | "qwen_xml_parameter", "json_schema": schema}:
            yield from in_schema(schema, f"{pointer}/json_schema", style)
        case {"begin": _, "schema": dict(schema)}:
            yield from in_schema(schema, f"{pointer}/schema", style)
        case {"type": "regex", "pattern": str(pattern)}:
            yield from (f"{shorten(pointer)}/pattern: {warning}" for warning in in_regex(pattern))
        case {"type": "grammar", "grammar": str(grammar)}:
            yield from (f"{shorten(pointer)}/grammar: {warning}" for warning in in_grammar(grammar))
        case dict() | list():
            for key, child in node.items() if isinstance(node, dict) else enumerate(node):
                yield from _in_tag(child, f"{pointer}/{escape(str(key))}", style)
