"""How a model family writes a reply with tool calls.

A reply is text and sections of calls. With its marks named as in `CallFormat`, a section is

    section_start  head.before NAME head.after  ARGUMENTS  call_end  (separator  CALL)*  section_end

A family with no `separator` has one call in each section.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from structured_output.constraints.tags.markup import PythonDialect
from structured_output.constraints.tools.marks import Marks, joined


class Head(NamedTuple):
    """What stands on each side of a tool's name."""

    before: Marks
    after: Marks


@dataclass(frozen=True, kw_only=True)
class CallFormat:
    style: str = "json"
    """Of the arguments: "json", "python", or one of a structural tag's styles."""
    python: PythonDialect = PythonDialect()  # noqa: RUF009  It cannot be changed.
    heads: tuple[Head, ...]
    call_end: str = ""
    section_start: Marks = ("",)
    separator: Marks = ()
    section_end: Marks = ("",)

    not_in_text: Marks
    """What a server's parser could take for a call, or for the end of the text. Each section holds one."""
    not_at_start: Marks = ()
    """The same, where it matters only at the start of the reply."""
    not_in_arguments: Marks
    """What a server's parser would take for the end of a value or a call."""
    not_in_names: str = '<>"'
    quotes_names: bool = False
    """Whether a name stands in a JSON string, where any character can be escaped."""
    name_char: str | None = None
    """Where a name stands bare, a regex for each of its characters."""
    reserved_names: Marks = ()
    call_id: str | None = None
    """A template for the id that the model has written, from the fields of its head."""
    takes_arguments_as_text: bool = False
    """Whether its chat template wants a call's arguments as JSON text, and not as a dict."""

    text_start: Marks = ("",)
    text_end: Marks = ("",)
    """Ends a reply that has no call."""
    before_calls: Marks = ("",)
    """Between the text and the first section. With none, a reply that has calls starts with them."""
    without_text: Marks = ("", "\n", "\n\n")
    """Before the first section of a reply that has no text."""
    has_text_after_calls: bool = True
    """Whether text may follow a section."""
    has_one_section: bool = False
    """Whether a parser reads only the first. If not, another may follow that text."""
    reply_end: Marks = ("", "\n")
    """After the last call. A stop token here is optional, since a scheduler may end the request at it."""

    @property
    def marks_calls(self) -> bool:
        """False if only the name of a listed tool tells the beginning of a call from that of a text."""
        return not any("{name}" in mark for mark in self.not_at_start)

    @property
    def blank_lines(self) -> Marks:
        """What may stand before a call, and so must not rule out another kind of reply."""
        return tuple(mark for mark in self.without_text if not mark.strip()) or ("",)

    @property
    def text_openings(self) -> Marks:
        """What may stand before a text, other than what a text may start with."""
        marks = tuple(filter(None, self.text_start))
        return ("", *joined(self.blank_lines, marks))
