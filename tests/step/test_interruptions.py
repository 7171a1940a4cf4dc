"""After an exception at any line of a step, each request is right or failed."""

import sys
from pathlib import Path

import numpy as np
import pytest

import reasoners
import structured_output
from structured_output import Status, StructuredOutputManager
from tests.harness import feed, rows, start

PACKAGE = Path(structured_output.__file__).parent
WATCHED = tuple(str(PACKAGE / part) for part in ("step", "backends", "tokens", "manager.py"))
SCHEMA = {"type": "array", "items": {"type": "integer"}}


class Interrupter:
    """Raises at the first line that it has not raised at before."""

    def __init__(self):
        self.seen = set()

    def __call__(self, frame, event, argument):
        if not frame.f_code.co_filename.startswith(WATCHED):
            return None
        line = frame.f_code.co_filename, frame.f_lineno
        if event == "line" and line not in self.seen:
            self.seen.add(line)
            raise KeyboardInterrupt
        return self


@pytest.mark.engines
@pytest.mark.parametrize(
    "options", [{}, {"max_tokens": 14, "finish_within_budget": True}], ids=["", "budget"]
)
def test_an_exception_at_every_line_in_turn(gpt2, backend, options):
    prompt, interrupter = gpt2.encode("<think>"), Interrupter()
    steps = [gpt2.encode(text) for text in ("</think>", "[1", ",2", "]")]
    with StructuredOutputManager(gpt2, backend=backend, reasoner_cls=reasoners.markers()) as manager:
        oracle = start(manager, SCHEMA, prompt=prompt, **options)
        expected = rows(manager, oracle, [token for step in steps for token in step])
        while True:
            batch = [start(manager, SCHEMA, name, prompt, **options) for name in "ab"]
            tracer = sys.gettrace()
            sys.settrace(interrupter)
            try:
                for step in steps:
                    manager.masks(
                        batch, {each.request_id: manager.validate_tokens(each, step) for each in batch}
                    )
                    for request in batch:
                        feed(manager, request, step)
                break
            except KeyboardInterrupt:
                pass
            finally:
                sys.settrace(tracer)
            for request in batch:
                if manager.advance(request):
                    done = len(request.output_token_ids)
                    rest = [token for step in steps for token in step][done:]
                    assert np.array_equal(rows(manager, request, rest), expected[done:])
                else:
                    assert manager.status(request) is Status.FAILED
                    assert "interrupted" in str(request.error)
    assert len(interrupter.seen) > 20
