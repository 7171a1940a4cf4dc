"""Finds the tokens that a grammar leaves no choice about."""

from __future__ import annotations

import numpy as np

from structured_output.step.answer import Answer
from structured_output.step.state import RequestState
from structured_output.tokens.token_filter import TokenFilter
from structured_output.tokens.vocabulary import NO_TOKEN, Vocabulary, allows, tokens_of

_MAX_BYTES = 512
_CONTEXT_TOKENS = 4


def forced_tokens(state: RequestState) -> list[int]:
    """The forced text as the tokenizer splits it, less any last tokens that could merge with what follows."""
    vocabulary, walker, answer = state.services.vocabulary, state.walker(), state.guide.answer
    if not state.is_running or state.guide.phase is not None or state.program is None:
        return []
    # Not through the walker, whose token budget would count each byte as a token.
    text = _forced_text(answer, state.filter)
    # The forced bytes may start or end inside a character.
    whole = text.decode(errors="ignore")
    if not whole or not text.startswith(whole.encode()):
        return []
    context = answer.matcher.tokens(max(answer.matcher.depth - _CONTEXT_TOKENS, 0))
    tokens: list[int] = []
    try:
        for token in vocabulary.tokenize(whole, context):
            if _may_run_past(text, walker.row(), vocabulary) or not walker.accept([token]):
                break
            tokens.append(token)
            text = text[len(vocabulary.tokens[token]) :]
    finally:
        walker.rollback(len(tokens))
    return tokens


def _forced_text(answer: Answer, token_filter: TokenFilter) -> bytes:
    """Grows the text for as long as all the allowed tokens start with the same byte."""
    text, vocabulary, depth = b"", token_filter.vocabulary, answer.depth
    try:
        while len(text) < _MAX_BYTES:
            row = answer.row()
            if not row or any(allows(row, stop) for stop in token_filter.stops):
                break
            firsts = vocabulary.first_bytes[tokens_of(row)]
            if np.any(firsts != firsts[0]):
                break
            text += (byte := bytes([firsts[0]]))
            if not answer.accept([vocabulary.spellings.ids.get(byte, NO_TOKEN)]):
                break
    finally:
        answer.rollback(answer.depth - depth)
    return text


def _may_run_past(text: bytes, row: bytes, vocabulary: Vocabulary) -> bool:
    longer = vocabulary.spellings.starting_with(text)
    return any(allows(row, token) and vocabulary.tokens[token] != text for token in longer)
