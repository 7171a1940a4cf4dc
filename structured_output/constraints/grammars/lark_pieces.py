"""Cuts the text of a Lark grammar, in any dialect, into its names, literals and signs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from structured_output.limits import Limits

Piece = re.Match[str]
"""Its `lastgroup` is its kind."""

# A closing mark is optional, or a line of unclosed ones would take quadratic time.
_PIECE = re.compile(
    r"""(?P<string>"(?:[^"\\\n]|\\.)*+"?)
    | (?P<comment>(?://|\#)[^\n]*+)
    | (?P<regex>/(?:[^/\\\n]|\\.)++/?[a-z]*+)
    | (?P<token><\[[\d,\s^*-]++\]>|<[^<>\s]++>)
    | (?P<directive>%\w++)
    | (?P<sign>->|\.\.|[^\w\s-]|\n)
    | (?P<name>[\w-]++)""",
    re.VERBOSE,
)
_GROUP_MARK = re.compile(r"\\.|\[(?:[^\]\\]|\\.)*+\]?|([()])")
_STEPS = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)


def pieces_of(source: str, *, with_comments: bool = False) -> Iterator[Piece]:
    for piece in _PIECE.finditer(source):
        if with_comments or piece.lastgroup != "comment":
            yield piece


def check_nesting(pieces: Iterable[Piece], limits: Limits) -> None:
    """Parsers recurse at each bracket, so this comes before any of them."""
    depth = 0
    for piece in pieces:
        is_regex = piece.lastgroup == "regex"
        inner = depth
        for mark in _GROUP_MARK.findall(piece[0]) if is_regex else [piece[0]]:
            inner = max(inner + _STEPS.get(mark, 0), 0)
            limits.check("max_nesting", inner, "the nesting of the grammar")
        depth = depth if is_regex else inner
