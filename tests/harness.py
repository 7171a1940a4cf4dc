"""Short ways to drive a manager, and rows from the request's compiled grammar that bypass the step."""

from functools import lru_cache
from itertools import takewhile
from pathlib import Path

import numpy as np

from structured_output import Constraint, Request

ROOT = Path(__file__).parents[1]
EOS = 50256
PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
    "additionalProperties": False,
}


def start(manager, constraint=None, name="r", prompt=(1, 2), **options):
    """A request that is no longer compiling. A dict stands for its JSON constraint."""
    if isinstance(constraint, dict):
        constraint = Constraint(json=constraint)
    request = Request(name, prompt, constraint, **options)
    manager.grammar_init(request)
    manager.wait(request)
    return request


def feed(manager, request, tokens):
    request.append_output_token_ids(manager.tokenizer.encode(tokens) if isinstance(tokens, str) else tokens)
    return manager.advance(request)


def ids_in(row):
    return _ids_in(row.tobytes())


@lru_cache(maxsize=32)  # A set of most of the vocabulary takes milliseconds to build, and rows recur.
def _ids_in(row):
    return frozenset(np.flatnonzero(np.unpackbits(np.frombuffer(row, np.uint8), bitorder="little")).tolist())


def rows(manager, request, draft=()):
    return manager.masks([request], {request.request_id: draft}).bitmask


def allowed(manager, request):
    return ids_in(rows(manager, request)[0])


def accepts(manager, constraint, text):
    """Whether each token and then EOS is set in the mask."""
    request = start(manager, constraint)
    assert request.error is None
    return all(
        rows(manager, request)[0, token >> 5] >> (token & 31) & 1 and feed(manager, request, [token])
        for token in (*manager.tokenizer.encode(text), EOS)
    )


def state_of(request):
    return request._handle.poll()


def fresh_row(request, tokens):
    """The row after `tokens` on gpt2, from a new matcher that has never rolled back or masked."""
    state = state_of(request)
    matcher = state.program.compiled.matcher(state.filter, has_budget=False)
    text = list(takewhile(lambda token: token != EOS, tokens))
    assert all(map(matcher.take, text)) if hasattr(matcher, "take") else matcher.accept(text) == len(text)
    row = state.filter.stop_row if EOS in tokens else matcher.row() or state.filter.nothing
    return np.frombuffer(row, dtype=np.int32)
