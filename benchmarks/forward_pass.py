"""How much compiles slow the thread that launches the model, through its interpreter or its cores."""

from __future__ import annotations

import json
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import llguidance.hf
import numpy as np
import torch

from benchmarks import traffic
from benchmarks.common import freeze_heap, gpt2, parser, print_table, read_lines, started
from structured_output import Constraint, Request, Status, StructuredOutputManager

TORCH_CALLS = 600
PASS_SECONDS = 0.016
TURNS = 10

IsDone = Callable[[], bool]
Start = Callable[[str], IsDone]
"""Starts to compile a schema."""


def forward(tensor: torch.Tensor, python_work: int) -> None:
    """Stands for a model in eager mode: tiny torch calls, which free the interpreter, and Python between."""
    for _ in range(TORCH_CALLS):
        torch.add(tensor, 1)
        for _ in range(python_work):
            pass


def calibrated_pass() -> Callable[[], None]:
    tensor = torch.zeros(8)

    def seconds(python_work: int) -> float:
        return float(np.median([timed(partial(forward, tensor, python_work)) for _ in range(100)]))

    bare = seconds(0)
    return partial(forward, tensor, int(1_000 * (PASS_SECONDS - bare) / (seconds(1_000) - bare)))


def timed(call: Callable[[], None]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def start_ours(manager: StructuredOutputManager, schema: str) -> IsDone:
    request = Request("r", [0], Constraint(json=schema))
    manager.grammar_init(request)
    return lambda: manager.status(request) is not Status.COMPILING


def start_bare(pool: ThreadPoolExecutor, table: Any, schema: str) -> IsDone:
    matcher = llguidance.LLMatcher
    return pool.submit(lambda: matcher(table, matcher.grammar_from_json_schema(schema), log_level=0)).done


class Loop:
    """A scheduler that admits `rate` new schemas in each pass, and polls those that compile."""

    def __init__(self, one_pass: Callable[[], None], start: Start, rate: int, schemas: list[str]) -> None:
        self._one_pass, self._start, self._rate = one_pass, start, rate
        self._schemas: Iterator[str] = iter(schemas)
        self._compiling: list[tuple[float, IsDone]] = []
        self.passes: list[float] = []
        self.waits: list[float] = []

    def run(self, passes: int) -> None:
        self.passes += [timed(self._step) for _ in range(passes)]
        while self._compiling:  # Or they would slow the next loop's turn.
            self._one_pass()
            self._poll()

    def _step(self) -> None:
        for _ in range(self._rate):
            self._compiling.append((time.perf_counter(), self._start(next(self._schemas))))
        self._one_pass()
        self._poll()

    def _poll(self) -> None:
        for entry in self._compiling[:]:
            began, is_done = entry
            if is_done():
                self._compiling.remove(entry)
                self.waits.append(time.perf_counter() - began)


def load_schemas(data: Path | None, tokenizer: Any) -> list[str]:
    if data is None:
        return [document.source for document in traffic.load("cold", None, tokenizer)]
    schemas = [json.dumps(line["schema"]) for line in read_lines(data / "maskbench.jsonl.gz")]
    return random.Random(0).sample(schemas, len(schemas))


def figures(seconds: list[float]) -> tuple[float, float]:
    return 1000 * float(np.mean(seconds)), 1000 * float(np.percentile(seconds, 99))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rates", type=int, nargs="+", default=[1, 4], help="new schemas in a pass")
    arguments.add_argument("--schemas", type=int, help="how many to draw from the corpus; all by default")
    options, tokenizer = arguments.parse_args(), gpt2()
    torch.set_num_threads(1)
    schemas = load_schemas(options.data, tokenizer)[: options.schemas]
    table = llguidance.hf.from_tokenizer(tokenizer)
    passes = len(schemas) // max(sum(options.rates), 5) // TURNS
    if not passes:
        arguments.error(f"{len(schemas)} schemas are too few for {TURNS} turns at these rates")
    with StructuredOutputManager(tokenizer) as manager, ThreadPoolExecutor(2) as pool:
        started(manager, Constraint(json={"type": "null"}))  # The workers start once, with the server.
        freeze_heap()  # All loops share this heap, so it treats them alike.
        one_pass, ours, bare = (
            calibrated_pass(),
            partial(start_ours, manager),
            partial(start_bare, pool, table),
        )
        loops = {("Nothing", 0): Loop(one_pass, ours, 0, [])}
        for rate in options.rates:
            own, schemas = schemas[: rate * passes * TURNS], schemas[rate * passes * TURNS :]
            loops["Bare llguidance", rate] = Loop(one_pass, bare, rate, own)
            loops["This manager", rate] = Loop(one_pass, ours, rate, own)
        for _ in range(TURNS):
            for loop in loops.values():
                loop.run(passes)
    rows, alone = [], figures(loops["Nothing", 0].passes)
    for label, loop in loops.items():
        mean, p99 = figures(loop.passes)
        wait = "{:.0f} ({:.0f})".format(*figures(loop.waits)) if loop.waits else ""
        rows.append(
            [*label, f"{mean:.1f} ({p99:.0f})", f"{mean / alone[0]:.2f} ({p99 / alone[1]:.2f})", wait]
        )
    header = ["Beside", "New schemas a pass", "A pass in ms", "Times the pass alone", "Until ready in ms"]
    print_table("A forward pass beside new schemas: mean (p99)", header, rows)
    print("\nA request is polled after each pass, so none is seen to be ready in less than one.")


if __name__ == "__main__":
    main()
