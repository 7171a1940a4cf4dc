"""How many facts a real model gets right under each grammar, when the prompt's order of keys varies."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import llguidance.hf
import llguidance.torch
import torch
import xgrammar

from benchmarks.common import print_table, started
from benchmarks.orders import FACTS, ORDERS, Order
from structured_output import Constraint, StructuredOutputManager
from structured_output.decoding import load_model

MAX_TOKENS = 125
PROMPTS = {
    "Schema's order": "customer (with name, city, email), product, quantity, color, priority, coupon",
    "Another order": "customer (with name, email, city), product, quantity, coupon, priority, color",
    "Required keys last": "coupon, priority, color, quantity, product, customer (with email, city, name)",
    "No keys": None,
}

Picker = Callable[[torch.Tensor], int]
"""Masks one row of logits, and takes and consumes the best token."""


def ours(manager: StructuredOutputManager, **options: Any) -> Picker:
    request = started(manager, Constraint(json=Order, **options))

    def pick(logits: torch.Tensor) -> int:
        manager.masks([request]).apply(logits, {request.request_id: 0})
        request.append_output_token_ids(token := int(logits.argmax()))
        manager.advance(request)
        return token

    return pick


def bare_xgrammar(compiled: Any) -> Picker:
    matcher = xgrammar.GrammarMatcher(compiled)
    bitmask = xgrammar.allocate_token_bitmask(1, compiled.tokenizer_info.vocab_size)

    def pick(logits: torch.Tensor) -> int:
        matcher.fill_next_token_bitmask(bitmask)
        xgrammar.apply_token_bitmask_inplace(logits, bitmask)
        matcher.accept_token(token := int(logits.argmax()))
        return token

    return pick


def bare_llguidance(table: Any) -> Picker:
    grammar = llguidance.LLMatcher.grammar_from_json_schema(Order.model_json_schema())
    matcher = llguidance.LLMatcher(table, grammar)
    bitmask = llguidance.torch.allocate_token_bitmask(1, table.vocab_size)

    def pick(logits: torch.Tensor) -> int:
        llguidance.torch.fill_next_token_bitmask(matcher, bitmask)
        xgrammar.apply_token_bitmask_inplace(logits, bitmask)  # Its own kernel needs a C++ compiler.
        matcher.consume_token(token := int(logits.argmax()))
        return token

    return pick


@torch.inference_mode()
def generate(loaded: Any, prompts: list[list[int]], pickers: list[tuple[int, Picker]]) -> list[list[int]]:
    """Greedy output for each (prompt's index, picker). Outputs that agree so far share a row of the batch."""
    width = max(map(len, prompts))
    inputs = torch.tensor([[0] * (width - len(prompt)) + prompt for prompt in prompts])
    visible = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts])
    outputs: list[list[int]] = [[] for _ in pickers]
    row_of, cache = {at: prompt for at, (prompt, _) in enumerate(pickers)}, None
    for _ in range(MAX_TOKENS):
        positions = (visible.cumsum(1) - 1).clamp(min=0)[:, -inputs.shape[1] :]
        result = loaded.model(inputs, visible, positions, cache=cache, logits_to_keep=1)
        next_rows: dict[tuple[int, int], int] = {}
        for at, row in list(row_of.items()):
            outputs[at].append(token := pickers[at][1](result.logits[row].clone()))
            if token in loaded.eos_token_ids:
                del row_of[at]
            else:
                row_of[at] = next_rows.setdefault((row, token), len(next_rows))
        if not next_rows:
            break
        parents, tokens = torch.tensor(list(next_rows)).T
        cache = result.cache
        cache.batch_select_indices(parents)
        inputs, visible = tokens[:, None], torch.nn.functional.pad(visible[parents], (0, 1), value=1)
    return outputs


def facts_right(text: str, facts: tuple[Any, ...]) -> int:
    """A fact is right if its own key has its value, whatever the case or number, even if cut off."""
    right = 0
    for key, wanted in zip(FACTS, facts, strict=True):
        found = re.search(rf'"{key}"\s*:\s*', text)
        if found and wanted is not None:
            with suppress(ValueError):
                value = json.JSONDecoder().raw_decode(text, found.end())[0]
                right += str(value).lower().removesuffix("s") == str(wanted).lower().removesuffix("s")
    return right


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    arguments.add_argument("--verbose", action="store_true", help="print each output")
    args = arguments.parse_args()
    loaded = load_model(args.model)
    tokenizer, size = loaded.tokenizer, loaded.vocab_size
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=size))
    with StructuredOutputManager(tokenizer, size) as manager:
        grammars: dict[str, Callable[[], Picker]] = {
            "Our default": partial(ours, manager),
            '`key_order="any"`': partial(ours, manager, key_order="any"),
            "`require_all=True`": partial(ours, manager, require_all=True),
            "Bare xgrammar": partial(bare_xgrammar, compiler.compile_json_schema(Order)),
            "Bare llguidance": partial(bare_llguidance, llguidance.hf.from_tokenizer(tokenizer, size)),
            "No constraint": lambda: lambda logits: int(logits.argmax()),
        }
        cells: dict[str, list[str]] = {name: [] for name in grammars}
        for keys in PROMPTS.values():
            task = "Extract the order as JSON" + (f" with the keys {keys}" if keys else "")
            prompts = [loaded.chat_prompt(f"{text}\n\n{task}.") for text, _ in ORDERS]
            pickers = [(at, make()) for make in grammars.values() for at in range(len(ORDERS))]
            outputs = iter(generate(loaded, prompts, pickers))
            for name in grammars:
                right = ended = 0
                for (_, facts), tokens in zip(ORDERS, outputs, strict=False):
                    right += facts_right(text := tokenizer.decode(tokens), facts)
                    ended += tokens[-1] in loaded.eos_token_ids
                    if args.verbose:
                        print(name, repr(text), flush=True)
                cells[name].append(f"{right} ({ended})")
    total = sum(fact is not None for _, facts in ORDERS for fact in facts)
    print_table(
        f"Facts right of {total} (outputs of {len(ORDERS)} that end in {MAX_TOKENS} tokens)",
        ["Grammar", *PROMPTS],
        ([name, *row] for name, row in cells.items()),
    )


if __name__ == "__main__":
    main()
