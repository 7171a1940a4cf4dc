"""Forward passes for each token under our drafts and under prompt lookup, and what proposing costs."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from functools import partial
from os.path import commonprefix
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

from benchmarks import draft_cases, traffic
from benchmarks.common import parser, print_table
from benchmarks.replay import replay
from benchmarks.sides import HAS_VLLM, Bare, Ours, Setting, Vllm, import_vllm
from benchmarks.vocabularies import model_of, tekken
from structured_output import Request, StructuredOutputManager

COUNTS = (4, 8)
BATCH = 64
_LONGEST_MATCH = 4

Drafter = Callable[[StructuredOutputManager, Request, int], list[int]]


class Script(NamedTuple):
    start: Request
    output: list[int]


def ours(manager: StructuredOutputManager, request: Request, count: int) -> list[int]:
    return manager.propose([request], count)[request.request_id]


def prompt_lookup(manager: StructuredOutputManager, request: Request, count: int) -> list[int]:
    """What followed the latest occurrence of the longest ending, cut by the masks."""
    tokens = request.all_token_ids
    text = "".join(map(chr, tokens))
    for size in range(_LONGEST_MATCH, 0, -1):
        if (found := text.rfind(text[-size:], 0, -1)) >= 0:
            return manager.validate_tokens(request, tokens[found + size :][:count])
    return []


def scripts_of(manager: StructuredOutputManager, cases: Iterable[draft_cases.Case]) -> list[Script]:
    """Only the outputs that the masks allow."""
    encode, scripts = partial(manager.tokenizer.encode, add_special_tokens=False), []
    for case in cases:
        start = Request("start", encode(case.prompt), case.constraint)
        output = [*encode(case.output), manager.tokenizer.eos_token_id]
        manager.grammar_init(start)
        if manager.validate_tokens(start, output) == output:
            scripts.append(Script(start, output))
    return scripts


def count_passes(
    manager: StructuredOutputManager, scripts: list[Script], drafter: Drafter, count: int
) -> str:
    """A pass gives the drafts that are right and one more token. The prefill has no drafts."""
    passes = drafted = 0
    for start, output in scripts:
        request, written = manager.fork(start, "request"), 0
        while written < len(output):
            draft = drafter(manager, request, count) if written else []
            right = len(commonprefix([draft, output[written:-1]]))  # noqa: RUF071  These are not paths.
            request.append_output_token_ids(output[written : written + right + 1])
            manager.advance(request)
            written += right + 1
            drafted += len(draft)
            passes += 1
    tokens = sum(len(script.output) for script in scripts)
    return f"{passes / tokens:.3f} ({(tokens - passes) / drafted:.0%})"


def print_passes(data: Path) -> None:
    workloads = {
        "JSON, MaskBench's first 200": draft_cases.instances(data, 0, 200),
        "The same, indented": draft_cases.instances(data, 0, 200, indent=2),
        "JSON, its last 200": draft_cases.instances(data, 2800, 3000),
        "Tool calls in `qwen_3`": draft_cases.json_calls(data),
        "The same, only those not used in fitting": list(draft_cases.json_calls(data))[::2],
        "Tool calls in `qwen_3_coder` (XML)": draft_cases.xml_calls(data),
        "Python calls under a GBNF grammar": draft_cases.grammar_calls(data),
    }
    rows = []
    with StructuredOutputManager(tekken(), synchronous=True) as manager:
        for name, cases in workloads.items():
            scripts = scripts_of(manager, cases)
            ways = [(drafter, count) for drafter in (prompt_lookup, ours) for count in COUNTS]
            rows.append([name, len(scripts), *(count_passes(manager, scripts, *way) for way in ways)])
    header = [f"{name}, {count}" for name in ("Prompt lookup", "`propose`") for count in COUNTS]
    print_table("Passes for each token (drafts accepted)", ["Outputs", "Count", *header], rows)


class Proposing(Ours):
    """It advances its requests too, and times the proposals alone."""

    def step(self, moves: list[traffic.Move]) -> bool:
        requests = [self._requests[move.request] for move in moves]
        for request, move in zip(requests, moves, strict=True):
            request.append_output_token_ids(move.sampled)
        self.manager.advance_all(requests)
        began = time.perf_counter()
        self.manager.propose(requests, max(COUNTS))
        self.timed = time.perf_counter() - began
        return all(request.error is None for request in requests)


def print_cost(data: Path | None) -> None:
    """Our side takes several tokens a step, as it would with drafts. xgrammar's takes one."""
    rows = []
    for vocabulary in ("gpt2", "tekken"):
        with model_of(vocabulary) as (model, tokenizer):
            documents = traffic.load("hot", data, tokenizer)
            setting = Setting(model, tokenizer, BATCH, 0)
            runs: list[tuple[Any, int]] = [
                (partial(Proposing, setting, "auto"), max(COUNTS)),
                (partial(Vllm if HAS_VLLM else Bare, setting, "xgrammar"), 0),
            ]
            rounds = [
                [
                    replay({"": side}, documents, traffic.schedule(documents, BATCH, drafts))[""].step
                    for side, drafts in runs
                ]
                for _ in range(2)
            ]
            rows.append([vocabulary, *(f"{mean(times) * 1e3:.2f}" for times in zip(*rounds, strict=True))])
    peer = f"A step of {'vLLM with' if HAS_VLLM else 'bare'} xgrammar, no drafts"
    print_table(f"Mean ms for {BATCH} busy requests", ["Vocabulary", f"`propose`, {max(COUNTS)}", peer], rows)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", choices=["passes", "cost"])
    args = arguments.parse_args()
    if HAS_VLLM:
        import_vllm()
    if args.only != "passes":
        print_cost(args.data)
    if args.only != "cost" and args.data:
        print_passes(args.data)


if __name__ == "__main__":
    main()
