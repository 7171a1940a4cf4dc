"""How often `finish_within_budget` rescues an output, and what it costs when the budget is far away."""

from __future__ import annotations

import json
import random
import statistics
from collections import Counter
from functools import partial
from typing import Any

from benchmarks import traffic
from benchmarks.common import GPT2, gpt2, parser, print_table, started
from benchmarks.coverage import is_valid, share
from benchmarks.replay import replay
from benchmarks.sides import Ours, Setting
from structured_output import Constraint, Request, Status, StructuredOutputManager
from structured_output.tokens.vocabulary import allows, tokens_of

FAR = (4_096, 100_000)


def follow(
    manager: StructuredOutputManager, document: traffic.Document, budget: int, rng: random.Random
) -> Request:
    """A model that follows the document while it may, and then picks at random."""
    request = started(manager, Constraint(json=document.source), max_tokens=budget, finish_within_budget=True)
    wanted = document.tokens[::-1]
    while manager.status(request) is Status.READY:
        row = manager.masks([request]).bitmask[0].tobytes()
        if not wanted or not allows(row, token := wanted.pop()):
            wanted, token = [], int(rng.choice(tokens_of(row)))
        request.append_output_token_ids([token])
        manager.advance(request)
    return request


def outcomes(tokenizer: Any, documents: list[traffic.Document]) -> list[tuple[str, str]]:
    rng = random.Random(0)
    tally: Counter[str] = Counter()
    with StructuredOutputManager(tokenizer) as manager:
        for document in documents:
            request = follow(manager, document, int(0.9 * len(document.tokens)), rng)
            finished = manager.status(request) is Status.FINISHED
            valid = finished and is_valid(json.loads(document.source), manager.text(request).answer)
            tally["90% of the length: finish valid"] += valid
            tally["90% of the length: finish invalid"] += finished and not valid
            tally["90% of the length: fail before the first token"] += not request.output_token_ids
            request = follow(manager, document, 2 * len(document.tokens), rng)
            tally["Twice the length: output unchanged"] += request.output_token_ids == document.tokens
            tally["Twice the length: not reported as steered"] += not request.steered
    return [(name, share(count, len(documents))) for name, count in tally.items()]


def step_ratio(tokenizer: Any, documents: list[traffic.Document], budget: int) -> str:
    steps, setting = traffic.schedule(documents, 64, 0), Setting(GPT2, tokenizer, 64, 0)
    off = partial(Ours, setting, "auto")
    sides = {"on": partial(off, max_tokens=budget, finish_within_budget=True), "off": off}
    runs = [replay(sides, documents, steps) for _ in range(3)]
    ratios = [times["on"].step / times["off"].step for times in runs]
    return f"{statistics.median(ratios):.2f}×"


def main() -> None:
    data, tokenizer = parser(__doc__).parse_args().data, gpt2()
    loaded = {kind: traffic.load(kind, data, tokenizer) for kind in ("hot", "cold")}
    rows = outcomes(tokenizer, loaded["cold"])
    rows += [
        (f"Step cost with a budget of {budget:,}, {kind}", step_ratio(tokenizer, each, budget))
        for kind, each in loaded.items()
        for budget in FAR
    ]
    print_table("Finishing within a budget", ["Measure", "Result"], rows)


if __name__ == "__main__":
    main()
