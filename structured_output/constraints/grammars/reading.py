"""Reads a `grammar=` constraint, which is GBNF or Lark."""

from __future__ import annotations

from contextlib import suppress

from structured_output.backends.interface import Abilities, Lark, Rules
from structured_output.constraints.grammars.comments import without_comments
from structured_output.constraints.grammars.gbnf import is_gbnf, read_gbnf
from structured_output.constraints.grammars.inline_schemas import check_inline_schemas
from structured_output.constraints.grammars.lark_definitions import NotPlainError, parse_lark
from structured_output.constraints.grammars.lark_limits import check_lark, check_lark_size, ids_named
from structured_output.constraints.grammars.lark_rules import LarkReader
from structured_output.constraints.grammars.lark_stops import without_stops
from structured_output.constraints.grammars.lark_words import for_lexer
from structured_output.constraints.result import Reading, settled
from structured_output.limits import Limits
from structured_output.pacing import checkpoint
from structured_output.tokens.vocabulary import Vocabulary


def read_grammar(text: str, engine: Abilities, vocabulary: Vocabulary, limits: Limits) -> Reading:
    text.encode()  # Raises for a lone surrogate.
    is_lark = not is_gbnf(text)
    spelled = without_comments(text, is_lark=is_lark)
    named = vocabulary.named_in([spelled])
    if not is_lark:
        return Reading(Rules(settled(read_gbnf(text, limits), "grammar", limits)), named)
    check_lark_size(text, limits)
    with suppress(NotPlainError):
        grammar = parse_lark(text)
        if engine.name == "guidance" and (lexed := for_lexer(grammar, limits)):
            return Reading(Lark(lexed), named)
        return Reading(Rules(settled(LarkReader(grammar, limits).read(), "grammar", limits)), named)
    check_lark(text, limits)
    check_inline_schemas(text, limits, for_xgrammar=engine.name == "xgrammar")
    checkpoint(slow=True)  # Its length says little about how long an engine will take.
    return Reading(Lark(without_stops(text)), named | ids_named(spelled, vocabulary.special))
