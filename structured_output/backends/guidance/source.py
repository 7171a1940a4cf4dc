"""What llguidance can take, and the text that it is given."""

from __future__ import annotations

from functools import lru_cache

from structured_output.backends.guidance.by_character import by_character
from structured_output.backends.guidance.lark_text import LarkText, write_lark
from structured_output.backends.guidance.lexing import suits_greedy_lexer
from structured_output.backends.guidance.members import fit_members
from structured_output.backends.guidance.tail_calls import loops_for_tail_calls
from structured_output.backends.interface import Fitted, Lark, NativeTag, Source
from structured_output.errors import UnsupportedError
from structured_output.language.members import Layout
from structured_output.language.rules import Loop, Rule, settle
from structured_output.language.search import TooLargeError
from structured_output.language.terms import ANY_CHAR, Alt, Both, Seq, Term

_MAX_INTERSECTIONS = 8


class GuidanceAbilities:
    name = "guidance"

    def can_match(self, term: Term) -> bool:
        return _count_intersections(term) <= _MAX_INTERSECTIONS

    def tells_apart(self, repeated: Term, last: Term) -> bool:
        return _tells_apart(repeated, last)

    def fit_members(self, layout: Layout) -> Fitted:
        return fit_members(layout)


def lark_for(source: Source) -> LarkText:
    if isinstance(source, NativeTag):
        raise UnsupportedError("this structural tag has token formats or Lark, which only xgrammar reads")
    if isinstance(source, Lark):
        return LarkText(source.text)
    if suits_greedy_lexer(source.root):
        return write_lark(source.root, loops_for_tail_calls(source.root))
    try:
        root = by_character(source.root)
    except TooLargeError:
        raise UnsupportedError("llguidance's lexer cannot read this grammar exactly") from None
    return write_lark(root, loops_for_tail_calls(root))


@lru_cache(maxsize=64)
def _tells_apart(repeated: Term, last: Term) -> bool:
    rule = Rule([(Loop(repeated), last, ANY_CHAR)])
    settle(rule)
    return suits_greedy_lexer(rule)


def _count_intersections(term: Term) -> int:
    """With many of them, the lexer runs out of fuel in mid-output."""
    if term.plain:
        return 0
    match term:
        case Both(include=include, exclude=exclude):
            return 1 + sum(map(_count_intersections, (*include, exclude)))
        case Seq(parts=parts) | Alt(options=parts):
            return sum(map(_count_intersections, parts))
    return 1
