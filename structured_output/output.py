"""A request's output as text."""

from __future__ import annotations

from typing import Any, NamedTuple

from reasoners.matcher import Boundary, Phase
from structured_output.gate import Gate, gate_for
from structured_output.grammar import Grammar
from structured_output.request import Request


class Output(NamedTuple):
    reasoning: str
    answer: str


def split_output(request: Request, grammar: Grammar, reasoner_cls: Any) -> Output:
    vocabulary, stops = grammar.automaton.vocabulary, grammar.automaton.stops
    tokens = request.output_token_ids
    tokens = tokens[: next((at for at, token in enumerate(tokens) if token in stops), None)]
    is_gated = not (request.constrain_reasoning or request.answer_prefix_length)
    gate = gate_for(request, reasoner_cls, vocabulary.tokenizer) if is_gated else None
    thought, boundary = _find_boundary(request, tokens, gate) if gate else (0, Boundary())
    reasoning = vocabulary.spellings.text(tokens[:thought])
    rest = tokens[thought:]
    if gate is not None and gate.markers is not None:
        reasoning = gate.markers.inside_markers(tokens[:thought], boundary)
        rest = [token for token in rest if token not in gate.markers.alphabet.after_end]
    answer = (boundary.carried + vocabulary.spellings.text(rest)).decode(errors="replace")
    if grammar.replay is not None:
        answer = grammar.text()
    elif boundary.after_marker:
        answer = answer.lstrip()
    if vocabulary.spellings.adds_space and (request.constraint is None or request.constraint.kind == "json"):
        answer = answer.removeprefix(" ")
    return Output(reasoning.decode(errors="replace").strip(), answer)


def _find_boundary(request: Request, tokens: list[int], gate: Gate) -> tuple[int, Boundary]:
    """How many of `tokens` come before the answer's own, and how the answer begins."""
    phase, start = gate.first_phase, len(request.prompt_token_ids)
    if phase is None:
        return 0, Boundary()
    for at, token in enumerate(tokens):
        outcome: Phase | Boundary = gate.step(phase, request.all_token_ids, start + at, (token,))
        if isinstance(outcome, Boundary):
            return at + 1 - outcome.takes_token, outcome
        phase = outcome
    return len(tokens), Boundary()
