"""Forward passes and wall time that forced tokens save, on compact JSON extraction."""

from __future__ import annotations

import time
from typing import Any

from benchmarks.common import print_table
from structured_output import Constraint, Request, StructuredOutputManager
from structured_output.decoding import DecodeLoop, load_model

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FIELDS = {
    "first_name": {"type": "string", "maxLength": 20},
    "last_name": {"type": "string", "maxLength": 20},
    "age": {"type": "integer", "minimum": 0, "maximum": 120},
    "city": {"type": "string", "maxLength": 30},
    "occupation": {"type": "string", "maxLength": 30},
}
SCHEMA = {"type": "object", "properties": FIELDS, "required": list(FIELDS), "additionalProperties": False}
TEXTS = [
    "At 36, Ada Lovelace was a mathematician living in London.",
    "Marie Curie, 44, worked as a physicist in Paris.",
    "The painter Frida Kahlo was 30 and lived in Mexico City.",
    "Nikola Tesla, an engineer of 40, had settled in New York.",
    "Aged 35, Jane Austen was a novelist in Chawton.",
    "In Vienna, the composer Franz Schubert had turned 25.",
]


def run(model: Any, manager: StructuredOutputManager, requests: list[Request], forced: Any) -> list[Any]:
    """One request at a time, so that each saved token is a saved pass."""
    loop = DecodeLoop(model, manager, max_batch=1, forced_tokens=forced)
    began = time.perf_counter()
    for request in requests:
        loop.add(request)
    while loop.busy:
        loop.step()
    tokens = sum(len(request.output_token_ids) for request in requests)
    return [tokens, loop.statistics.forward_passes, time.perf_counter() - began]


def main() -> None:
    loaded = load_model(MODEL)
    prompts = [loaded.chat_prompt(f"Extract the person as JSON. {text}") for text in TEXTS]
    constraint, rows = Constraint(json=SCHEMA, max_whitespace=0), []
    with StructuredOutputManager(loaded.tokenizer, loaded.vocab_size) as manager:
        run(loaded.model, manager, [Request("warm-up", prompts[0], max_tokens=4)], "off")
        for forced in ("append", "draft", "off"):
            requests = [
                Request(str(i), prompt, constraint, max_tokens=200) for i, prompt in enumerate(prompts)
            ]
            rows.append([f'forced_tokens="{forced}"', *run(loaded.model, manager, requests, forced)])
        # A free request that stops early is made up for by another, until the tokens are as many.
        left, totals = rows[-1][1], [0, 0, 0.0]
        while left:
            free = Request(
                "free", prompts[left % len(prompts)], max_tokens=min(left, rows[-1][1] // len(prompts) + 1)
            )
            tokens, passes, seconds = run(loaded.model, manager, [free], "off")
            left, totals = left - tokens, [totals[0] + tokens, totals[1] + passes, totals[2] + seconds]
        rows.append(["unconstrained", *totals])
    print_table(
        "Forced tokens",
        ["Decoding", "Tokens", "Forward passes", "Seconds"],
        ([*row[:3], f"{row[3]:.1f}"] for row in rows),
    )


if __name__ == "__main__":
    main()
