"""A request's output as text."""

from __future__ import annotations

from itertools import takewhile
from typing import Any, NamedTuple

from reasoners.matcher import Boundary, Phase
from reasoners.spellings import Spellings
from structured_output.step.gate import Gate, gate_for
from structured_output.step.grammar import Grammar
from structured_output.step.request import Request


class Output(NamedTuple):
    reasoning: str
    answer: str


def split_output(request: Request, grammar: Grammar, reasoner_cls: Any) -> Output:
    vocabulary, stops = grammar.automaton.vocabulary, grammar.automaton.stops
    spellings, constraint = vocabulary.spellings, request.constraint
    tokens = request.all_token_ids[len(request.prompt_token_ids) - request.answer_prefix_length :]
    tokens = list(takewhile(lambda token: token not in stops, tokens))
    gate = None if request.answer_prefix_length else gate_for(request, reasoner_cls, vocabulary.tokenizer)
    reasoning, rest = _split(request, tokens, gate, spellings) if gate else (b"", spellings.text(tokens))
    # The grammar knows which whitespace is part of the answer, and where a failed one stopped.
    is_described = request.constrain_reasoning and gate is not None
    answer = grammar.text() if grammar.replay and not is_described else rest.decode(errors="replace")
    if spellings.adds_space and (constraint is None or constraint.kind == "json"):
        answer = answer.removeprefix(" ")
    return Output(reasoning.decode(errors="replace").strip(), answer)


def _split(request: Request, tokens: list[int], gate: Gate, spellings: Spellings) -> tuple[bytes, bytes]:
    first = gate.first_phase
    if first is None:
        return b"", spellings.text(tokens)
    count, boundary = _find_boundary(request, tokens, gate, first)
    markers = gate.markers
    reasoning = markers.reasoning_in(first, tokens[:count]) if markers else spellings.text(tokens[:count])
    rest = tokens[count - boundary.takes_token :]
    if not (markers and boundary.after_marker):
        return reasoning, boundary.carried + spellings.text(rest)
    opener = next((at for at, token in enumerate(rest) if spellings.text([token]).strip()), None)
    if opener is not None and rest[opener] in markers.patterns.after_end:
        del rest[opener]
    return reasoning, (boundary.carried + spellings.text(rest)).lstrip()


def _find_boundary(request: Request, tokens: list[int], gate: Gate, phase: Phase) -> tuple[int, Boundary]:
    """How many of `tokens` it takes to show that the answer has begun, and how it begins."""
    state, start = request._state, len(request.prompt_token_ids)
    if state.reasoning_ended and gate.phase is not None and not request.constrain_reasoning:
        # The caller ended the reasoning.
        last = state.reasoning_end_token_index
        return max((gate.scanned if last is None else last + 1) - start, 0), Boundary()
    for at, token in enumerate(tokens):
        outcome = gate.step(phase, request.all_token_ids, start + at, (token,))
        if isinstance(outcome, Boundary):
            return at + 1, outcome
        phase = outcome
    is_all_reasoning = phase.thinking and not request.constrain_reasoning
    return len(tokens) if is_all_reasoning else 0, Boundary()
