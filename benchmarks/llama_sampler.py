"""`StructuredLlama` beside llama.cpp's own grammar sampler, on one model and the same prompts.

Every side is greedy, starts each prompt with an empty context, and is timed from its call to its last token.
llama-cpp-python puts the grammar first in the chain of samplers, so that it judges every token. llama.cpp's
own server samples first and judges the rest only after a refusal, which this does not measure.
"""

from __future__ import annotations

import argparse
import json
from collections import Counter
from collections.abc import Callable
from itertools import islice, takewhile
from time import perf_counter
from typing import Any

import jsonschema
from llama_cpp import Llama, LlamaGrammar

from benchmarks.common import print_table
from structured_output import Constraint
from structured_output.integrations.llama_cpp import StructuredLlama
from structured_output.integrations.llama_cpp.prompter import GgufPrompter

MAX_TOKENS = 120
STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def record(**properties: Any) -> dict[str, Any]:
    required = list(properties)
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


PERSON = record(name=STRING, age=INTEGER, occupation=STRING, city=STRING)
ORDER = record(customer=STRING, items={"type": "array", "items": record(product=STRING, quantity=INTEGER)})
REVIEW = record(product=STRING, sentiment={"enum": ["positive", "negative"]}, summary=STRING)
CASES = [
    (PERSON, "Ada Lovelace is 36 years old. She is a mathematician in London."),
    (PERSON, "Tomás Herrera, 52, works as a baker in Valencia."),
    (ORDER, "Priya Nair ordered 3 notebooks and 2 desk lamps."),
    (ORDER, "Jon Berg wants 12 batteries, 1 torch and 4 tent pegs."),
    (REVIEW, "This kettle boils fast and looks great on the counter."),
    (REVIEW, "The headphones broke after a week, and support never replied."),
]

Side = Callable[[str, dict[str, Any]], str]


class TimedLlama(Llama):
    """Counts the passes, the sampled tokens and the time inside the model."""

    passes, sampled, model_seconds = 0, 0, 0.0

    def eval(self, tokens: Any) -> None:
        started = perf_counter()
        super().eval(tokens)
        self.model_seconds += perf_counter() - started
        self.passes += 1

    def sample(self, *args: Any, **options: Any) -> Any:
        self.sampled += 1
        return super().sample(*args, **options)


def own_sampler(llama: Llama, stops: frozenset[int], *, has_grammar: bool) -> Side:
    def write(prompt: str, schema: dict[str, Any]) -> str:
        grammar = LlamaGrammar.from_json_schema(json.dumps(schema), verbose=False) if has_grammar else None
        tokens = islice(
            llama.generate(GgufPrompter(llama).encode(prompt), temp=0, grammar=grammar), MAX_TOKENS
        )
        output = list(takewhile(lambda token: token not in stops, tokens))
        return str(llama.detokenize(output).decode(errors="replace"))

    return write


def masks(model: StructuredLlama) -> Side:
    return lambda prompt, schema: (
        model.ask(prompt, Constraint(json=schema), raw=True, max_tokens=MAX_TOKENS).text
    )


def is_valid(text: str, schema: dict[str, Any]) -> bool:
    try:
        jsonschema.validate(json.loads(text), schema)
    except (ValueError, jsonschema.ValidationError):
        return False
    return True


def prompt_for(llama: Llama, text: str) -> str:
    messages = [{"role": "user", "content": f"Write as JSON: {text}"}]
    return str(GgufPrompter(llama).apply_chat_template(messages, tokenize=False, add_generation_prompt=True))


def measure(llama: TimedLlama, write: Side, schema: dict[str, Any], text: str) -> dict[str, float]:
    llama.reset()
    llama.passes, llama.sampled, llama.model_seconds = 0, 0, 0.0
    prompt = prompt_for(llama, text)
    started = perf_counter()
    output = write(prompt, schema)
    seconds = perf_counter() - started
    return {
        "outputs": 1,
        "valid": is_valid(output, schema),
        "tokens": llama.sampled,
        "passes": llama.passes,
        "seconds": seconds,
        "outside": seconds - llama.model_seconds,
    }


def row(name: str, total: Counter[str]) -> list[str]:
    return [
        name,
        f"{total['valid']} of {total['outputs']}",
        str(total["tokens"]),
        f"{total['passes'] / total['tokens']:.2f}",
        f"{1000 * total['outside'] / total['tokens']:.2f}",
        f"{total['tokens'] / total['seconds']:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    options = {"n_ctx": 512, "n_threads": args.threads, "n_threads_batch": args.threads, "verbose": False}
    llama, keeping = TimedLlama(args.gguf, **options), TimedLlama(args.gguf, logits_all=True, **options)
    with StructuredLlama(llama) as plain, StructuredLlama(keeping, num_drafts=4) as drafting:
        stops = plain.manager.eos_token_ids
        sides = [
            ("No constraint", llama, own_sampler(llama, stops, has_grammar=False)),
            ("llama.cpp's grammar sampler", llama, own_sampler(llama, stops, has_grammar=True)),
            ("`StructuredLlama`", llama, masks(plain)),
            ("The same with 4 drafts", keeping, masks(drafting)),
        ]
        for _, each, write in sides:  # It loads the weights and starts the compile workers.
            measure(each, write, record(city=STRING), "Oslo is cold.")
        totals: dict[str, Counter[str]] = {name: Counter() for name, _, _ in sides}
        for schema, text in CASES * args.rounds:
            for name, each, write in sides:
                totals[name].update(measure(each, write, schema, text))
    header = ["", "Valid", "Tokens", "Passes a token", "ms a token outside the model", "Tokens a second"]
    print_table("Inside llama.cpp", header, [row(name, total) for name, total in totals.items()])


if __name__ == "__main__":
    main()
