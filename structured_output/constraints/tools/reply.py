"""Reads a finished reply back into its content and its calls."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, NoReturn

from structured_output.constraints.json_text import parse_json
from structured_output.constraints.schema.cases import Object
from structured_output.constraints.schema.document import FALSE, Document, Node, shorten
from structured_output.constraints.schema.solver import Solver
from structured_output.constraints.schema.validator import Validator
from structured_output.constraints.tags.arguments import with_named_keys_only
from structured_output.constraints.tags.readings import json_readings, readings_in, valid_json
from structured_output.constraints.tools.families import FAMILIES
from structured_output.constraints.tools.marks import regex_of
from structured_output.constraints.tools.tool_set import ANSWER_POINTER, Tool, ToolSet
from structured_output.errors import StructuredOutputError
from structured_output.limits import Limits

ARGUMENT_KEYS = ("parameters", "arguments")
"""With one of these beside "name", a server takes an object from Llama for a call."""

_SPACE = r"[ \n\r\t]*"
# Beside a `response_format`, Llama's calls have JSON's own freedom of whitespace.
_LLAMA_HEAD = r'\{ (?:"type" : "function" , )?"name" : "(?P<name>(?:[^"\\]|\\.)+)" , "parameters" : '


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Reply:
    content: str
    """The text outside the calls, without the family's marks."""
    calls: list[ToolCall] = field(default_factory=list)
    parsed: Any = None
    """The content as a value, if there is a `response_format` and no call."""


class _Patterns(NamedTuple):
    first_calls: list[re.Pattern[str]]
    """For each head: from the start of a section to the start of the arguments."""
    later_calls: list[re.Pattern[str]]
    """The same, from a separator."""
    section_end: re.Pattern[str]
    not_text: re.Pattern[str]
    whole_text: re.Pattern[str]
    leading_text: re.Pattern[str]
    last_text: re.Pattern[str]


@cache
def _patterns(name: str) -> _Patterns:
    family = FAMILIES[name]
    char = r'(?:[^"\\\n]|\\.)' if family.quotes_names else f"[^\n\r\t{re.escape(family.not_in_names)}]"
    heads = [f"{regex_of(head.before)}(?P<name>{char}+){regex_of(head.after)}" for head in family.heads]
    if name == "llama":
        heads = [_LLAMA_HEAD.replace(" ", _SPACE)]
    text = f"{regex_of(family.text_start)}(?P<text>(?s:.*?))"
    return _Patterns(
        [re.compile(regex_of(family.section_start) + head) for head in heads],
        [re.compile(regex_of(family.separator) + head) for head in heads],
        re.compile(regex_of(family.section_end)),
        re.compile(rf"{regex_of(family.not_in_text)}|\A{regex_of(family.not_at_start)}"),
        re.compile(text + regex_of(family.text_end)),
        re.compile(f"{text}{regex_of(family.before_calls)}|{regex_of(family.without_text)}"),
        re.compile(f"(?P<text>(?s:.*?)){regex_of(family.reply_end)}"),
    )


class ReplyParser:
    def __init__(self, tool_set: ToolSet, limits: Limits) -> None:
        self._tool_set, self._limits = tool_set, limits
        self._family, self._patterns = FAMILIES[tool_set.family], _patterns(tool_set.family)
        self._tools = {tool.written: tool for tool in tool_set.tools}
        self._schemas: dict[str, tuple[Node, Validator]] = {}

    def problem(self, text: str) -> str | None:
        try:
            self.parse(text)
        except StructuredOutputError as error:
            return str(error)
        return None

    def parse(self, text: str) -> Reply:
        """Raises unless `text` is a whole reply that the tools and `tool_choice` allow."""
        found = self._next_section(text, 0)
        if found is None or self._is_inside_answer(text, found):
            return self._without_calls(text)
        texts = [self._text(self._patterns.leading_text, text[: found.start()])]
        calls: list[ToolCall] = []
        while found is not None:
            end = self._read_section(text, found, calls)
            found = self._next_section(text, end)
            between = text[end : found.start()] if found else text[end:]
            texts.append(self._free(between) if found else self._text(self._patterns.last_text, between))
        if len(calls) > 1 and not self._tool_set.is_parallel:
            _fail(f"the output has {len(calls)} calls where one is allowed")
        return Reply("\n".join(filter(None, map(str.strip, texts))), calls)

    def _next_section(self, text: str, start: int) -> re.Match[str] | None:
        found = (pattern.search(text, start) for pattern in self._patterns.first_calls)
        return min(filter(None, found), key=re.Match.start, default=None)

    def _is_inside_answer(self, text: str, section: re.Match[str]) -> bool:
        """An answer may hold an object that looks like one of Llama's calls."""
        has_answer = self._tool_set.answer_schema is not None
        return has_answer and any(ends[0] > section.start() > 0 for _, ends in json_readings(text, 0))

    def _without_calls(self, text: str) -> Reply:
        schema = self._tool_set.answer_schema
        if schema is None or self._tool_set.needs_call:
            content = self._text(self._patterns.whole_text, text)
            if self._tool_set.needs_call:
                _fail("the output has no call, and tool_choice requires one")
            return Reply(content.lstrip("\n"))  # Templates put blank lines after the reasoning.
        content = _unwrapped(self._patterns.whole_text, text)
        _, validator = self._schema(schema, ANSWER_POINTER)
        return Reply(content, parsed=valid_json(content, validator))

    def _read_section(self, text: str, head: re.Match[str] | None, calls: list[ToolCall]) -> int:
        """Adds its calls, and gives its end."""
        while head is not None:
            tool = self._tools.get(head["name"])
            if tool is None:
                _fail(f"the output calls {shorten(head['name'])!r}, which is not among the allowed tools")
            arguments, end = self._arguments(tool, text, head.end())
            calls.append(ToolCall(tool.name, arguments))
            head = next(
                filter(None, (pattern.match(text, end) for pattern in self._patterns.later_calls)), None
            )
        if not (closed := self._patterns.section_end.match(text, end)):
            _fail(f"the calls are incomplete after character {end}")
        return closed.end()

    def _arguments(self, tool: Tool, text: str, start: int) -> tuple[dict[str, Any], int]:
        """The first reading that is valid, and the end of the call."""
        schema, validator = self._schema(tool.schema, tool.pointer)
        solver, call_end = Solver(self._limits), self._family.call_end
        problems = []
        for value, ends in readings_in(self._family.style, schema, solver, text, start):
            end = next((end for end in ends if text.startswith(call_end, end)), None)
            if end is None or not isinstance(value, dict):
                continue
            problem = validator.problem(value) or self._invented(value, schema, solver)
            if problem is None:
                return value, end + len(call_end)
            problems.append(problem)
        problems.append(f"the call at character {start} is incomplete or malformed")
        _fail(f"tool {shorten(tool.name)!r}: {problems[0]}")

    def _invented(self, arguments: dict[str, Any], schema: Node, solver: Solver) -> str | None:
        if not self._tool_set.closes_arguments:
            return None
        objects = [with_named_keys_only(case) for case in solver.cases((schema,)) if isinstance(case, Object)]
        for name in arguments:
            if all(FALSE in case.slot(name) for case in objects):
                return f"it has no argument {shorten(name)!r}"
        return None

    def _schema(self, source: str, pointer: str) -> tuple[Node, Validator]:
        if pointer not in self._schemas:
            try:
                root = Document(parse_json(source, "schema", self._limits), pointer).root
                self._schemas[pointer] = root, Validator(root, self._limits)
            except StructuredOutputError as error:
                raise StructuredOutputError(str(error), kind="constraint") from None
        return self._schemas[pointer]

    def _text(self, pattern: re.Pattern[str], text: str) -> str:
        return self._free(_unwrapped(pattern, text))

    def _free(self, text: str) -> str:
        if found := self._patterns.not_text.search(text):
            _fail(f"the output has {shorten(found[0])!r} outside a whole call")
        return text


def _unwrapped(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.fullmatch(text)
    if found is None:
        _fail("the output is incomplete: it lacks the marks that end its text")
    return found["text"] or ""


def _fail(problem: str) -> NoReturn:
    raise StructuredOutputError(problem, kind="invalid_output")
