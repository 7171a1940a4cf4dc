"""The text that llguidance is given."""

from __future__ import annotations

from typing import NamedTuple

from structured_output.backends.guidance.by_character import by_character
from structured_output.backends.guidance.footprint import room_to_grow
from structured_output.backends.guidance.lark_text import LarkText, write_lark
from structured_output.backends.guidance.lexing import suits_greedy_lexer
from structured_output.backends.guidance.lookalikes import tell_strings_from_containers
from structured_output.backends.guidance.members import fit_members
from structured_output.backends.guidance.tail_calls import loops_for_tail_calls
from structured_output.backends.objects import fit_objects
from structured_output.errors import UnsupportedError
from structured_output.language.search import TooLargeError
from structured_output.language.sources import Lark, NativeTag, Source


class GuidanceText(NamedTuple):
    lark: str
    is_ours: bool
    """False for a user's grammar, which only the engine has read."""
    room: int
    """How many bytes its lexer may grow by."""


def guidance_text(source: Source) -> GuidanceText:
    text, terms = _lark_for(source)
    return GuidanceText(text, not isinstance(source, Lark), room_to_grow(terms))


def _lark_for(source: Source) -> LarkText:
    if isinstance(source, NativeTag):
        raise UnsupportedError("this structural tag has token formats or Lark, which only xgrammar reads")
    if isinstance(source, Lark):
        return LarkText(source.text)
    fit_objects(source.root, fit_members)
    tell_strings_from_containers(source.root)
    if suits_greedy_lexer(source.root):
        return write_lark(source.root, loops_for_tail_calls(source.root))
    try:
        root = by_character(source.root)
    except TooLargeError:
        raise UnsupportedError("llguidance's lexer cannot read this grammar exactly") from None
    return write_lark(root, loops_for_tail_calls(root))
