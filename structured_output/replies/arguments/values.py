"""One element's text, as JSON.

Where nothing says its type, it is what the masks took it for. If they allowed it both as a string and as
another value, it is the other value: `1` is a number if the schema allows that one.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from structured_output._core import REFUSED, START
from structured_output.constraints.json_answer import json_value
from structured_output.constraints.schema.cases import Array, Constant, Number, Object, Slot, String
from structured_output.constraints.schema.judge import Judge, Kinds
from structured_output.constraints.tags.markup import Markup
from structured_output.errors import StructuredOutputError
from structured_output.language.freezing import as_bytes
from structured_output.replies.arguments.brackets import escaped
from structured_output.replies.cursor import Send

_BLANKS = " \n\r\t"
_SCALARS: Kinds = (Constant, Number)


class ValueReading(NamedTuple):
    text: str
    """The JSON that has not been sent yet."""
    misfits: int = 0
    """How many parts of it the masks would not have allowed."""
    strings: int = 0
    """How many of its values are read as strings."""


class _Blanks:
    """Holds back the whitespace at the end of a text, which is layout if the closer follows."""

    def __init__(self) -> None:
        self._held: list[str] = []

    def settled(self, piece: str) -> str:
        text = piece.rstrip(_BLANKS)
        if not text:
            self._held.append(piece)
            return ""
        held = self._held
        self._held = [piece[len(text) :]]
        return "".join(held) + text


class JsonText:
    """A text that is not a string. An object or an array is sent as it comes."""

    def __init__(self, constants: Mapping[str, str], send: Send) -> None:
        self._constants = constants
        self._send = send
        self._pieces: list[str] = []
        self._is_container = False
        self._blanks = _Blanks()

    def add(self, piece: str) -> None:
        if not self._pieces:
            piece = piece.lstrip(_BLANKS)
            self._is_container = piece.startswith(("{", "["))
        if piece:
            self._pieces.append(piece)
        if self._is_container:
            self._send(self._blanks.settled(piece))

    @property
    def text(self) -> str:
        text = "".join(self._pieces).rstrip(_BLANKS)
        return self._constants.get(text, text)

    def rest(self) -> str:
        """The JSON that has not been sent.

        What is not JSON becomes a string, so that the validator can say which type was wanted.
        """
        if self._is_container:
            json_value(self.text)  # Raises if it is more or less than one value.
            return ""
        return self.text if _is_json(self.text) else f'"{escaped(self.text)}"'


class UntypedValue:
    """A text that must fit one of `slots`. It is sent as it comes, once only one type is left."""

    def __init__(self, judge: Judge, markup: Markup, slots: list[Slot], send: Send) -> None:
        self._judge = judge
        self._markup = markup
        self._slots = slots
        self._send = send
        self._kinds = _SCALARS if markup.item else (*_SCALARS, Object, Array)
        self._pieces: list[str] = []
        self._string: _StringText | None = None
        self._json: JsonText | None = None
        kinds = {type(case) for slot in slots for case in judge.cases(slot)}
        if String not in kinds:
            self._json = JsonText(markup.constants, send)
        others = [slot for slot in slots if String in kinds and kinds.intersection(self._kinds)]
        self._rivals = [(judge.recogniser(slot, self._kinds), START) for slot in others]
        """Each reading other than a string that is still possible, and its position."""
        self._constants = markup.constants if Constant in kinds else {}
        self._word = ""
        """The first characters after the leading whitespace, for telling a constant."""
        self._blanks = _Blanks()

    def add(self, piece: str) -> None:
        self._pieces.append(piece)
        if self._string is not None:
            self._string.add(piece)
        elif self._json is not None:
            self._json.add(piece)
        elif not self._may_be_other(piece):
            self._string = _StringText(self._markup, self._send)
            self._string.add("".join(self._pieces))

    def readings(self) -> dict[Slot, ValueReading]:
        """For each slot, the best way to finish."""
        text = "".join(self._pieces)
        string = text.removeprefix("\n").removesuffix("\n") if self._markup.frames_strings else text
        other = self._markup.constants.get(text.strip(_BLANKS), text.strip(_BLANKS))
        if not self._markup.pads_scalars:
            other = text
        return {slot: self._reading(slot, string, other) for slot in self._slots}

    def _may_be_other(self, piece: str) -> bool:
        """Takes `piece`, and tells whether the text so far can still become something but a string."""
        settled = self._blanks.settled(piece if self._word else piece.lstrip(_BLANKS))
        self._word = (self._word + settled)[:8]
        moved = [(rules, rules.after(position, as_bytes(settled))) for rules, position in self._rivals]
        self._rivals = [(rules, position) for rules, position in moved if position != REFUSED]
        is_constant = any(name.startswith(self._word) for name in self._constants)
        return bool(self._rivals) or not self._word or is_constant

    def _reading(self, slot: Slot, string: str, other: str) -> ValueReading:
        """`string` is the text as a string would take it, and `other` as any other value would."""
        judge = self._judge
        # What has been sent cannot change. Whether it fits matters only for a choice among slots.
        has_no_choice = len(self._slots) == 1
        if self._string is not None:
            fits = has_no_choice or judge.fits_string(slot, string)
            return ValueReading('"', misfits=int(not fits), strings=1)
        is_blank = not other.strip(_BLANKS)
        # Where containers are elements too, an empty element may be an empty container.
        may_be_empty = is_blank and self._markup.item is not None
        if self._json is not None and not may_be_empty:
            rest = self._json.rest()
            fits = has_no_choice or judge.fits_json(slot, self._kinds, other)
            return ValueReading(rest, misfits=int(not fits))
        if other == other.strip(_BLANKS) and not is_blank and judge.fits_json(slot, self._kinds, other):
            return ValueReading(other)
        if judge.fits_string(slot, string):
            return ValueReading(f'"{escaped(string)}"', strings=1)
        if may_be_empty:
            for empty in ("{}", "[]"):
                if judge.fits_json(slot, (Object, Array), empty):
                    return ValueReading(empty)
        return ValueReading(other if _is_json(other) else f'"{escaped(string)}"', misfits=1)


class _StringText:
    """Sends a string, but for its closing quotation mark."""

    def __init__(self, markup: Markup, send: Send) -> None:
        self._is_framed = markup.frames_strings
        self._send = send
        self._is_first = True
        self._newline = ""
        send('"')

    def add(self, piece: str) -> None:
        if self._is_framed:
            text = piece.removeprefix("\n") if self._is_first else self._newline + piece
            piece = text.removesuffix("\n")
            self._is_first = False
            self._newline = text[len(piece) :]
        self._send(escaped(piece))


def _is_json(text: str) -> bool:
    try:
        json_value(text)
    except StructuredOutputError:
        return False
    return True
