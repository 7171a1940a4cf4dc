"""What reasoning and a token budget add to a step, and what one request at a time costs beside xgrammar."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

import reasoners
from benchmarks import traffic
from benchmarks.common import GPT2, gpt2, parser, print_table
from benchmarks.replay import replay
from benchmarks.sides import Bare, Ours, Setting, Side
from benchmarks.traffic import Move

BATCH = 64


class Reasoning(Ours):
    """Each request is still thinking, and its output is its thought."""

    def __init__(self, setting: Setting, family: str) -> None:
        super().__init__(setting, "auto")
        self.manager.reasoner_cls = reasoners.get(family)

    def start(self, request: int, document: traffic.Document) -> None:
        super().start(request, document)
        self._requests[request].structured_output_request.reasoning_ended = False


class OneAtATime(Ours):
    """As an engine that writes each request's row at a fixed place in its own buffer."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting, "auto")
        self.bitmask = np.empty((setting.batch, (len(setting.tokenizer) + 31) // 32), dtype=np.int32)

    def step(self, moves: list[Move]) -> bool:
        accepted = True
        for row, move in enumerate(moves):
            request = self._requests[move.request]
            self.manager.fill(request, self.bitmask, row)
            request.append_output_token_ids(move.sampled)
            accepted &= self.manager.advance(request)
        return accepted


def main() -> None:
    data, tokenizer = parser(__doc__).parse_args().data, gpt2()
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>"])
    # A stop token would end a request that is still thinking, so no side gets one.
    documents = [each._replace(tokens=each.tokens[:-1]) for each in traffic.load("hot", data, tokenizer)]
    rows = []
    for drafts in (0, 4):
        setting = Setting(GPT2, tokenizer, BATCH, drafts)
        sides: dict[str, Callable[[], Side]] = {
            "Plain": partial(Ours, setting, "auto"),
            "A budget of 4,096": partial(Ours, setting, "auto", max_tokens=4096, finish_within_budget=True),
            "Reasoning, `qwen3`": partial(Reasoning, setting, "qwen3"),
            "Reasoning, `granite`": partial(Reasoning, setting, "granite"),
        }
        times = replay(sides, documents, traffic.schedule(documents, BATCH, drafts))
        rows.append(
            [
                drafts,
                *(
                    f"{each.step * 1e3:.3f} ({each.step / times['Plain'].step:.2f}×)"
                    for each in times.values()
                ),
            ]
        )
    print_table("Mean step in ms, and its ratio to the plain one", ["Drafts", *sides], rows)

    setting = Setting(GPT2, tokenizer, BATCH, 0)
    sides = {
        "`fill` and `advance`": partial(OneAtATime, setting),
        "xgrammar's matcher": partial(Bare, setting, "xgrammar"),
    }
    times = replay(sides, documents, traffic.schedule(documents, BATCH, 0))
    print_table(
        "µs a token, one request at a time",
        list(sides),
        [[f"{each.step * 1e6 / BATCH:.2f}" for each in times.values()]],
    )


if __name__ == "__main__":
    main()
