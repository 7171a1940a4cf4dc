"""Writes the rules for a reply that may call tools.

Text is one term with the marks that end it, and holds no earlier mark, so a greedy lexer reads it right.
"""

from __future__ import annotations

from structured_output.constraints.json_text import parse_json
from structured_output.constraints.result import Reading, settled
from structured_output.constraints.schema.document import Document
from structured_output.constraints.schema.schema_reader import SchemaReader
from structured_output.constraints.schema.style import punctuation
from structured_output.constraints.tags.json_values import JsonWriter
from structured_output.constraints.tags.markup import spelled_out
from structured_output.constraints.tools.arguments import arguments_rules
from structured_output.constraints.tools.call_format import CallFormat
from structured_output.constraints.tools.kept_tools import ToolStore
from structured_output.constraints.tools.known_formats import CALL_FORMATS
from structured_output.constraints.tools.marks import Marks, term_of
from structured_output.constraints.tools.tool_set import ANSWER_POINTER, ToolSet
from structured_output.language.rules import Loop, Rule, Symbol
from structured_output.language.sources import Rules
from structured_output.language.terms import (
    ANYTHING,
    BLANK,
    NOTHING,
    Term,
    alt,
    both,
    literal,
    optional,
    repeat,
    seq,
    without_blank,
)
from structured_output.tokens.lexicon import Lexicon

Option = tuple[Symbol, ...]

_BLANK_LINE = repeat(literal("\n"), 0, 2)
_ARGUMENT_KEYS = ("parameters", "arguments")
"""With one of these beside "name", a server takes an object from Llama for a call."""


def read_tools(
    tool_set: ToolSet, schemas: SchemaReader, vocabulary: Lexicon, kept: ToolStore | None
) -> Reading:
    root = _ReplyWriter(tool_set, schemas, kept, adds_space=vocabulary.adds_space).write()
    named = vocabulary.named_in(_spelled_out(CALL_FORMATS[tool_set.family]))
    return Reading(Rules(root), named, tuple(schemas.unenforced))


class _ReplyWriter:
    def __init__(
        self, tool_set: ToolSet, schemas: SchemaReader, kept: ToolStore | None, *, adds_space: bool
    ) -> None:
        self._tool_set = tool_set
        self._schemas = schemas
        # SentencePiece starts a text with a space, which JSON ignores.
        self._first_space = optional(literal(" ")) if adds_space else BLANK
        self._family = family = CALL_FORMATS[tool_set.family]
        self._arguments = arguments_rules(tool_set, schemas, kept)
        self._named_calls = [self._any_tool(head.after) for head in family.heads]
        not_in_text = seq(ANYTHING, term_of(family.not_in_text), ANYTHING)
        names = NOTHING if family.marks_calls else alt(map(literal, self._arguments))
        # After a blank line, a call with no mark would be text. The content never has that line anyway.
        not_at_start = family.not_at_start if family.marks_calls else (*family.not_at_start, "\n")
        self._text = both([ANYTHING], alt([not_in_text, seq(term_of(not_at_start, names), ANYTHING)]))

    def write(self) -> Rule:
        return settled(self._reply(), "list of tools", self._schemas.limits)

    def _reply(self) -> Rule:
        family = self._family
        tool_set = self._tool_set
        start, end = term_of(family.text_openings), term_of(family.text_end)
        lead = term_of(family.without_text)
        if tool_set.needs_call:
            return Rule([self._calls(lead, self._text)])
        if tool_set.answer_schema is None:
            lead = alt([lead, seq(start, self._text, term_of(family.before_calls))])
            return Rule([(seq(start, self._text, end),), self._calls(lead, self._text)])
        answer = self._answer(tool_set.answer_schema)
        if tool_set.family == "llama":
            return Rule(
                [_without_blanks(self._first_space, answer), self._calls_as_json()],
                has_distinct_terms=self._are_distinct(),
            )
        start = alt([seq(without_blank(start), _BLANK_LINE), term_of(family.blank_lines), self._first_space])
        return Rule([_without_blanks(start, answer, end), self._calls(lead, _BLANK_LINE)])

    def _calls(self, lead: Term, between: Term) -> Option:
        """`lead`, and then every call of the reply. The text `between` may follow each section."""
        family = self._family
        start, end = term_of(family.section_start), term_of(family.section_end)
        first = self._call(seq(lead, start))
        reply_end = term_of(family.reply_end)
        if not self._tool_set.is_parallel:
            return _without_blanks(first, seq(end, reply_end))
        onward = term_of(family.separator)
        if family.has_text_after_calls:
            end = seq(end, between)
            onward = onward if family.has_one_section else alt([onward, seq(end, start)])
        return _without_blanks(first, Loop(self._call(onward)), seq(end, reply_end))

    def _call(self, lead: Term) -> Rule:
        heads = zip(self._family.heads, self._named_calls, strict=True)
        return Rule((seq(lead, term_of(head.before)), rest) for head, rest in heads)

    def _any_tool(self, after_name: Marks) -> Rule:
        """A name, `after_name`, and that tool's arguments."""
        tools = self._arguments.items()
        repeats_name = any("{name}" in mark for mark in after_name)
        return Rule(
            [
                _without_blanks(
                    literal(name), term_of(after_name, literal(name) if repeats_name else NOTHING), rule
                )
                for name, rule in tools
            ],
            has_distinct_terms=self._are_distinct(),
        )

    def _calls_as_json(self) -> Option:
        """Llama's calls start as an answer does. Cut into JSON's terms, both are read side by side."""
        family = self._family
        marks = punctuation(self._schemas.style)
        typed = Rule([(literal('"type"'), marks.colon, literal('"function"'), marks.comma)])
        head = (marks.open_object, Loop(typed, 0, 1), literal('"name"'), marks.colon)
        middle = (marks.comma, literal('"parameters"'), marks.colon)
        tools = self._arguments.items()
        rest = Rule(
            [(literal(f'"{name}"'), *middle, rule) for name, rule in tools],
            has_distinct_terms=self._are_distinct(),
        )
        more = Rule([(term_of(family.separator), *head, rest)])
        others = (Loop(more),) if self._tool_set.is_parallel else ()
        return (term_of(family.without_text), *head, rest, *others, term_of(family.reply_end))

    def _are_distinct(self) -> bool:
        """One name may begin another, but none holds the character that follows a name."""
        return all(rule.has_distinct_terms for rule in self._arguments.values())

    def _answer(self, source: str) -> Rule:
        schemas = self._schemas
        schema = Document(parse_json(source, "response_format", schemas.limits), ANSWER_POINTER).root
        style = schemas.style._replace(key_order=self._tool_set.answer_key_order)
        # For Llama, it is the keys of an object that make it look like a call.
        is_llama = self._tool_set.family == "llama"
        marks = self._family.not_in_arguments if is_llama else self._family.not_in_text
        writer = JsonWriter(schema, style, schemas.limits, term_of(marks))
        rule = writer.answer(_ARGUMENT_KEYS if is_llama else ())
        schemas.note(rule, writer.unenforced)
        return rule


def _without_blanks(*symbols: Symbol) -> Option:
    return tuple(symbol for symbol in symbols if symbol is not BLANK)


def _spelled_out(family: CallFormat) -> list[str]:
    """The texts that `family` writes, in which a tokenizer may have special tokens."""
    return [
        *(mark for head in family.heads for mark in (*head.before, *head.after)),
        *(family.call_end, *family.section_start, *family.separator, *family.section_end),
        *(*family.text_start, *family.text_end, *family.before_calls, *family.reply_end),
        *spelled_out(family.style),
    ]
