"""Time a step after 100 and after 100,000 reasoning tokens: python -m benchmarks.reasoning

A step is `masks` with three drafts, then `advance` by one token, for one request on gpt2's vocabulary.
The two lengths take turns, so that a change in the machine's load falls on both.
"""

import random
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

from transformers import AutoTokenizer

import reasoners
from structured_output import Constraint, Request, StructuredOutputManager

LENGTHS = (100, 100_000)
ROUNDS, STEPS, DRAFTS = 40, 25, 3
THOUGHT = "First, the order has 3 items; 3 < 5, so it ships today. Here is my check of the total.\n"


class TwoMethods:
    def __init__(self, tokenizer: Any) -> None:
        self.end = tokenizer.convert_tokens_to_ids("</think>")

    def is_reasoning_end(self, input_ids: Sequence[int]) -> bool:
        return self.end in input_ids

    def is_reasoning_end_streaming(self, input_ids: Sequence[int], delta_ids: Sequence[int]) -> bool:
        return self.end in delta_ids


CASES: dict[str, tuple[Callable[..., Any], str, int | None]] = {
    "One-token marker (deepseek_r1)": (reasoners.get("deepseek_r1"), "<think>", None),
    "With a ban and a budget (qwen3)": (reasoners.get("qwen3"), "<think>", 200_000),
    "Text markers (granite)": (reasoners.get("granite"), "Here is my thought process:", None),
    "Two-method object": (TwoMethods, "<think>", None),
}


def time_steps(manager: StructuredOutputManager, thinker: Request, tokens: list[int]) -> list[float]:
    """Microseconds for each of `STEPS` steps. They run on a fork, so `thinker` keeps its length."""
    request, times = manager.fork(thinker, "timed"), []
    for at in range(STEPS):
        draft = tokens[at : at + DRAFTS]
        started = time.perf_counter()
        manager.masks([request], {"timed": draft})
        request.append_output_token_ids(draft[:1])
        manager.advance(request)
        times.append(1e6 * (time.perf_counter() - started))
    if request.error or request.structured_output_request.reasoning_ended:
        raise RuntimeError(f"the timed request is no longer reasoning: {request.error}")
    return times


def measure(manager: StructuredOutputManager, opener: str, budget: int | None) -> list[float]:
    """The median step at each of `LENGTHS`."""
    rng, words = random.Random(0), manager.tokenizer.encode(THOUGHT)
    prompt, times = manager.tokenizer.encode(f"When does it ship?\n{opener}"), {}
    for length in LENGTHS:
        request = Request(str(length), prompt, Constraint(json_object=True), thinking_budget=budget)
        manager.grammar_init(request)
        request.append_output_token_ids(rng.choices(words, k=length))
        manager.advance(request)
        times[request] = []
    for _ in range(ROUNDS):
        tokens = rng.choices(words, k=STEPS + DRAFTS)
        for request, samples in times.items():
            samples += time_steps(manager, request, tokens)
    return [statistics.median(samples) for samples in times.values()]


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>"])
    print(f"| Reasoner | µs at {LENGTHS[0]:,} tokens | µs at {LENGTHS[1]:,} tokens | Ratio |")
    print("|---|--:|--:|--:|")
    with StructuredOutputManager(tokenizer, synchronous=True) as manager:
        for name, (reasoner_cls, opener, budget) in CASES.items():
            manager.reasoner_cls = reasoner_cls
            short, long = measure(manager, opener, budget)
            print(f"| {name} | {short:.1f} | {long:.1f} | {long / short:.2f} |")


if __name__ == "__main__":
    main()
