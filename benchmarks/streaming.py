"""Time `stream.read()` after 100 and after 100,000 tokens: python -m benchmarks.streaming

Each read follows one new token, on gpt2's vocabulary. The figure is the mean of 1,000 reads. The short
output starts again after every 50, and the two lengths take turns, so that the machine's load falls on both.
"""

from __future__ import annotations

import time
from itertools import cycle, islice
from typing import NamedTuple

import reasoners
from benchmarks.common import gpt2, print_table, started
from structured_output import Constraint, StructuredOutputManager

LENGTHS = (100, 100_000)
ROUNDS, READS = 20, 50
PROSE = "The order has 3 items; 3 < 5, so it ships today (to Zoë). "
CODE = 'def greet(name):\n    print("Hello", name)\n'
QUOTED_CODE = CODE.replace("\n", "\\n").replace('"', '\\"')
ROW = '{"id": 17, "tags": ["a", "b"]}, '


def write(text: str, rows: list[dict[str, object]], note: str | list[str]) -> None:
    """The one tool."""


class Case(NamedTuple):
    family: str | None
    start: str
    repeated: str


CASES = {
    "Reasoning": Case("qwen_3", "<think>", PROSE),
    "JSON answer": Case(None, "[", ROW),
    "Text beside tools": Case("qwen_3", "", PROSE),
    "String in a JSON call": Case(
        "qwen_3", '<tool_call>\n{"name": "write", "arguments": {"text": "', QUOTED_CODE
    ),
    "Objects in a JSON call": Case("qwen_3", '<tool_call>\n{"name": "write", "arguments": {"rows": [', ROW),
    "String in XML": Case("qwen_3_coder", "<tool_call>\n<function=write>\n<parameter=text>\n", CODE),
    "String or list in XML": Case("qwen_3_coder", "<tool_call>\n<function=write>\n<parameter=note>\n", CODE),
    "Many calls in XML": Case(
        "qwen_3_coder",
        "",
        "<tool_call>\n<function=write>\n<parameter=text>\nHi\n</parameter>\n<parameter=rows>\n[]\n</parameter>\n"
        "<parameter=note>\nnone\n</parameter>\n</function>\n</tool_call>\n",
    ),
    "String in Gemma's style": Case("gemma_4", '<|tool_call>call:write{text:<|"|>', CODE),
    "Objects in Gemma's style": Case("gemma_4", "<|tool_call>call:write{rows:[", "{id:17,on:true},"),
    "String in Python": Case("lfm2", "<|tool_call_start|>[write(text='", QUOTED_CODE),
}


class Output:
    """A request that has `length` tokens, all read."""

    def __init__(self, manager: StructuredOutputManager, case: Case, length: int) -> None:
        constraint = (
            Constraint(json=True)
            if case.family is None
            else Constraint.from_tools([write], model_family=case.family)
        )
        self._manager, self._request = manager, started(manager, constraint)
        self._stream, self._tokens = (
            manager.stream(self._request),
            cycle(manager.tokenizer.encode(case.repeated)),
        )
        self._advance([*manager.tokenizer.encode(case.start), *islice(self._tokens, length)])
        self._stream.read()

    def time_reads(self) -> float:
        seconds, has_given = 0.0, False
        for token in islice(self._tokens, READS):
            self._advance([token])
            began = time.perf_counter()
            delta = self._stream.read()
            seconds += time.perf_counter() - began
            has_given |= bool(delta)
        if not has_given:
            raise RuntimeError("the stream held everything back")
        return seconds

    def _advance(self, tokens: list[int]) -> None:
        self._request.append_output_token_ids(tokens)
        if not self._manager.advance(self._request):
            raise RuntimeError(self._request.error)


def measure(manager: StructuredOutputManager, case: Case) -> list[str]:
    long, seconds = Output(manager, case, LENGTHS[1]), [0.0, 0.0]
    for _ in range(ROUNDS):
        seconds[0] += Output(manager, case, LENGTHS[0]).time_reads()
        seconds[1] += long.time_reads()
    return [f"{1e6 * each / (ROUNDS * READS):.1f}" for each in seconds]


def main() -> None:
    with StructuredOutputManager(gpt2(), reasoner_cls=reasoners.get("qwen3")) as manager:
        header = ["Output", *(f"µs at {length:,} tokens" for length in LENGTHS)]
        print_table("A read", header, ([name, *measure(manager, case)] for name, case in CASES.items()))


if __name__ == "__main__":
    main()
