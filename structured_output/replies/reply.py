"""A reply's content and calls, checked against the list of tools."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import InitVar, dataclass, field
from functools import cached_property
from typing import Any, NoReturn

import regex

from structured_output.constraints.json_answer import json_value
from structured_output.constraints.schema.document import shorten
from structured_output.constraints.schema.style import Style
from structured_output.constraints.tools.known_formats import CALL_FORMATS
from structured_output.constraints.tools.runners import Runners
from structured_output.constraints.tools.tool_set import ToolSet
from structured_output.errors import StructuredOutputError
from structured_output.limits import Limits
from structured_output.replies.call_ids import CallIds
from structured_output.replies.cursor import any_of, exactly
from structured_output.replies.judges import Judges
from structured_output.replies.mark_patterns import pattern_of
from structured_output.replies.reply_reader import ReplyReader, WrittenCall


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]
    id: str = field(default="", compare=False)
    # This is no field, so `asdict` gives plain data.
    _origin: InitVar[tuple[Runners, str] | None] = None
    """What can run the call, and the arguments as the model spelled them."""

    def __post_init__(self, _origin: tuple[Runners, str] | None) -> None:
        vars(self)["_origin"] = _origin

    def run(self) -> Any:
        """Validates the arguments into the tool's own types, and calls its function or builds its class.

        Arguments that do not validate raise with the kind "invalid_output". Whatever the function raises
        or returns comes as it is, so the result of an async one must be awaited.
        """
        runners, written = vars(self)["_origin"] or (Runners(), "{}")
        return runners.run(self.name, self.arguments, written)


@dataclass(frozen=True)
class Reply:
    content: str
    """The text outside the calls, without the family's marks."""
    calls: list[ToolCall] = field(default_factory=list)
    parsed: Any = None
    """The content as a value, if there is a `response_format` and no call."""
    _needs_text: bool = field(default=False, compare=False, repr=False)

    def message(self) -> dict[str, Any]:
        """The assistant's turn, in the form that the family's chat template takes."""
        turn = {"role": "assistant", "content": self.content}
        return {**turn, "tool_calls": list(map(self._entry, self.calls))} if self.calls else turn

    def _entry(self, call: ToolCall) -> dict[str, Any]:
        arguments = json.dumps(call.arguments, ensure_ascii=False) if self._needs_text else call.arguments
        return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


class ReplyParser:
    def __init__(self, tool_set: ToolSet, style: Style, limits: Limits) -> None:
        self._tool_set = tool_set
        self._family = CALL_FORMATS[tool_set.family]
        self._judges = Judges(tool_set, style, limits)

    def reader(self, ids: CallIds) -> ReplyReader:
        return ReplyReader(self._judges, ids)

    def problem(self, text: str) -> str | None:
        try:
            self.parse(text)
        except StructuredOutputError as error:
            return str(error)
        return None

    def parse(
        self, text: str, *, partial: bool = False, ids: CallIds | None = None, runners: Runners | None = None
    ) -> Reply:
        """Raises unless `text` is a reply that the list allows, or with `partial`, the beginning of one."""
        reader = self.reader(ids or CallIds())
        tool_set = self._tool_set
        reader.read(text, is_final=not partial)
        pieces: defaultdict[WrittenCall | None, list[str]] = defaultdict(list)
        for owner, piece in reader.pieces:
            pieces[owner].append(piece)
        content = "".join(pieces[None])
        if not reader.calls and tool_set.answer_schema is not None and not tool_set.needs_call:
            if partial:
                return Reply(content, parsed=json_value(content, partial=True))
            return Reply(content, parsed=self._judges.valid_answer(tool_set.answer_schema, content))
        for each in reader.texts:
            if found := self._not_text.search(each):
                _fail(f"the output has {shorten(found[0])!r} outside a whole call")
        if len(reader.calls) > 1 and not tool_set.is_parallel:
            _fail(f"the output has {len(reader.calls)} calls where one is allowed")
        if tool_set.needs_call and not (reader.calls or partial):
            _fail("the output has no call, and tool_choice requires one")
        calls = []
        for call in reader.calls:
            if call.is_complete:
                written = "".join(pieces[call])
                arguments = self._judges.valid_arguments(call.tool, written)
                calls.append(ToolCall(call.tool.name, arguments, call.id, (runners or Runners(), written)))
        return Reply(content, calls, None, self._family.takes_arguments_as_text)

    @cached_property
    def _not_text(self) -> regex.Pattern[str]:
        family = self._family
        names = any_of(() if family.marks_calls else map(exactly, self._judges.tools))
        at_start = pattern_of(family.not_at_start, names)
        return regex.compile(rf"{pattern_of(family.not_in_text).whole}|\A{at_start.whole}")


def _fail(problem: str) -> NoReturn:
    raise StructuredOutputError(problem, kind="invalid_output")
