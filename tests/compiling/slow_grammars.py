"""Constraints within the limits that take seconds to compile.

Run as a script, it exits while one of them is compiling.
"""

import sys
import time
import traceback

from tokenizers import Tokenizer

from structured_output import Constraint, Request, StructuredOutputManager
from structured_output.backends.guidance import backend as guidance
from structured_output.backends.xgrammar.backend import Xgrammar
from structured_output.compiling import threads
from structured_output.compiling.program import Builder
from tests.harness import EOS

ENGINE_COMPILES = {"guidance": guidance._compile, "xgrammar": Xgrammar._compile}
SLOW_COUNTS = {"guidance": (45_000, 20_000), "xgrammar": (8_000, 5_000)}
"""Numbers of rules that keep each engine busy for long enough to be caught at it."""


def slow_in_python(salt=0):
    """Each name must be matched against each pattern."""
    names = {f"key {salt} {i}": {} for i in range(1900)}
    return Constraint(json={"properties": names, "patternProperties": {f"x{i}": {} for i in range(2000)}})


def slow_in_engine(salt=0, count=20_000):
    rules = [f'r{i}: "a{salt}" r{i + 1}' for i in range(count)]
    start = "start: " + "|".join(f"r{i}" for i in range(count))
    return Constraint(grammar="\n".join([start, *rules, f'r{count}: "b"']))


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def is_running(function):
    stacks = map(traceback.walk_stack, sys._current_frames().values())
    return any(frame.f_code is function.__code__ for stack in stacks for frame, _ in stack)


class _Lingerer:
    """Holds the interpreter in its last stage until no thread works, so that the engine returns into it."""

    def __del__(self, sleep=time.sleep, cpu_time=time.process_time):
        for _ in range(40):
            before = cpu_time()
            sleep(0.3)
            if cpu_time() - before < 0.01:
                return


if __name__ == "__main__":
    tokenizer = Tokenizer.from_pretrained("openai-community/gpt2")
    closed, left_open = (
        StructuredOutputManager(tokenizer, backend=sys.argv[1], eos_token_ids=[EOS]) for _ in range(2)
    )
    requests = [Request("r", [0], slow_in_engine(count=count)) for count in SLOW_COUNTS[sys.argv[1]]]
    closed.grammar_init(requests[0])
    until(lambda: is_running(ENGINE_COMPILES[sys.argv[1]]))
    closed.close()
    print(requests[0].error)
    requests.append(Request("r", [0], slow_in_python()))
    for request in requests[1:]:
        left_open.grammar_init(request)
    until(lambda: is_running(Builder.build))
    threads._EXIT_SECONDS = 0  # A fast machine could finish the compile within the wait.
    lingerer = _Lingerer()
