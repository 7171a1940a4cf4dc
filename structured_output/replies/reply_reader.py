"""Splits a reply into its content and its calls, while it is written.

`parse` gives it the whole text at once, and a stream a little at a time, so the two cannot differ.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

import regex

from structured_output.constraints.schema.document import shorten
from structured_output.constraints.tags.markup import MARKUPS, PYTHON
from structured_output.constraints.tools.call_format import CallFormat
from structured_output.constraints.tools.known_formats import CALL_FORMATS
from structured_output.constraints.tools.tool_set import Tool
from structured_output.errors import StructuredOutputError
from structured_output.replies.arguments.brackets import read_string
from structured_output.replies.arguments.python_call import read_python
from structured_output.replies.arguments.styles import read_arguments
from structured_output.replies.call_ids import CallIds
from structured_output.replies.cursor import (
    BLANKS,
    END,
    Cursor,
    MalformedError,
    Match,
    PartialPattern,
    Waiting,
    any_of,
    exactly,
    run_of,
)
from structured_output.replies.judges import Judges
from structured_output.replies.mark_patterns import pattern_of

# Beside a `response_format`, Llama's calls have JSON's own freedom of whitespace.
_LLAMA_NAME = '"name" : "{name}" , "parameters" : '
_LLAMA_HEADS = tuple(
    head.replace(" ", "{blank}") for head in ("{ " + _LLAMA_NAME, '{ "type" : "function" , ' + _LLAMA_NAME)
)


@dataclass(eq=False)
class WrittenCall:
    index: int
    id: str
    tool: Tool
    is_complete: bool = False


Piece = tuple[WrittenCall | None, str]
"""Some of a call's arguments as JSON text, or with None, of the content. A call's first piece is empty."""


class _ReplyPatterns(NamedTuple):
    """A head is all of a call that comes before its arguments. Its group "name" is the tool's name.

    Some patterns match either a head or the end of the reply. At the end, that group is None.
    """

    first_head: PartialPattern
    """At the very start."""
    text_start: PartialPattern
    head_or_end: PartialPattern
    """What ends the first text."""
    answer_end: PartialPattern
    call_end: PartialPattern
    bare_text_end: PartialPattern
    next_head: PartialPattern
    section_end: PartialPattern
    later_head_or_end: PartialPattern
    """What ends a text after calls."""


@lru_cache(maxsize=64)
def _patterns(family_name: str, longest_name: int) -> _ReplyPatterns:
    family = CALL_FORMATS[family_name]
    name = _name_pattern(family, longest_name).named("name")
    again = PartialPattern("(?P=name)", name.begun)
    heads = (pattern_of(each.before) + name + pattern_of(each.after, again) for each in family.heads)
    head = pattern_of(_LLAMA_HEADS, name) if family_name == "llama" else any_of(heads)
    section = pattern_of(family.section_start) + head
    text_end = pattern_of(family.text_end) + END
    reply_end = pattern_of(family.reply_end) + END
    has_space = family.style in MARKUPS or family.style == PYTHON
    return _ReplyPatterns(
        first_head=pattern_of(family.without_text) + section,
        text_start=pattern_of(family.text_openings),
        head_or_end=any_of([pattern_of(family.before_calls) + section, text_end]),
        answer_end=text_end,
        call_end=(BLANKS if has_space else exactly("")) + exactly(family.call_end),
        bare_text_end=any_of([pattern_of(family.not_in_arguments).ahead, END]),
        next_head=pattern_of(family.separator) + head,
        section_end=pattern_of(family.section_end),
        later_head_or_end=any_of([section, reply_end]),
    )


def _name_pattern(family: CallFormat, longest: int) -> PartialPattern:
    if family.quotes_names:
        name = run_of(r'(?:[^"\\\n]|\\.)', 1, longest)
        return PartialPattern(name.whole, name.begun + r"\\?")
    others = regex.escape(family.not_in_names)
    return run_of(family.name_char or f"[^\n\r\t{others}]", 1, longest)


@dataclass
class _Content:
    """The texts around the calls, as one. Whitespace beside a call is layout, so it is held back."""

    add: Callable[[str], None]
    layout: str | None
    """What to strip from the start of the text that is being read; None for any whitespace."""
    texts: list[list[str]] = field(default_factory=lambda: [[]])
    _blanks: list[str] = field(default_factory=list)
    """The whitespace that is added only if more text follows it."""
    _is_at_start: bool = True
    """Whether the text that is being read has been all layout so far."""
    _has_begun: bool = False
    """Whether any text has been added."""

    def write(self, piece: str) -> None:
        self.texts[-1].append(piece)
        if self._is_at_start:
            piece = piece.lstrip(self.layout)
            self._is_at_start = not piece
        if settled := piece.rstrip():
            self.add("".join(self._blanks) + settled if self._blanks else settled)
            self._blanks = []
            self._has_begun = True
        if len(settled) < len(piece):
            self._blanks.append(piece[len(settled) :])

    def begin_after_calls(self) -> None:
        self.texts.append([])
        self.layout = None
        self._is_at_start = True
        self._blanks = ["\n"] if self._has_begun else []

    def end_without_calls(self) -> None:
        self.add("".join(self._blanks))


class ReplyReader:
    def __init__(self, judges: Judges, ids: CallIds) -> None:
        self._judges = judges
        self._ids = ids
        self._tool_set = judges.tool_set
        self._family = CALL_FORMATS[self._tool_set.family]
        self._patterns = _patterns(self._tool_set.family, judges.longest_name)
        self._has_answer = self._tool_set.answer_schema is not None and not self._tool_set.needs_call
        self.pieces: list[Piece] = []
        """A caller may empty it."""
        self.calls: list[WrittenCall] = []
        self._written_ids: set[str] = set()
        # Templates put blank lines after the reasoning.
        self._content = _Content(partial(self._add, None), None if self._has_answer else "\n")
        self._cursor = Cursor()
        self._reading = self._read_reply()

    @property
    def texts(self) -> list[str]:
        """What stands before, between and after the sections of calls, as it was written."""
        return ["".join(pieces) for pieces in self._content.texts]

    def read(self, text: str, *, is_final: bool) -> None:
        """Adds to `pieces`. After raising for a malformed reply, it reads nothing more."""
        self._cursor.add(text)
        self._cursor.is_final = is_final
        next(self._reading, None)

    def _add(self, call: WrittenCall | None, text: str) -> None:
        self.pieces.append((call, text))

    def _read_reply(self) -> Waiting[None]:
        cursor = self._cursor
        patterns = self._patterns
        content = self._content
        found = yield from cursor.peek(patterns.first_head)
        # In Llama's format, `{"name": "Ada", ...` is a call only if Ada is a tool.
        may_be_text = self._has_answer or not self._family.marks_calls
        if found is not None and (found["name"] in self._judges.tools or not may_be_text):
            found = yield from cursor.expect(patterns.first_head)
        else:
            yield from cursor.take(patterns.text_start)
            end = patterns.answer_end if self._has_answer else patterns.head_or_end
            found = yield from cursor.until(end, content.write)
        while found.groupdict().get("name") is not None:
            head: Match | None = found
            while head is not None:
                yield from self._read_call(head)
                head = yield from cursor.take(patterns.next_head)
            yield from cursor.expect(patterns.section_end)
            content.begin_after_calls()
            found = yield from cursor.until(patterns.later_head_or_end, content.write)
        if not self.calls:
            content.end_without_calls()

    def _read_call(self, head: Match) -> Waiting[None]:
        tool = self._judges.tools.get(head["name"])
        if tool is None:
            raise MalformedError(
                f"the output calls {shorten(head['name'])!r}, which is not among the allowed tools"
            )
        call = WrittenCall(len(self.calls), self._next_id(head.groupdict()), tool)
        self.calls.append(call)
        send = partial(self._add, call)
        send("")
        try:
            yield from self._read_arguments(tool, send)
        except StructuredOutputError as error:
            raise StructuredOutputError(f"tool {shorten(tool.name)!r}: {error}", kind=error.kind) from None
        call.is_complete = True

    def _read_arguments(self, tool: Tool, send: Callable[[str], None]) -> Waiting[None]:
        cursor = self._cursor
        patterns = self._patterns
        if tool.bare_key:
            send(f'{{"{tool.bare_key}":')
            yield from read_string(cursor, patterns.bare_text_end, send)
            send("}")
            return
        if self._family.style == PYTHON:
            yield from read_python(self._family.python, cursor, send)
        else:
            judge = self._judges.of(tool)
            closed = self._tool_set.closes_arguments
            yield from read_arguments(self._family.style, judge, cursor, send, closed=closed)
        yield from cursor.expect(patterns.call_end)

    def _next_id(self, fields: Mapping[str, str | None]) -> str:
        """The id that the model wrote, unless it has used that one before."""
        written = self._written_id(fields)
        if written is None or written in self._written_ids:
            return self._ids.at(len(self.calls))
        self._written_ids.add(written)
        return written

    def _written_id(self, fields: Mapping[str, str | None]) -> str | None:
        if self._family.call_id is None:
            return None
        if any(fields[name] is None for name in ("id", "number") if name in fields):
            return None  # The model chose a head that has no id.
        return self._family.call_id.format_map(fields)
