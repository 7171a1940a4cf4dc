"""How long ordinary requests wait to be ready while slow grammars compile."""

from __future__ import annotations

import argparse
import gc
import time
from collections.abc import Callable
from itertools import count, product
from typing import Any

import numpy as np

from benchmarks.common import gpt2, in_new_process, print_table, started
from structured_output import Constraint, Request, Status, StructuredOutputManager

_serials = count()


def ordinary(serial: int) -> Constraint:
    properties = {
        f"name{serial}": {"type": "string"},
        "age": {"type": "integer", "minimum": 0},
        "tags": {"type": "array", "items": {"enum": ["red", "green", "blue"]}},
    }
    return Constraint(json={"type": "object", "properties": properties, "required": list(properties)})


def slow_in_python(serial: int) -> Constraint:
    names: dict[str, object] = {f"key {serial} {i}": {} for i in range(1900)}
    return Constraint(json={"properties": names, "patternProperties": {f"x{i}": {} for i in range(2000)}})


def slow_in_engine(serial: int) -> Constraint:
    rules = [f'r{i}: "a{serial}" r{i + 1}' for i in range(20_000)]
    start = "start: " + "|".join(f"r{i}" for i in range(20_000))
    return Constraint(grammar="\n".join([start, *rules, 'r20000: "b"']))


LOADS: dict[str, list[Callable[[int], Constraint]]] = {
    "none": [],
    "4 in Python": [slow_in_python] * 4,
    "24 in Python": [slow_in_python] * 24,
    "4 in the engine": [slow_in_engine] * 4,
}


def measure(manager: StructuredOutputManager, load: str, samples: int) -> list[str]:
    """Keeps the load up: a slow grammar that is done is replaced by a new one."""
    makers = LOADS[load]
    slow: dict[int, Request] = {}
    cached = ordinary(-1)
    started(manager, cached)
    gc.collect()  # The garbage of start-up is not the load's.
    times: dict[str, list[float]] = {"new": [], "cached": []}
    for _ in range(samples):
        for index, make in enumerate(makers):
            if index not in slow or manager.status(slow[index]) is not Status.COMPILING:
                slow[index] = Request("slow", [0], make(next(_serials)))
                manager.grammar_init(slow[index])
        for name, constraint in (("new", ordinary(next(_serials))), ("cached", cached)):
            begin = time.perf_counter()
            request = started(manager, constraint)
            times[name].append(1000 * (time.perf_counter() - begin))
            if request.error:
                raise request.error
        time.sleep(0.02)
    return [f"{figure:.1f}" for each in times.values() for figure in np.percentile(each, [50, 95, 100])]


def row(tokenizer: Any, load: str, backend: str, samples: int) -> list[str]:
    with StructuredOutputManager(tokenizer, backend=backend) as manager:
        return [load, backend, *measure(manager, load, samples)]


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--samples", type=int, default=100, help="ordinary requests beside slow compiles")
    arguments.add_argument("--backends", nargs="+", default=["auto", "xgrammar"])
    options, tokenizer = arguments.parse_args(), gpt2()
    rows = [
        in_new_process(row, tokenizer, *each, options.samples) for each in product(LOADS, options.backends)
    ]
    figures = [f"{name}, {figure}" for name in ("new", "cached") for figure in ("median", "p95", "worst")]
    print_table("Milliseconds from grammar_init to ready", ["slow compiles", "backend", *figures], rows)


if __name__ == "__main__":
    main()
