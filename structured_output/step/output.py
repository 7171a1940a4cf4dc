"""A request's output as text. While the request runs, what may still change is held back."""

from __future__ import annotations

from codecs import utf_8_decode
from itertools import takewhile
from typing import NamedTuple

from reasoners.matcher import Boundary, Phase
from structured_output.step.gate import Gate
from structured_output.step.state import RequestState


class Output(NamedTuple):
    reasoning: str
    answer: str


def split_output(state: RequestState) -> Output:
    options = state.options
    spellings, constraint = state.services.vocabulary.spellings, options.constraint
    tokens = list(takewhile(lambda token: token not in state.filter.stops, state.tokens[options.start :]))
    gate = None if options.answer_prefix_length else state.gate()
    reasoning, answer = _split(state, tokens, gate) if gate else (b"", spellings.text(tokens))
    # The grammar knows which whitespace is part of the answer, and where a failed one stopped.
    if state.program is not None and not (options.constrain_reasoning and gate):
        answer = spellings.text(state.guide.answer.matcher.tokens(0))
    if spellings.adds_space and (constraint is None or constraint.kind == "json"):
        answer = answer.removeprefix(b" ")
    return Output(_decoded(reasoning, state).strip(), _decoded(answer, state))


def _decoded(text: bytes, state: RequestState) -> str:
    return utf_8_decode(text, "replace", not state.is_running)[0]


def _split(state: RequestState, tokens: list[int], gate: Gate) -> tuple[bytes, bytes]:
    spellings, markers, first = state.services.vocabulary.spellings, gate.markers, gate.first_phase()
    if state.record.assigned_at("reasoning_ended", False) is not None and not (first and first.thinking):
        first = gate.thinking_after(state.options.prompt_length)
    if first is None:
        return b"", spellings.text(tokens)
    count, boundary = _find_boundary(state, tokens, gate, first)
    reasoning = markers.reasoning_in(first, tokens[:count]) if markers else spellings.text(tokens[:count])
    if boundary is None:
        return reasoning, b""
    rest = tokens[count - 1 :] if boundary.takes_token else tokens[count:]
    if not (markers and boundary.after_marker):
        return reasoning, boundary.carried + spellings.text(rest)
    opener = next((at for at, token in enumerate(rest) if spellings.text([token]).strip()), None)
    if opener is not None and rest[opener] in markers.patterns.after_end:
        del rest[opener]
    return reasoning, (boundary.carried + spellings.text(rest)).lstrip()


def _find_boundary(
    state: RequestState, tokens: list[int], gate: Gate, phase: Phase
) -> tuple[int, Boundary | None]:
    """How many of `tokens` are reasoning and its end marker, and how the answer begins, if it has."""
    start, is_described = state.options.prompt_length, state.options.constrain_reasoning
    ended_at = state.record.assigned_at("reasoning_ended", True)
    if ended_at is not None and not is_described:
        last = state.marks.reasoning_end_token_index
        return max((ended_at if last is None else last + 1) - start, 0), Boundary()
    settled = 0
    for at, token in enumerate(tokens):
        outcome = gate.step(phase, start + at, (token,))
        if isinstance(outcome, Boundary):
            return at + 1, outcome
        phase = outcome
        if phase.thinking and not phase.tail:
            settled = at + 1
    if state.is_running:
        return settled, None
    return (len(tokens), None) if phase.thinking and not is_described else (0, Boundary())
