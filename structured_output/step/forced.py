"""Finds the tokens that a grammar leaves no choice about."""

from __future__ import annotations

import numpy as np

from structured_output._core import Course
from structured_output.step.state import RequestState
from structured_output.tokens.token_filter import TokenFilter
from structured_output.tokens.vocabulary import NO_TOKEN, ModelVocabulary, allows, tokens_of

_MAX_BYTES = 512
_CONTEXT_TOKENS = 4


def forced_tokens(state: RequestState) -> list[int]:
    """The forced text as the tokenizer splits it, less any last tokens that could merge with what follows."""
    vocabulary, course = state.services.vocabulary, state.settled()
    if not state.is_running or course.phase is not None or state.program is None:
        return []
    text = _forced_text(course, state.filter)
    # The forced bytes may start or end inside a character.
    whole = text.decode(errors="ignore")
    if not whole or not text.startswith(whole.encode()):
        return []
    context = course.answer_tokens(max(course.depth - _CONTEXT_TOKENS, 0))
    tokens: list[int] = []
    for token in vocabulary.tokenize(whole, context):
        row = course.row_after(tokens) or b""
        if _may_run_past(text, row, vocabulary) or not allows(row, token):
            break
        tokens.append(token)
        text = text[len(vocabulary.tokens[token]) :]
    return tokens


def _forced_text(course: Course, token_filter: TokenFilter) -> bytes:
    """Grows the text for as long as all the allowed tokens start with the same byte.

    It asks the answer alone, since a token budget would count each byte as a token.
    """
    vocabulary = token_filter.vocabulary
    text = b""
    byte_tokens: list[int] = []
    while len(text) < _MAX_BYTES and (row := course.answer_row_after(byte_tokens)):
        firsts = vocabulary.first_bytes[tokens_of(row)]
        if any(allows(row, stop) for stop in token_filter.stops) or np.any(firsts != firsts[0]):
            break
        text += bytes([firsts[0]])
        byte_tokens.append(vocabulary.spellings.ids.get(text[-1:], NO_TOKEN))
    return text


def _may_run_past(text: bytes, row: bytes, vocabulary: ModelVocabulary) -> bool:
    longer = vocabulary.spellings.starting_with(text)
    return any(allows(row, token) and vocabulary.tokens[token] != text for token in longer)
