"""Turns a constraint into a compiled program on one backend."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import inf
from typing import Any

from structured_output.backends import NAMES, Backends
from structured_output.backends.interface import Backend, Compiled, Lark, NativeTag, Source
from structured_output.constraints.constraint import Constraint
from structured_output.constraints.grammars.comments import without_comments
from structured_output.constraints.grammars.gbnf import is_gbnf, read_gbnf
from structured_output.constraints.grammars.lark_limits import check_lark, ids_named
from structured_output.constraints.json_text import parse_json
from structured_output.constraints.regex.patterns import read_regex
from structured_output.constraints.schema.document import Document, Node, shorten
from structured_output.constraints.schema.native import check_inline_schemas
from structured_output.constraints.schema.style import Style
from structured_output.constraints.schema.validator import Validator
from structured_output.constraints.schema.writer import Writer
from structured_output.constraints.tags.arguments import Arguments, ArgumentWriter
from structured_output.constraints.tags.checker import TagChecker
from structured_output.constraints.tags.gemma import GemmaWriter
from structured_output.constraints.tags.markup import GEMMA, MARKUPS
from structured_output.constraints.tags.reader import SchemaPart, TagReader
from structured_output.constraints.tags.xml import XmlWriter
from structured_output.errors import StructuredOutputError, UnsupportedError
from structured_output.language import terms
from structured_output.language.rules import Rule, Symbol, settle
from structured_output.language.search import is_empty
from structured_output.limits import Limits
from structured_output.pacing import checkpoint
from structured_output.tokens.vocabulary import Vocabulary

Check = Callable[[str], str | None]


@dataclass(eq=False)
class Program:
    backend: Backend
    compiled: Compiled
    root: Rule | None
    """The rules that were compiled; None if the engine read the constraint itself."""
    named: frozenset[int]
    """The special tokens that may appear in the output."""
    unenforced: tuple[str, ...]
    check: Check | None
    """Gives the reason why a finished output is invalid. None if masks enforce everything."""
    was_used: bool = False


def build_program(
    constraint: Constraint, backend: str, backends: Backends, vocabulary: Vocabulary, limits: Limits
) -> Program:
    """With "auto", the first backend that serves the constraint exactly and at speed."""
    limits.check("max_size", len(constraint.source), "the size of the constraint")
    names = NAMES if backend == "auto" else (backend,)
    refusals = []
    for name in names:
        try:
            return _Builder(constraint, backends.get(name), vocabulary, limits).build(name == names[-1])
        except UnsupportedError as refusal:
            refusals.append(str(refusal))
        except RecursionError:
            raise StructuredOutputError("the constraint is too deep: lower its nesting") from None
        except UnicodeError:
            raise StructuredOutputError("the constraint holds a lone surrogate, which is not text") from None
    raise StructuredOutputError("; ".join(refusals))


class _Builder:
    def __init__(
        self, constraint: Constraint, backend: Backend, vocabulary: Vocabulary, limits: Limits
    ) -> None:
        self._constraint, self._backend, self._vocabulary, self._limits = (
            constraint,
            backend,
            vocabulary,
            limits,
        )
        self._named: frozenset[int] = frozenset()
        self._unenforced: list[str] = []
        self._check: Check | None = None
        self._schemas: list[Node] = []

    def build(self, last_resort: bool) -> Program:
        source = self._read(self._constraint.source)
        compiled = self._backend.compile(source, spells_special=bool(self._named), last_resort=last_resort)
        root = source if isinstance(source, Rule) else None
        return Program(self._backend, compiled, root, self._named, tuple(self._unenforced), self._check)

    def _read(self, text: str) -> Source:
        limits = self._limits
        match self._constraint.kind:
            case "json":
                return self._json(parse_json(text, "schema", limits))
            case "structural_tag":
                return self._tag(parse_json(text, "structural tag", limits))
            case "regex":
                return self._root(read_regex(text, limits))
            case "choice":
                choices = json.loads(text)
                limits.check("max_choices", len(choices), "the number of choices")
                "".join(choices).encode()
                return self._root(terms.alt(map(terms.literal, choices)))
        is_lark = not is_gbnf(text)
        spelled = without_comments(text.encode().decode(), is_lark=is_lark)
        self._named = self._vocabulary.named_in([spelled])
        if not is_lark:
            return self._root(read_gbnf(text, limits))
        check_lark(text, limits)
        check_inline_schemas(text, limits, for_xgrammar=self._backend.name == "xgrammar")
        self._named |= ids_named(spelled, self._vocabulary.special)
        checkpoint(slow=True)  # Its length says little about how long an engine will take.
        return Lark(text)

    def _root(self, symbol: Symbol) -> Rule:
        root = Rule([(symbol,)])
        settle(root)
        if root.shortest == inf or (isinstance(symbol, terms.Term) and is_empty(symbol)):
            raise StructuredOutputError(f"unsatisfiable {self._constraint.kind}: no text fits it")
        self._limits.check("max_size", root.shortest, "the shortest output")
        return root

    def _json(self, schema: Any) -> Rule:
        root = self._json_value(Document(schema).root, self._style(None))
        if self._unenforced:
            self._check = Validator(self._schemas[0], self._limits).text_problem
        if self._vocabulary.spellings.adds_space:
            # SentencePiece starts a text with a space, which JSON ignores.
            root.options = [(terms.optional(terms.literal(" ")), *option) for option in root.options]
        return root

    def _part(self, part: SchemaPart) -> Rule | Arguments:
        schema, style = part.schema, self._style(part.max_whitespace)
        if isinstance(schema, str):
            schema = parse_json(schema, f"schema at {part.pointer}", self._limits)
        root = Document(schema, part.pointer).root
        if part.style == "json":
            return self._json_value(root, style)
        options = root, style, self._limits, self._backend.can_match, part.excludes
        writer: ArgumentWriter = (
            GemmaWriter(*options) if part.style == GEMMA else XmlWriter(MARKUPS[part.style], *options)
        )
        arguments = writer.arguments()
        self._note(root, arguments.body, writer)
        return arguments

    def _style(self, max_whitespace: int | None) -> Style:
        constraint = self._constraint
        cap = constraint.max_whitespace
        cap = cap if max_whitespace is None else min(cap, max_whitespace)
        return Style(cap, constraint.max_digits, constraint.closed_objects)

    def _json_value(self, schema: Node, style: Style) -> Rule:
        writer = Writer(schema, style, self._limits, self._backend.can_match)
        root = writer.write()
        settle(root)
        if root.shortest == inf:
            raise writer.unsatisfiable()
        self._note(schema, root, writer)
        return root

    def _note(self, schema: Node, rule: Rule, writer: Writer) -> None:
        """Keeps what the final check needs, unless the schema must be refused."""
        self._limits.check("max_size", rule.shortest, "the shortest output")
        if writer.unenforced and self._constraint.strict:
            raise StructuredOutputError(f"strict=True, and masks cannot enforce {_some(writer.unenforced)}")
        self._schemas.append(schema)
        self._unenforced += writer.unenforced

    def _tag(self, tag: Any) -> Source:
        reader = TagReader(tag, self._part, self._vocabulary, self._limits)
        "".join(reader.literals).encode()
        self._named = self._vocabulary.named_in(reader.literals)
        if self._unenforced and reader.is_loose:
            raise StructuredOutputError(
                f"masks cannot enforce {_some(self._unenforced)}, and beside a token format "
                "or a Lark grammar the value cannot be found for a check"
            )
        if self._unenforced:
            self._check = TagChecker(tag, self._schemas, self._vocabulary, self._limits).problem
        if reader.is_native:
            return NativeTag(tag, [(part, self._root(symbol)) for part, symbol in reader.parts])
        return self._root(reader.symbol)


def _some(pointers: Iterable[str]) -> str:
    return ", ".join(map(shorten, list(pointers)[:3]))
