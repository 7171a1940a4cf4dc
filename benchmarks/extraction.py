"""What a real model gets right under each grammar and through `Model`, and whether a note tells of a loss."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import llguidance.hf
import llguidance.torch
import torch
import xgrammar

from benchmarks import bookings, orders
from benchmarks.asking import QUESTIONS, print_answers, print_choices
from benchmarks.common import print_table
from benchmarks.facts import Outcome, judged
from structured_output import Constraint, Request, StructuredOutputManager
from structured_output.decoding import Model, load_model
from structured_output.overruling import Ban, Note, bans_in, notes_on

MAX_TOKENS = 125
FREE = "No constraint"
OURS: dict[str, dict[str, Any]] = {
    "Our default": {},
    '`key_order="declared"`': {"key_order": "declared"},
    '`key_order="any"`': {"key_order": "any"},
    "`require_all=True`": {"require_all": True},
}


class Sample(NamedTuple):
    noun: str
    schema: Any
    facts: tuple[str, ...]
    texts: list[tuple[str, tuple[Any, ...]]]
    keys: tuple[str, str, str]
    """As the first three kinds of prompt list them."""


PROMPTS = ("Schema's order", "Another order", "Required keys last", "No keys")
SAMPLES = {
    "orders": Sample(
        "order",
        orders.Order,
        orders.FACTS,
        orders.ORDERS,
        (
            "customer (with name, city, email), product, quantity, color, priority, coupon",
            "customer (with name, email, city), product, quantity, coupon, priority, color",
            "coupon, priority, color, quantity, product, customer (with email, city, name)",
        ),
    ),
    "bookings": Sample(
        "booking",
        bookings.Booking,
        bookings.FACTS,
        bookings.BOOKINGS,
        (
            "guest, hotel, nights, price, room, breakfast",
            "guest, hotel, nights, price, breakfast, room",
            "breakfast, room, price, nights, hotel, guest",
        ),
    ),
}

Picker = Callable[[torch.Tensor], int]
"""Masks one row of logits, and takes and consumes the best token."""


class Ours:
    """A picker that keeps its bans, as the decode loop does."""

    def __init__(self, manager: StructuredOutputManager, constraint: Constraint, prompt: list[int]) -> None:
        self._manager, self._request = manager, Request("r", prompt, constraint)
        manager.grammar_init(self._request)
        manager.wait(self._request)
        self._bans: dict[int, Ban] = {}

    def __call__(self, logits: torch.Tensor) -> int:
        request, unmasked = self._request, logits.clone()
        self._manager.masks([request]).apply(logits, {request.request_id: 0})
        if ban := bans_in(unmasked, logits)[0]:
            self._bans[len(request.output_token_ids)] = ban
        request.append_output_token_ids(token := int(logits.argmax()))
        self._manager.advance(request)
        return token

    def notes(self) -> list[Note]:
        return notes_on(self._manager, self._request, self._bans)


def bare_xgrammar(compiled: Any) -> Picker:
    matcher = xgrammar.GrammarMatcher(compiled)
    bitmask = xgrammar.allocate_token_bitmask(1, compiled.tokenizer_info.vocab_size)

    def pick(logits: torch.Tensor) -> int:
        matcher.fill_next_token_bitmask(bitmask)
        xgrammar.apply_token_bitmask_inplace(logits, bitmask)
        matcher.accept_token(token := int(logits.argmax()))
        return token

    return pick


def bare_llguidance(table: Any, schema: Any) -> Picker:
    grammar = llguidance.LLMatcher.grammar_from_json_schema(schema.model_json_schema())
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
        if parents.tolist() != list(range(len(visible))):
            cache.batch_select_indices(parents)
        inputs, visible = tokens[:, None], torch.nn.functional.pad(visible[parents], (0, 1), value=1)
    return outputs


def extract(loaded: Any, sample: Sample, *, verbose: bool) -> dict[str, list[list[Outcome]]]:
    """For each grammar, prompt and text."""
    tokenizer, size = loaded.tokenizer, loaded.vocab_size
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=size))
    table = llguidance.hf.from_tokenizer(tokenizer, size)
    with StructuredOutputManager(tokenizer, size) as manager:
        grammars: dict[str, Callable[[list[int]], Picker]] = {
            **{
                name: partial(Ours, manager, Constraint(json=sample.schema, **options))
                for name, options in OURS.items()
            },
            "Bare xgrammar": lambda _: bare_xgrammar(compiler.compile_json_schema(sample.schema)),
            "Bare llguidance": lambda _: bare_llguidance(table, sample.schema),
            FREE: lambda _: lambda logits: int(logits.argmax()),
        }
        outcomes: dict[str, list[list[Outcome]]] = {name: [] for name in grammars}
        for keys in (*sample.keys, None):
            task = f"Extract the {sample.noun} as JSON" + (f" with the keys {keys}" if keys else "")
            prompts = [loaded.chat_prompt(f"{text}\n\n{task}.") for text, _ in sample.texts]
            pickers = [(at, make(prompt)) for make in grammars.values() for at, prompt in enumerate(prompts)]
            outputs = zip(pickers, generate(loaded, prompts, pickers), strict=True)
            for name in grammars:
                outcomes[name].append([])
                for (at, picker), tokens in islice(outputs, len(sample.texts)):
                    text, notes = tokenizer.decode(tokens), picker.notes() if name in OURS else []
                    has_ended = tokens[-1] in loaded.eos_token_ids
                    wanted = dict(zip(sample.facts, sample.texts[at][1], strict=True))
                    outcomes[name][-1].append(judged(text, wanted, has_ended=has_ended, notes=notes))
                    if verbose:
                        print(name, repr(text), *notes, sep="\n  ", flush=True)
    return outcomes


def print_facts(sample: Sample, outcomes: dict[str, list[list[Outcome]]]) -> None:
    def cell(column: list[Outcome]) -> str:
        return f"{sum(len(each.right) for each in column)} ({sum(each.has_ended for each in column)})"

    total = sum(fact is not None for _, facts in sample.texts for fact in facts)
    print_table(
        f"{sample.noun.title()}s: facts right of {total} "
        f"(outputs of {len(sample.texts)} that end in {MAX_TOKENS} tokens)",
        ["Grammar", *PROMPTS],
        ([name, *map(cell, columns)] for name, columns in outcomes.items()),
    )


def print_notes(outcomes: dict[str, list[list[Outcome]]]) -> None:
    """A constraint cost a fact if the same prompt gets it right with no constraint."""

    def share(flags: list[bool]) -> str:
        return f"{sum(flags)} of {len(flags)}" + (f" ({sum(flags) / len(flags):.0%})" if flags else "")

    rows = []
    for label, names in [*((name, [name]) for name in OURS), ("All four", list(OURS))]:
        pairs = [
            pair
            for name in names
            for pair in zip(chain(*outcomes[name]), chain(*outcomes[FREE]), strict=True)
        ]
        cost = [bool(ours.notes) for ours, free in pairs for _ in free.right - ours.right]
        sound = [bool(ours.notes) for ours, _ in pairs if ours.is_wholly_right]
        rows.append([label, share(cost), share(sound)])
    print_table("Answers with a note", ["Grammar", "Facts that it cost", "Wholly right answers"], rows)


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    arguments.add_argument("--only", choices=[*SAMPLES, "ask", *QUESTIONS], help="run one part")
    arguments.add_argument("--verbose", action="store_true", help="print each output")
    args = arguments.parse_args()
    loaded = load_model(args.model)
    for name, sample in SAMPLES.items():
        if args.only in (None, name):
            outcomes = extract(loaded, sample, verbose=args.verbose)
            print_facts(sample, outcomes)
            print_notes(outcomes)
    with Model(loaded.model, loaded.tokenizer, batch_size=12) as model:
        if args.only in (None, "ask"):
            print_answers(model, MAX_TOKENS, verbose=args.verbose)
        for part in QUESTIONS:
            if args.only in (None, part):
                print_choices(model, part, verbose=args.verbose)


if __name__ == "__main__":
    main()
