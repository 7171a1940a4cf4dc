"""Leaves a grammar of words, such as SQL, to llguidance's lexer.

With no lexer, `FROM` could begin inside any name. That admits `SELECT aFROM b`, which `lark` refuses,
and makes each mask try every such place in every token.
"""

from __future__ import annotations

from math import inf

from structured_output.backends.guidance.lark_text import write_lark
from structured_output.backends.guidance.lexing import followers, goes_on_with
from structured_output.constraints.grammars.lark_definitions import LarkGrammar
from structured_output.constraints.grammars.lark_rules import LarkReader
from structured_output.constraints.result import settled
from structured_output.language.search import TooLargeError
from structured_output.language.terms import NOTHING, Term, literal
from structured_output.limits import Limits

_MANY_KEYWORDS = 4


def for_lexer(grammar: LarkGrammar, limits: Limits) -> str | None:
    """The text for llguidance, if some terminals could run into the next and a space can end each."""
    reader = LarkReader(grammar, limits, joins_terminals=False)
    root, ignored = settled(reader.read(), "grammar", limits), set(reader.ignored_terms)
    try:
        follow = followers(root)
    except TooLargeError:
        return None
    words = {
        term: after
        for term, after in follow.items()
        if term.longest == inf and term not in ignored and goes_on_with(term, after - ignored)
    }
    if not words or not all(_ends_at_space(word, after) for word, after in words.items()):
        return None
    # Where spaces are written out, one may be missing at some place, so the lexer is only a last resort.
    if any(term.matches(" ") for term in ignored) or any(map(_has_many_keywords, words, words.values())):
        return write_lark(root).text
    return None


def _ends_at_space(word: Term, after: set[Term]) -> bool:
    return not goes_on_with(word, {literal(" ")}) and any(term.after(" ") is not NOTHING for term in after)


def _has_many_keywords(word: Term, after: set[Term]) -> bool:
    return sum(goes_on_with(word, {term}) for term in after) >= _MANY_KEYWORDS
