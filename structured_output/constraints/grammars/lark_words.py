"""Leaves a grammar of words, such as SQL, to llguidance's lexer.

With no lexer, `FROM` could begin inside any name. That admits `SELECT aFROM b`, which `lark` refuses,
and makes each mask try every such place in every token.
"""

from __future__ import annotations

from structured_output.backends.guidance.lark_text import write_lark
from structured_output.backends.guidance.lexing import goes_on_with, running_on
from structured_output.constraints.grammars.lark_definitions import LarkGrammar
from structured_output.constraints.grammars.lark_rules import LarkReader
from structured_output.constraints.result import settled
from structured_output.language.search import TooLargeError
from structured_output.language.terms import literal
from structured_output.limits import Limits


def for_lexer(grammar: LarkGrammar, limits: Limits) -> str | None:
    """The text for llguidance, if some terminals run into the next and an ignored space ends each."""
    reader = LarkReader(grammar, limits, joins_terminals=False)
    if not any(term.matches(" ") for term in reader.ignored_terms):
        return None
    root = settled(reader.read(), "grammar", limits)
    try:
        words = running_on(root, set(reader.ignored_terms))
    except TooLargeError:
        return None
    if not words or any(goes_on_with(word, literal(" ")) for word in words):
        return None
    return write_lark(root)
