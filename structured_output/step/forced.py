"""Finds the tokens that a grammar leaves no choice about."""

from __future__ import annotations

import numpy as np

from structured_output.step.automaton import State
from structured_output.step.grammar import Branch
from structured_output.step.walk import Point, Walk
from structured_output.tokens.vocabulary import Vocabulary, allows, tokens_of

_MAX_BYTES = 512
_CONTEXT_TOKENS = 4


def forced_tokens(walk: Walk) -> list[int]:
    """The forced text as the tokenizer splits it, less any last tokens that could merge with what follows."""
    vocabulary = walk.grammar.automaton.vocabulary
    if walk.root.phase is not None or walk.grammar.replay is None:
        return []
    text = _forced_text(walk, vocabulary)
    tokens: list[int] = []
    point: Point | None = walk.root
    # The forced bytes may start or end inside a character.
    whole = text.decode(errors="ignore")
    context = walk.grammar.tokens[-_CONTEXT_TOKENS:]
    for token in vocabulary.tokenize(whole, context) if text.startswith(whole.encode()) else ():
        if point is None or _may_run_past(text, walk.row(point), vocabulary):
            break
        if point := walk.step(point, token):
            tokens.append(token)
            text = text[len(vocabulary.tokens[token]) :]
    return tokens


def _forced_text(walk: Walk, vocabulary: Vocabulary) -> bytes:
    """Grows the text for as long as all the allowed tokens start with the same byte."""
    text, grammar = b"", walk.grammar
    # Not through the walk, whose token budget would count each byte as a token.
    point: tuple[State, Branch] | None = walk.root.state, ()
    while point is not None and len(text) < _MAX_BYTES:
        row = grammar.row(*point)
        if any(allows(row, stop) for stop in grammar.automaton.stops):
            break
        allowed = tokens_of(row)
        firsts = vocabulary.first_bytes[allowed]
        if not len(allowed) or np.any(firsts != firsts[0]):
            break
        text += (byte := bytes([firsts[0]]))
        point = grammar.step(*point, vocabulary.spellings.ids.get(byte, -1))
    return text


def _may_run_past(text: bytes, row: bytes, vocabulary: Vocabulary) -> bool:
    longer = vocabulary.spellings.starting_with(text)
    return any(allows(row, token) and vocabulary.tokens[token] != text for token in longer)
