"""Step time and ready time in SGLang's own grammar code, beside its two backends."""

from __future__ import annotations

import argparse
from functools import partial
from typing import Any

import torch

from benchmarks import traffic
from benchmarks.common import parser, print_table
from benchmarks.replay import replay
from benchmarks.vocabularies import model_of
from structured_output import StructuredOutputManager
from tests.integrations.sglang.on_a_cpu import load_sglang
from tests.integrations.sglang.scheduler import OURS, Scheduler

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


def measure(tokenizer: Any, args: argparse.Namespace, run: traffic.Run) -> list[object]:
    sides = {backend: partial(Sglang, tokenizer, backend) for backend in BACKENDS}
    ours, *peers = times = replay(sides, *traffic.plan(run, args, tokenizer)).values()
    gain = f"{min(peer.step for peer in peers) / ours.step:.2f}×"
    return [
        *run,
        *(each.step_cell() for each in times),
        gain,
        " / ".join(f"{each.ready:.1f}" for each in times),
    ]


def main() -> None:
    arguments = parser(__doc__)
    traffic.add_run_options(arguments, ["hot", "cold"])
    args = arguments.parse_args()
    load_sglang()
    torch.set_num_threads(1)  # As SGLang's model runner does.
    rows = []
    for vocabulary in args.vocabulary:
        with model_of(vocabulary) as (_, tokenizer):
            StructuredOutputManager(tokenizer).close()  # Loads what each run's process would load again.
            rows += [measure(tokenizer, args, run) for run in traffic.runs_of(args, vocabulary)]
    header = [*traffic.RUN_HEADER, *BACKENDS, "gain over the faster", "total ready time in s"]
    print_table("Mean (p99) step time in ms", header, rows)


if __name__ == "__main__":
    main()
