"""Moves a request past its new tokens, or copies it where it stands."""

from __future__ import annotations

from copy import copy

from structured_output.errors import StructuredOutputError
from structured_output.step.grammar import Grammar
from structured_output.step.request import Request
from structured_output.step.walk import Walk


def consume(request: Request, walk: Walk) -> None:
    """The general way to advance, through reasoning and under a budget. Raises to fail the request."""
    state, tokens, grammar = request._state, request.all_token_ids, walk.grammar
    steering = state.steering
    if walk.scan():
        start = state.unconsumed
        for length, token in enumerate(tokens[start:], start):
            if steering is not None:
                steering.note_step(grammar.states[-1], grammar.row(grammar.states[-1], ()), length)
                if length >= steering.limit and not grammar.is_terminated():
                    raise StructuredOutputError("the output went past max_tokens")
            if not grammar.accept_tokens(request.request_id, [token]):
                raise refusal(request, grammar, length)
    if steering is None or grammar.error is not None or grammar.is_terminated():
        return
    if problem := steering.problem(grammar, len(tokens)):
        raise StructuredOutputError(problem)
    state.plain_until = steering.plain_until(grammar.states[-1], len(tokens))


def refusal(request: Request, grammar: Grammar, start: int) -> StructuredOutputError:
    if grammar.error is not None:
        return grammar.error
    at = start + len(grammar.validate_tokens(request.all_token_ids[start:]))
    token, place = request.all_token_ids[at], at - len(request.prompt_token_ids)
    early = " before the output was complete" if token in grammar.automaton.stops else ""
    return StructuredOutputError(
        f"the constraint refuses token {token}{early}, at position {place} of the output"
    )


def fork(request: Request, request_id: str) -> Request:
    """A twin that is still compiling has yet to be passed to `grammar_init`."""
    grammar = request._state.grammar
    twin = copy(request)
    twin.request_id, twin.all_token_ids = request_id, request.all_token_ids[:]
    state = twin._state = copy(request._state)
    state.startup, state.ready = None, grammar and grammar.fork()
    state.gate, state.steering = copy(state.gate), copy(state.steering)
    return twin
