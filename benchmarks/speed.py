"""Step time and ready time, beside vLLM's manager or, without vLLM, the bare engines."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import traffic
from benchmarks.common import parser, print_table
from benchmarks.replay import Times, replay
from benchmarks.sides import HAS_VLLM, Bare, Ours, Setting, Side, Vllm, import_vllm, preload
from benchmarks.vocabularies import model_of

GUIDANCE, XGRAMMAR = (f"{'vLLM' if HAS_VLLM else 'bare'}, {name}" for name in ("guidance", "xgrammar"))
OURS: dict[str, Callable[[Setting], Side]] = {
    "ours": partial(Ours, backend="auto"),
    **({"ours, in vLLM": partial(Vllm, backend="auto")} if HAS_VLLM else {}),
}
SIDES: dict[str, Callable[[Setting], Side]] = {
    **OURS,
    GUIDANCE: partial(Vllm if HAS_VLLM else Bare, backend="guidance"),
    XGRAMMAR: partial(Vllm if HAS_VLLM else Bare, backend="xgrammar"),
}


class Result(NamedTuple):
    run: traffic.Run
    times: dict[str, Times]
    floor: float


def copy_time(rows: int, words: int) -> float:
    """The floor: copying known rows into one array."""
    table = np.zeros((200, words), dtype=np.int32)
    index, out = np.arange(rows) % len(table), np.empty((rows, words), dtype=np.int32)
    began = time.perf_counter()
    for _ in range(200):
        np.take(table, index, axis=0, out=out, mode="clip")
    return (time.perf_counter() - began) / 200


def measure(setting: Setting, args: argparse.Namespace, run: traffic.Run) -> Result:
    sides = {name: partial(make, setting) for name, make in SIDES.items()}
    times = replay(sides, *traffic.plan(run, args, setting.tokenizer))
    return Result(run, times, copy_time(run.batch * (run.drafts + 1), (len(setting.tokenizer) + 31) // 32))


def gains(seconds: dict[str, float], peers: list[str]) -> list[str]:
    """How many times as fast as the faster of `peers` each of our sides is."""
    return [f"{min(seconds[peer] for peer in peers) / seconds[name]:.2f}×" for name in OURS]


def step_row(result: Result) -> list[object]:
    cells = [times.step_cell() for times in result.times.values()]
    means = {name: times.step for name, times in result.times.items()}
    return [*result.run, *cells, *gains(means, [GUIDANCE, XGRAMMAR]), f"{result.floor * 1e3:.3f}"]


def total_row(result: Result, figure: str, peers: list[str]) -> list[object]:
    seconds = {name: getattr(times, figure) for name, times in result.times.items()}
    return [*result.run, *(f"{each:.2f}" for each in seconds.values()), *gains(seconds, peers)]


def report(results: list[Result]) -> None:
    header = [*traffic.RUN_HEADER, *SIDES, *(f"gain of {name}" for name in OURS)]
    title = "Mean (p99) step time in ms, and the gain over the faster peer"
    print_table(title, [*header, "copy floor"], map(step_row, results))
    if cold := [result for result in results if result.run.kind == "cold"]:
        title = f"Ready time of all requests in s, and the gain over {GUIDANCE}"
        print_table(title, header, (total_row(result, "ready", [GUIDANCE]) for result in cold))
        title = "All requests from arrival to their end in s, and the gain over the faster peer"
        print_table(title, header, (total_row(result, "whole", [GUIDANCE, XGRAMMAR]) for result in cold))


def main() -> None:
    arguments = parser(__doc__)
    traffic.add_run_options(arguments, ["hot", "cold", "tools"])
    args = arguments.parse_args()
    if "tools" in args.traffic and not (HAS_VLLM and args.data):
        arguments.error("--traffic tools needs vLLM and --data")
    if HAS_VLLM:
        import_vllm()
    results = []
    for vocabulary in args.vocabulary:
        with model_of(vocabulary) as (model, tokenizer):
            preload(Setting(model, tokenizer, max(args.batch), max(args.drafts)))
            for run in traffic.runs_of(args, vocabulary):
                results.append(measure(Setting(model, tokenizer, run.batch, run.drafts), args, run))
    report(results)


if __name__ == "__main__":
    main()
