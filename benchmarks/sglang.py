"""Step time and ready time in SGLang's own grammar code, beside its two backends."""

from __future__ import annotations

import multiprocessing
import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoTokenizer

from benchmarks import traffic
from benchmarks.common import parser, print_table
from benchmarks.speed import GPT2, MAIN_RUNS, replay, save_large_vocabulary
from tests.integrations.sglang.scheduler import OURS, Scheduler, load_sglang

BACKENDS = [OURS, "xgrammar", "llguidance"]


class Sglang:
    """A step builds the dense mask and accepts the sampled tokens. A GPU would apply the mask."""

    def __init__(self, tokenizer: Any, backend: str) -> None:
        self._scheduler = Scheduler(tokenizer, backend)
        self._requests: dict[int, Any] = {}

    def start(self, request: int, document: traffic.Document) -> None:
        self._requests[request] = self._scheduler.admit(json_schema=document.source)

    def step(self, moves: list[traffic.Move]) -> bool:
        from sglang.srt.sampling.host_verify_tree import HostVerifyTree

        requests = [self._requests[move.request] for move in moves]
        if moves[0].draft:
            chains = torch.tensor([[0, *move.draft] for move in moves])
            self._scheduler.tree_mask(requests, HostVerifyTree.from_block(chains))
        else:
            self._scheduler.step_mask(requests)
        for request, move in zip(requests, moves, strict=True):
            for token in move.sampled:
                request.grammar.accept_token(token)  # Raises if it is refused.
        return True

    def finish(self, request: int) -> None:
        del self._requests[request]


def measure(model: str, data: Path | None, kind: str, batch: int, drafts: int) -> list[str]:
    tokenizer = AutoTokenizer.from_pretrained(model, model_max_length=10**9)
    documents = traffic.load(kind, data, tokenizer)
    sides: list[Any] = [Sglang(tokenizer, backend) for backend in BACKENDS]
    runs = replay(sides, documents, traffic.schedule(documents, batch, drafts))
    means = [statistics.mean(run.times) for run in runs]
    steps = [
        f"{mean * 1e3:.2f} ({np.percentile(run.times, 99) * 1e3:.1f})"
        for mean, run in zip(means, runs, strict=True)
    ]
    return [*steps, f"{min(means[1:]) / means[0]:.1f}×", " / ".join(f"{run.ready:.1f}" for run in runs)]


def report(title: str, model: str, data: Path | None, runs: list[tuple[str, int, int]]) -> None:
    rows = []
    for run in runs:
        # A new process for each run, so that nothing is warm from the one before.
        with multiprocessing.get_context("fork").Pool(1) as pool:
            rows.append([*run, *pool.apply(measure, (model, data, *run))])
    header = ["Traffic", "Batch", "Drafts", *BACKENDS, "gain over the faster", "total ready time in s"]
    print_table(f"{title}: mean (p99) step time in ms", header, rows)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--cold", action="store_true", help="replay cold traffic, not hot")
    arguments.add_argument("--large", action="store_true", help="use 131,072 tokens, not gpt2's 50,257")
    args = arguments.parse_args()
    runs = [run for run in MAIN_RUNS if run[0] == ("cold" if args.cold else "hot")]
    load_sglang()
    torch.set_num_threads(1)  # As SGLang's model runner does.
    if args.large:
        with tempfile.TemporaryDirectory() as folder:
            save_large_vocabulary(folder)
            report("131,072 tokens", folder, args.data, runs)
    else:
        report("gpt2", GPT2, args.data, runs)


if __name__ == "__main__":
    main()
