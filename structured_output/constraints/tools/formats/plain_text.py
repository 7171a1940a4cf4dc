"""Rewrites the text of a grammar in llguidance's dialect of Lark as plain Lark."""

from __future__ import annotations

import json
import re
from typing import Any

from structured_output.constraints.grammars.lark_definitions import NotPlainError
from structured_output.constraints.grammars.lark_pieces import Piece, pieces_of
from structured_output.errors import StructuredOutputError
from structured_output.limits import Limits

_COUNTS = re.compile(r"\{\s*+(\d*+)\s*+(,?)\s*+(\d*+)\s*+\}")
_VALUE = r'"(?:[^"\\\n]|\\.)*+"i?|/(?:[^/\\\n]|\\.)++/[a-z]*+|[\w.-]++'
_ATTRIBUTE = re.compile(rf"(\w++)(?:\s*+=\s*+({_VALUE}))?")
_ATTRIBUTES = re.compile(rf"\[((?:{_VALUE}|[ \t=,])*+)\](?=[ \t]*+:)")
_WITHOUT_EFFECT = ("capture", "stop_capture", "temperature")
_decoder = json.JSONDecoder()


def without_tokens(source: str) -> str:
    """An argument is text, so a special token stands for its spelling. Other talk of tokens is refused."""
    pieces = list(pieces_of(source))
    for before, piece in reversed(list(zip([None, *pieces], pieces, strict=False))):
        is_counted = piece[0] == "max_tokens" and before is not None and before[0] in ("[", ",")
        if piece[0].startswith("<[") or (is_counted and source[piece.end() :].lstrip().startswith("=")):
            raise StructuredOutputError(
                f"unsupported grammar: an input is text, so it cannot have {piece[0][:40]}"
            )
        if piece.lastgroup == "token":
            source = (
                source[: piece.start()] + json.dumps(piece[0], ensure_ascii=False) + source[piece.end() :]
            )
    return source


class PlainText:
    """What plain Lark cannot say becomes a terminal with no meaning yet: a hole.

    Raises NotPlainError for what it does not know. Or it leaves that as it is, for Lark's parser to refuse.
    """

    def __init__(self, source: str, limits: Limits) -> None:
        self._source = source
        self._limits = limits
        self.schemas: dict[str, Any] = {}
        """The hole of each `%json`, with its schema."""
        self.lazy: dict[str, str] = {}
        """The hole of each lazy rule, with the terminal that has its text."""
        self._parts: list[str] = []
        self._copied = 0
        """How much of the source is dealt with."""
        self._atom = 0
        """The index of the part with which the last operand began."""
        self._groups: list[int] = []
        for piece in pieces_of(source):
            if piece.start() >= self._copied:
                self._add(piece)
        holes = [f'\n{name}: "{{"' for name in (*self.schemas, *self.lazy)]
        self.text = "".join([*self._parts, *holes, "\n"])

    def _add(self, piece: Piece) -> None:
        gap = self._source[self._copied : piece.start()]
        is_flag = piece[0] == "i" and not gap
        if piece.lastgroup != "sign" and not is_flag and self._parts[-1:] != [".."]:
            self._atom = len(self._parts)
        self._parts.append(gap)
        self._copied = piece.end()
        self._parts.append(self._rewritten(piece))

    def _rewritten(self, piece: Piece) -> str:
        text = piece[0]
        if text == "%llguidance":
            if self._json().keys() - {"no_forcing"}:
                raise NotPlainError
            return ""
        if text == "%json":
            hole = f"JSON_HOLE_{len(self.schemas)}"
            self.schemas[hole] = self._json()
            return hole
        if text == "{" and (counts := _COUNTS.match(self._source, piece.start())):
            self._copied = counts.end()
            return self._repeat(*counts.groups())
        if text == "[" and (attributes := _ATTRIBUTES.match(self._source, piece.start())):
            self._copied = self._source.index(":", attributes.end()) + 1
            return self._head(dict(_ATTRIBUTE.findall(attributes[1])))
        if text in ("(", "["):
            self._groups.append(len(self._parts))
        elif text in (")", "]") and self._groups:
            self._atom = self._groups.pop()
        return _without_hyphens(text) if piece.lastgroup == "name" else text

    def _json(self) -> dict[str, Any]:
        start = self._source.find("{", self._copied)
        if start < 0 or self._source[self._copied : start].strip():
            raise NotPlainError
        try:
            value, self._copied = _decoder.raw_decode(self._source, start)
        except (ValueError, RecursionError):
            raise NotPlainError from None
        return dict(value)

    def _repeat(self, low: str, comma: str, high: str) -> str:
        if not comma:
            return f"~{low}"
        if high:
            return f"~{low or 0}..{high}"
        operand = "".join(self._parts[self._atom :])
        self._limits.check("max_size", len(operand), "the size of the grammar with its repeats written out")
        return f"~{low or 0} {operand}*"

    def _head(self, attributes: dict[str, str]) -> str:
        """What stands between a rule's name and its body."""
        names = attributes.keys() - _WITHOUT_EFFECT
        if not names:
            return ":"
        if names - {"lazy", "suffix"}:
            raise NotPlainError
        hole = f"LAZY_HOLE_{len(self.lazy)}"
        self.lazy[hole] = f"{hole}_BODY {_without_hyphens(attributes.get('suffix', ''))}"
        return f": {hole}\n{hole}_BODY:"


def _without_hyphens(name: str) -> str:
    if not re.match(r"_*[^\W\d]", name):
        return name
    return name.replace("-", "_HYPHEN_" if name.isupper() else "_hyphen_")
