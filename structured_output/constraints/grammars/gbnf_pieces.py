"""Cuts the text of a GBNF grammar into its rules, and each rule into its names, literals and signs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple, NoReturn

from structured_output.errors import StructuredOutputError

TOKEN_MACROS = ("Token", "ExcludeToken", "TokenTagDispatch")
_MACROS = ("Regex", "Substring", "TagDispatch", *TOKEN_MACROS)

_HEAD = r"(?P<head>[\w.-]++)(?P<attributes>\[(?:[^\]\"\n]|\"[^\"\n]*+\")*+\])?\s*+::="
_PIECE = re.compile(
    rf"""(?P<skip>\s+|\#[^\n]*)
    | {_HEAD}
    | (?P<name>[\w.-]+)
    | "(?P<text>(?:[^"\\\n]|\\.)*)"
    | \[(?P<set>(?:[^\]\\\n]|\\.)*)\]
    | (?P<token>!?<[^>\n]*+>)
    | \{{\s*(?P<count>(?:[0-9]{{1,18}}\s*)?(?:,\s*(?:(?:[0-9]{{1,18}}|-1)\s*)?)?)\}}
    | (?P<sign>\(=|[()|*+?,=])""",
    re.VERBOSE,
)
_FIRST_RULE = re.compile(rf"^[ \t]*(?:{_HEAD}|[?!]?[\w-]+\s*[:\[.])", re.MULTILINE)
_NAME_OR_DOT = re.compile(r"[\w-]+|\.")
_CHAR = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))|.", re.DOTALL)
_ESCAPES = dict(zip("ntrbfvae0", "\n\t\r\b\f\v\a\x1b\0", strict=True))
_DEPTH_STEPS = {"(": 1, "(=": 1, ")": -1}


class Piece(NamedTuple):
    kind: str
    """A group's name in `_PIECE`, "macro", or "word" for a number, flag or keyword in a macro's brackets."""
    text: str
    offset: int

    def is_sign(self, sign: str) -> bool:
        return self.kind == "sign" and self.text == sign


class GbnfDefinition(NamedTuple):
    attributes: Piece | None
    """What xgrammar puts in square brackets after the name."""
    body: list[Piece]
    has_hint: bool
    """Whether it ended in xgrammar's `(= ...)`, which says what follows the rule and changes no text."""


def is_gbnf(source: str) -> bool:
    """Tells GBNF from Lark by how the first rule is defined."""
    first_rule = _FIRST_RULE.search(source)
    return bool(first_rule["head"]) if first_rule else "::=" in source


class GbnfText:
    """As in llama.cpp, the last definition of a rule wins. `redefined` names the rules that have several."""

    def __init__(self, source: str) -> None:
        self._source = source
        self.redefined: list[str] = []
        written = self._split_rules()
        self.rules = {name: self._definition(pieces, written) for name, pieces in written.items()}

    def fail(self, problem: str, offset: int, verdict: str = "invalid") -> NoReturn:
        line = self._source.count("\n", 0, offset) + 1
        column = offset - self._source.rfind("\n", 0, offset)
        raise StructuredOutputError(f"{verdict} grammar: {problem} at line {line}, column {column}")

    def string(self, piece: Piece) -> str:
        return "".join(self._char(char, piece) for char in _CHAR.finditer(piece.text))

    def ranges(self, piece: Piece) -> list[tuple[int, int]]:
        """Those that a class lists, after any `^`."""
        members = list(_CHAR.finditer(piece.text, piece.text.startswith("^")))[::-1]
        ranges = []
        while members:
            low = high = ord(self._char(members.pop(), piece))
            if len(members) > 1 and members[-1][0] == "-":
                members.pop()
                high = ord(self._char(members.pop(), piece))
            if low > high:
                self.fail("a range is out of order", piece.offset)
            ranges.append((low, high))
        return ranges

    def _char(self, found: re.Match[str], piece: Piece) -> str:
        if found.lastindex is None:
            return found[0]
        if found.lastindex < 4:
            point = int(found[found.lastindex], 16)
            if point > 0x10FFFF or (piece.kind == "text" and 0xD800 <= point < 0xE000):
                self.fail("a bad code point", piece.offset)
            return chr(point)
        if found[4].isalnum() and found[4] not in _ESCAPES:
            self.fail(f"the unknown escape \\{found[4]}", piece.offset)
        return _ESCAPES.get(found[4], found[4])

    def _split_rules(self) -> dict[str, list[Piece]]:
        written: dict[str, list[Piece]] = {}
        pieces, at = None, 0
        while at < len(self._source):
            found = _PIECE.match(self._source, at)
            if found is None or found.lastgroup is None:
                self.fail(f"unexpected {self._source[at]!r}", at)
            if name := found["head"]:
                if name in written:
                    self.redefined.append(name)
                pieces = written[name] = []
            if found.lastgroup not in ("head", "skip"):
                if pieces is None:
                    self.fail("expected a rule's name and ::=", at)
                pieces.append(Piece(found.lastgroup, found[found.lastgroup], at))
            at = found.end()
        return written

    def _definition(self, pieces: list[Piece], names: Collection[str]) -> GbnfDefinition:
        attributes = pieces[0] if pieces and pieces[0].kind == "attributes" else None
        body = [part for piece in pieces[bool(attributes) :] for part in _undotted(piece, names)]
        for at, piece in enumerate(body):
            if piece.is_sign("(="):
                if self._closing(body, at) < len(body) - 1:
                    self.fail("a look-ahead must end its rule", piece.offset)
                return GbnfDefinition(attributes, body[:at], has_hint=True)
            is_call = piece.kind == "name" and at + 1 < len(body) and body[at + 1].is_sign("(")
            if is_call and piece.text in _MACROS and piece.text not in names:
                body[at] = piece._replace(kind="macro")
                _mark_words(body, at + 2, self._closing(body, at + 1))
        return GbnfDefinition(attributes, body, has_hint=False)

    def _closing(self, body: list[Piece], opening: int) -> int:
        depth = 0
        for at in range(opening, len(body)):
            depth += _DEPTH_STEPS.get(body[at].text, 0) if body[at].kind == "sign" else 0
            if depth == 0:
                return at
        self.fail("unmatched (", body[opening].offset)


def _undotted(piece: Piece, names: Collection[str]) -> Iterator[Piece]:
    """xgrammar has dots in names. If no rule is called `a.b`, its dot is any character, as in llama.cpp."""
    if piece.kind != "name" or piece.text in names:
        yield piece
        return
    for part in _NAME_OR_DOT.finditer(piece.text):
        yield Piece("sign" if part[0] == "." else "name", part[0], piece.offset + part.start())


def _mark_words(body: list[Piece], start: int, end: int) -> None:
    """Among a macro's arguments, only the second of a pair such as `("<call>", call)` names a rule."""
    for at in range(start, end):
        follows_first_of_pair = at - 3 >= start and body[at - 3].is_sign("(") and body[at - 1].is_sign(",")
        if body[at].kind == "name" and (body[at].text.isdigit() or not follows_first_of_pair):
            body[at] = body[at]._replace(kind="word")
