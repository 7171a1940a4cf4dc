"""Reads a grammar in llguidance's dialect of Lark into rules, with the meaning that plain Lark has here."""

from __future__ import annotations

import re
from typing import Any

from structured_output.constraints.grammars.joining import joined
from structured_output.constraints.grammars.lark_definitions import NotPlainError
from structured_output.constraints.grammars.plain_lark import read_lark
from structured_output.constraints.result import settled
from structured_output.constraints.schema.document import Document
from structured_output.constraints.schema.schema_reader import SchemaReader
from structured_output.constraints.schema.style import Style
from structured_output.constraints.tools.formats.plain_text import PlainText
from structured_output.errors import StructuredOutputError
from structured_output.language.rules import Rule, Symbol, settle
from structured_output.language.terms import ANY_CHAR, ANYTHING, Term, both, seq
from structured_output.limits import Limits


def dialect_root(source: str, style: Style, limits: Limits) -> Rule:
    """Raises NotPlainError where the rules would not be exact."""
    plain = PlainText(source, limits)
    root, names = _read(plain.text, limits)
    fillings: dict[str, Symbol] = {}
    for hole, schema in plain.schemas.items():
        fillings[hole] = _json_value(schema, SchemaReader(style, limits, strict=False))
    for hole, terminal in plain.lazy.items():
        texts = _terminal(terminal, plain.text, limits)
        fillings[hole] = both([texts], seq(texts, ANY_CHAR, ANYTHING))  # It ends at its first match.
    for rule, name in names.items():
        if name in fillings:
            rule.options = [(fillings[name],)]
    settle(root)
    # A schema's rules are compact already.
    return settled(root if plain.schemas else joined(root, shares_runs=False), "grammar", limits)


def _read(text: str, limits: Limits) -> tuple[Rule, dict[Rule, str]]:
    try:
        return read_lark(text, limits)
    except StructuredOutputError as error:
        if error.kind == "limit":
            raise
        raise NotPlainError from None  # A regex may be in Rust's syntax, which only the engine reads.


def _json_value(schema: Any, schemas: SchemaReader) -> Rule:
    value = schemas.json_value(Document(schema, "%json").root, schemas.style)
    if schemas.unenforced or "x-guidance" in schema:
        raise NotPlainError
    return value


def _terminal(body: str, grammar: str, limits: Limits) -> Term:
    definitions = re.sub(r"(?m)^\s*%ignore\b.*", "", grammar)
    root, _ = _read(f"{definitions}\nLAZY_WHOLE: {body}\n%override start: LAZY_WHOLE\n", limits)
    whole = joined(root, shares_runs=False)
    if not isinstance(whole, Term):
        raise NotPlainError
    return whole
