"""The schemas of one list of tools, each read when a reply first needs it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from structured_output.constraints.json_text import parse_json
from structured_output.constraints.schema.cases import Array, Object, Slot
from structured_output.constraints.schema.document import FALSE, Document, escape, shorten
from structured_output.constraints.schema.judge import Judge
from structured_output.constraints.schema.style import Style
from structured_output.constraints.tags.arguments import with_named_keys_only
from structured_output.constraints.tools.formats.read_format import input_check
from structured_output.constraints.tools.known_formats import CALL_FORMATS
from structured_output.constraints.tools.tool_set import ANSWER_POINTER, Tool, ToolSet
from structured_output.errors import StructuredOutputError
from structured_output.limits import Limits
from structured_output.replies.mark_patterns import pattern_of

_USUAL_NAME = 128
_ONE_INPUT = re.compile(r'\{\s*"input"\s*:\s*"(?:[^"\\]++|\\.)*+"\s*\}')


class Judges:
    def __init__(self, tool_set: ToolSet, style: Style, limits: Limits) -> None:
        self.tool_set = tool_set
        self._style = style
        self._limits = limits
        self.tools = {tool.written: tool for tool in tool_set.tools}
        self.longest_name = max([_USUAL_NAME, *map(len, self.tools)])
        self._judges: dict[str, Judge] = {}
        self._input_checks: dict[str, Callable[[str], bool]] = {}

    def of(self, tool: Tool) -> Judge:
        return self._judge(tool.schema, tool.pointer, self.tool_set.style_of(tool, self._style))

    def valid_answer(self, schema: str, text: str) -> Any:
        style = self._style._replace(key_order=self.tool_set.answer_key_order)
        return self._judge(schema, ANSWER_POINTER, style).valid_value(text)

    def valid_arguments(self, tool: Tool, text: str) -> dict[str, Any]:
        """`text` is a JSON object."""
        judge = self.of(tool)
        try:
            arguments: dict[str, Any] = judge.valid_value(text)
            problem = _invented(arguments, judge) if self.tool_set.closes_arguments else None
            problem = problem or self._wrong_input(tool, text, arguments)
        except StructuredOutputError as error:
            raise StructuredOutputError(f"tool {shorten(tool.name)!r}: {error}", kind=error.kind) from None
        if problem is not None:
            raise StructuredOutputError(f"tool {shorten(tool.name)!r}: {problem}", kind="invalid_output")
        return arguments

    def _wrong_input(self, tool: Tool, text: str, arguments: dict[str, Any]) -> str | None:
        if not tool.syntax:
            return None
        marks = pattern_of(CALL_FORMATS[self.tool_set.family].not_in_arguments).as_whole
        # With the mark that ends it, an input may also have begun a second one.
        if marks.search(text) or not _ONE_INPUT.fullmatch(text):
            return "its input holds a mark that would end it"
        if tool.name not in self._input_checks:
            with _blaming_the_constraint():
                style = self.tool_set.style_of(tool, self._style)
                self._input_checks[tool.name] = input_check(tool, style, self._limits)
        return None if self._input_checks[tool.name](arguments["input"]) else "its input breaks its format"

    def _judge(self, source: str, pointer: str, style: Style) -> Judge:
        if pointer not in self._judges:
            with _blaming_the_constraint():
                root = Document(parse_json(source, "schema", self._limits), pointer).root
                self._judges[pointer] = Judge(root, style, self._limits)
        return self._judges[pointer]


def _invented(arguments: dict[str, Any], judge: Judge) -> str | None:
    """Why `arguments` are invalid if they have a key, at any depth, that the schema does not name."""
    todo: list[tuple[Any, set[Slot], str]] = [(arguments, {(judge.root,)}, "")]
    while todo:
        value, slots, pointer = todo.pop()
        if () in slots or not isinstance(value, dict | list):
            continue
        cases = [case for slot in slots for case in judge.cases(slot)]
        if isinstance(value, list):
            arrays = [case for case in cases if isinstance(case, Array)]
            for index, item in enumerate(value):
                todo.append((item, {case.item(index) for case in arrays}, f"{pointer}/{index}"))
            continue
        objects = [with_named_keys_only(case) for case in cases if isinstance(case, Object)]
        for key, member in value.items():
            inner = {slot for case in objects if FALSE not in (slot := case.slot(key))}
            if not inner:
                place = f"{shorten(pointer)} has no key" if pointer else "it has no argument"
                return f"{place} {shorten(key)!r}"
            todo.append((member, inner, f"{pointer}/{escape(key)}"))
    return None


@contextmanager
def _blaming_the_constraint() -> Iterator[None]:
    try:
        yield
    except StructuredOutputError as error:
        raise StructuredOutputError(str(error), kind="constraint") from None
