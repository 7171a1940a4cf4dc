"""Step time and ready time, beside vLLM's manager or, without vLLM, the bare engines."""

from __future__ import annotations

import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoConfig, AutoTokenizer

from benchmarks import traffic
from benchmarks.common import freeze_heap, parser, print_table
from benchmarks.sides import HAS_VLLM, Bare, Ours, Setting, Side, Vllm, import_vllm

GPT2 = "openai-community/gpt2"
PEER = "vLLM" if HAS_VLLM else "bare"
SIDES: dict[str, Callable[[Setting], Side]] = {
    "ours": lambda setting: Ours(setting, "auto"),
    **({"ours, in vLLM": lambda setting: Vllm(setting, "auto")} if HAS_VLLM else {}),
    "ours, xgrammar": lambda setting: Ours(setting, "xgrammar"),
    f"{PEER}, guidance": lambda setting: (Vllm if HAS_VLLM else Bare)(setting, "guidance"),
    f"{PEER}, xgrammar": lambda setting: (Vllm if HAS_VLLM else Bare)(setting, "xgrammar"),
}
TURNS = 16
MAIN_RUNS = [("hot", 64, 0), ("hot", 64, 4), ("cold", 64, 0), ("cold", 64, 4)]
TOOL_RUNS = [("tools", 64, 0), ("tools", 64, 4)]
BATCH_RUNS = [("hot", 8, 0), ("hot", 8, 4), ("hot", 512, 0), ("hot", 512, 4)]


class Replayed:
    """One side's way through the steps."""

    def __init__(self, side: Side, documents: list[traffic.Document]) -> None:
        self._side, self._documents = side, documents
        self._running: set[int] = set()
        self._times: list[float] = []
        self.ready = 0.0
        # Some sides build their token tables for the first request.
        side.start(-1, traffic.Document('{"type": "null"}', []))

    def step(self, moves: list[traffic.Move]) -> None:
        present = {move.request for move in moves}
        for request in self._running - present:
            self._side.finish(request)
        began = time.perf_counter()
        for request in sorted(present - self._running):
            self._side.start(request, self._documents[request])
        self._running, between = present, time.perf_counter()
        if not self._side.step(moves):
            raise RuntimeError("a token of a valid output was refused")
        self._times.append(time.perf_counter() - between)
        self.ready += between - began

    @property
    def total(self) -> float:
        """Ready time and every step."""
        return self.ready + sum(self._times)

    @property
    def times(self) -> list[float]:
        """Of the steps in the second half of the run."""
        return self._times[len(self._times) // 2 :]


def replay(
    sides: list[Side], documents: list[traffic.Document], steps: list[list[traffic.Move]]
) -> list[Replayed]:
    """The sides take turns, so that a machine whose speed drifts treats them alike."""
    runs = [Replayed(side, documents) for side in sides]
    freeze_heap()
    size = len(steps) // TURNS + 1
    for first in range(0, len(steps), size):
        for run in runs:
            for moves in steps[first : first + size]:
                run.step(moves)
    return runs


def copy_time(rows: int, words: int) -> float:
    """The floor: copying known rows into one array."""
    table = np.zeros((200, words), dtype=np.int32)
    index, out = np.arange(rows) % len(table), np.empty((rows, words), dtype=np.int32)
    began = time.perf_counter()
    for _ in range(200):
        np.take(table, index, axis=0, out=out, mode="clip")
    return (time.perf_counter() - began) / 200


def measure(model: str, data: Path | None, run: tuple[str, int, int], names: list[str]) -> dict[str, Any]:
    kind, batch, drafts = run
    tokenizer = AutoTokenizer.from_pretrained(model, model_max_length=10**9)
    documents = traffic.load(kind, data, tokenizer)
    documents *= max(1, 4 * batch // len(documents))
    steps = traffic.schedule(documents, batch, drafts)
    result: dict[str, Any] = {"floor": copy_time(batch * (drafts + 1), (len(tokenizer) + 31) // 32)}
    sides = [SIDES[name](Setting(model, tokenizer, batch, drafts)) for name in names]
    for name, side, replayed in zip(names, sides, replay(sides, documents, steps), strict=True):
        times = replayed.times
        result[name] = statistics.mean(times), float(np.percentile(times, 99)), replayed.ready, replayed.total
        if name == "ours" and isinstance(side, Ours):
            result["asked"] = 1 - side.manager.stats().shared_mask_hit_rate
    return result


def report(
    title: str, model: str, data: Path | None, runs: list[tuple[str, int, int]], names: list[str]
) -> None:
    rows, ready = [], []
    for kind, batch, drafts in runs:
        # A new process for each run, so that nothing is warm from the one before.
        with multiprocessing.get_context("fork").Pool(1) as pool:
            result = pool.apply(measure, (model, data, (kind, batch, drafts), names))
        cells = [f"{result[name][0] * 1e3:.2f} ({result[name][1] * 1e3:.1f})" for name in names]
        rows.append([kind, batch, drafts, *cells, f"{result['floor'] * 1e3:.3f}", f"{result['asked']:.1%}"])
        if (kind, drafts) == ("cold", 0):
            ready.append(["ready", *(f"{result[name][2]:.2f}" for name in names)])
            ready.append(["ready and all steps", *(f"{result[name][3]:.2f}" for name in names)])
    header = ["Traffic", "Batch", "Drafts", *names, "copy floor", "rows from the engine"]
    print_table(f"{title}: mean (p99) step time in ms", header, rows)
    if ready:
        print_table(f"{title}: total time on cold traffic in s", ["", *names], ready)


def save_large_vocabulary(folder: str) -> None:
    """Mistral's Tekken tokenizer, as a model folder."""
    from transformers.integrations.mistral import convert_tekken_tokenizer

    tokenizer = convert_tekken_tokenizer(str(files("mistral_common") / "data" / "tekken_240911.json"))
    tokenizer.eos_token = "</s>"
    tokenizer.save_pretrained(folder)
    AutoConfig.from_pretrained(GPT2, vocab_size=len(tokenizer)).save_pretrained(folder)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--quick", action="store_true", help="only batches of 64 on gpt2's vocabulary")
    args = arguments.parse_args()
    if HAS_VLLM:
        import_vllm()
    report("gpt2", GPT2, args.data, MAIN_RUNS, list(SIDES))
    if args.quick:
        return
    default_and_peers = [name for name in SIDES if not name.startswith("ours, ")]
    if HAS_VLLM and args.data:
        report("Tool calls", GPT2, args.data, TOOL_RUNS, default_and_peers)
    report("Other batch sizes", GPT2, args.data, BATCH_RUNS, default_and_peers)
    if find_spec("mistral_common"):
        with tempfile.TemporaryDirectory() as folder:
            save_large_vocabulary(folder)
            report("131,072 tokens", folder, args.data, MAIN_RUNS, default_and_peers)


if __name__ == "__main__":
    main()
