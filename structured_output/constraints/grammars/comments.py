"""Takes the comments out of a grammar, so that a special token named in one does not count."""

from __future__ import annotations

import re

from structured_output.constraints.grammars.lark_pieces import pieces_of

# A closing mark is optional, or a line of unclosed ones would take quadratic time.
_GBNF = re.compile(r'("(?:[^"\\\n]|\\.)*+"?|\[(?:[^\]\\\n]|\\.)*+\]?|<[^>\n]*+>?)|#[^\n]*+')


def without_comments(source: str, *, is_lark: bool) -> str:
    if not is_lark:
        return _GBNF.sub(r"\1", source)
    kept, copied = [], 0
    for piece in pieces_of(source, with_comments=True):
        if piece.lastgroup == "comment":
            kept.append(source[copied : piece.start()])
            copied = piece.end()
    return "".join(kept) + source[copied:]
