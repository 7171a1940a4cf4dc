"""Takes the comments out of a grammar, so that a special token named in one does not count."""

from __future__ import annotations

import re

# A closing mark is optional, or a line of unclosed ones would take quadratic time.
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_GBNF = re.compile(rf"({_STRING}|\[(?:[^\]\\\n]|\\.)*+\]?)|#[^\n]*+")
_LARK = re.compile(rf"({_STRING}|<[^<>\s]++>|/(?:[^/\\\n]|\\.)++/?)|(?://|#)[^\n]*+")


def without_comments(source: str, *, is_lark: bool) -> str:
    return (_LARK if is_lark else _GBNF).sub(r"\1", source)
