"""Reads the schemas of one constraint, and keeps what the final check needs."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf
from typing import Any

from structured_output.constraints.result import Reading
from structured_output.constraints.schema.document import Document, Node, shorten
from structured_output.constraints.schema.style import Style
from structured_output.constraints.schema.validator import Validator
from structured_output.constraints.schema.writer import Writer
from structured_output.errors import StructuredOutputError
from structured_output.language import terms
from structured_output.language.rules import Rule, settle
from structured_output.language.sources import Rules
from structured_output.limits import Limits


class SchemaReader:
    def __init__(self, style: Style, limits: Limits, *, strict: bool) -> None:
        self.style = style
        self.limits = limits
        self._strict = strict
        self.unenforced: list[str] = []

    def read(self, raw: Any, *, adds_space: bool) -> Reading:
        """For a constraint that is one schema."""
        schema = Document(raw).root
        root = self.json_value(schema, self.style)
        if adds_space:
            # SentencePiece starts a text with a space, which JSON ignores.
            root.options = [(terms.optional(terms.literal(" ")), *option) for option in root.options]
        check = Validator(schema, self.limits).text_problem if self.unenforced else None
        return Reading(Rules(root, is_json=True), unenforced=tuple(self.unenforced), check=check)

    def json_value(self, schema: Node, style: Style) -> Rule:
        writer = Writer(schema, style, self.limits)
        root = writer.write()
        settle(root)
        if root.shortest == inf:
            raise writer.unsatisfiable()
        self.note(root, writer.unenforced)
        return root

    def note(self, rule: Rule, unenforced: Iterable[str]) -> None:
        """Records a schema that is written as `rule`, unless it must be refused."""
        self.limits.check("max_size", rule.shortest, "the shortest output")
        self.unenforced += unenforced
        if self.unenforced and self._strict:
            raise StructuredOutputError(f"strict=True, and masks cannot enforce {self.some_unenforced()}")

    def some_unenforced(self) -> str:
        return ", ".join(map(shorten, self.unenforced[:3]))
