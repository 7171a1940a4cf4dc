"""Reads a `grammar=` constraint, which is GBNF or Lark."""

from __future__ import annotations

from structured_output.constraints.grammars.comments import without_comments
from structured_output.constraints.grammars.gbnf import GbnfReader
from structured_output.constraints.grammars.gbnf_pieces import is_gbnf
from structured_output.constraints.grammars.inline_schemas import inline_schemas
from structured_output.constraints.grammars.joining import joined
from structured_output.constraints.grammars.lark_definitions import NotPlainError
from structured_output.constraints.grammars.lark_limits import check_lark, ids_named
from structured_output.constraints.grammars.lark_stops import without_stops
from structured_output.constraints.grammars.plain_lark import read_lark
from structured_output.constraints.result import Reading, settled
from structured_output.language.rules import Rule
from structured_output.language.sources import Lark, Rules
from structured_output.limits import Limits
from structured_output.tokens.lexicon import Lexicon


def read_grammar(text: str, vocabulary: Lexicon, limits: Limits) -> Reading:
    text.encode()  # Raises for a lone surrogate.
    spelled = without_comments(text, is_lark=not is_gbnf(text))
    named = vocabulary.named_in([spelled])
    if is_gbnf(text):
        reader = GbnfReader(text, limits, vocabulary)
        rules = Rules(settled(reader.read(), "grammar", limits), has_tokens=reader.has_tokens)
        return Reading(rules, named | (vocabulary.special & reader.wanted_tokens))
    if (root := grammar_root(text, limits)) is not None:
        return Reading(Rules(root), named)
    check_lark(text, limits)
    schemas = inline_schemas(text, limits)
    return Reading(Lark(without_stops(text), schemas), named | ids_named(spelled, vocabulary.special))


def grammar_root(text: str, limits: Limits, *, shares_runs: bool = True) -> Rule | None:
    """The settled rules of GBNF or plain Lark, for reading text with no vocabulary.

    None for llguidance's dialect, which only an engine reads, and for GBNF that speaks of tokens.
    `shares_runs` changes the shape of the rules and not their texts: see `joined`.
    """
    text.encode()  # Raises for a lone surrogate.
    if is_gbnf(text):
        reader = GbnfReader(text, limits)
        return None if reader.has_tokens else settled(reader.read(), "grammar", limits)
    try:
        root, _ = read_lark(text, limits)
    except NotPlainError:
        return None
    return settled(joined(root, shares_runs=shares_runs), "grammar", limits)
