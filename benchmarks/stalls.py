"""The dearest step of inputs that could stall a batch, in CPU time, with a vocabulary of 131,072 tokens.

Each input has a new process and a new manager at each size. The garbage collector is on, with no freeze.
"""

from __future__ import annotations

import gc
import json
import random
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count, islice
from pathlib import Path
from time import thread_time
from typing import Any, TypeVar

import numpy as np

import reasoners
from benchmarks import traffic
from benchmarks.common import in_new_process, parser, print_table
from benchmarks.subjects import Subject, corpus_subjects
from benchmarks.vocabularies import tekken
from structured_output import Constraint, Request, Status, StructuredOutputError, StructuredOutputManager
from structured_output.tokens.vocabulary import allows, tokens_of

T = TypeVar("T")
STALL_MS = 50
PERSON = json.loads((Path(__file__).parents[1] / "examples" / "person.json").read_text())


class Watch:
    """Drives requests, and keeps the time of the dearest step or call."""

    def __init__(self, manager: StructuredOutputManager) -> None:
        self.manager, self.dearest, self._rng = manager, 0.0, random.Random(0)

    def timed(self, call: Callable[[], T]) -> T:
        began = thread_time()
        result = call()
        self.dearest = max(self.dearest, thread_time() - began)
        return result

    def tokens(self, text: str) -> list[int]:
        return list(self.manager.tokenizer.encode(text, add_special_tokens=False))

    def start(self, constraint: Constraint, prompt: list[int] | None = None, **options: Any) -> Request:
        request = Request("r", prompt or [1], constraint, **options)
        self.manager.grammar_init(request)
        self.timed(lambda: self.manager.wait(request))
        return request

    def next_row(self, request: Request) -> None:
        """So that work which a call has only put off is counted."""
        if self.timed(lambda: self.manager.masks([request])).failed:
            raise request.error

    def write(self, request: Request, tokens: list[int], *, steps: int | None = None) -> Request:
        """Follows `tokens` while it may. Under a budget it then picks at random, for `steps` at most."""
        wanted = iter(tokens)
        for _ in islice(count(), steps):
            if self.manager.status(request) is not Status.READY:
                break
            token = next(wanted, None)
            if token is None and not request.finish_within_budget:
                break
            began = thread_time()
            row = self.manager.masks([request]).bitmask[0].tobytes()
            seconds = thread_time() - began
            if token is None or not allows(row, token):
                wanted, token = iter(()), int(self._rng.choice(tokens_of(row)))
            request.append_output_token_ids([token])
            began = thread_time()
            self.manager.advance(request)
            self.dearest = max(self.dearest, seconds + thread_time() - began)
        if request.error:
            raise request.error
        return request


def within(max_tokens: int) -> dict[str, Any]:
    return {"max_tokens": max_tokens, "finish_within_budget": True}


def first_forced_tokens(watch: Watch, letters: int) -> None:
    schema = {"properties": {("name" * letters)[:letters]: {"type": "string"}}, "type": "object"}
    constraint = Constraint(json=schema, require_all=True, max_whitespace=0)
    request = watch.write(watch.start(constraint), watch.tokens('{"'))
    watch.timed(lambda: watch.manager.forced_tokens(request))


def tuples_that_start_alike(watch: Watch, depth: int) -> None:
    kinds = ["null", "boolean", "integer", "string"]
    tuples = [{"type": "array", "prefixItems": [{"$ref": "#"}, {"type": kind}]} for kind in kinds]
    watch.write(watch.start(Constraint(json={"anyOf": tuples})), watch.tokens("[\n") * depth)


def unique_objects(watch: Watch, objects: int) -> None:
    request = watch.start(Constraint(json={"type": "array", "uniqueItems": True}))
    text = json.dumps([{"n": n} for n in range(objects)], separators=(",", ":"))
    request.append_output_token_ids(watch.tokens(text))
    watch.manager.advance(request)
    watch.write(request, [*watch.manager.eos_token_ids][:1])


def long_string_in_a_budget(watch: Watch, characters: int) -> None:
    constraint, budget = Constraint(json={"type": "string", "minLength": characters}), characters * 4 // 5
    watch.write(watch.start(constraint, **within(budget)), watch.tokens('"' + "a." * budget))


def array_of_large_enum() -> Constraint:
    return Constraint(json={"type": "array", "items": {"enum": [f"v{n * 7}" for n in range(20_000)]}})


def large_enum(watch: Watch, items: int) -> None:
    watch.write(watch.start(array_of_large_enum()), watch.tokens("[" + '"v70",' * items))


def large_enum_in_a_budget(watch: Watch, tokens: int) -> None:
    watch.write(watch.start(array_of_large_enum(), **within(tokens)), watch.tokens("[" + '"v70",' * tokens))


def person_in_a_budget(watch: Watch, tokens: int) -> None:
    text = '{"name": "' + "Ada Lovelace " * tokens
    watch.write(watch.start(Constraint(json=PERSON), **within(tokens)), watch.tokens(text))


def any_order_in_a_budget(watch: Watch, keys: int) -> None:
    """Every key is required, and the model takes them in an order of its own."""
    names = [f"field_{n}" for n in range(keys)]
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": names}
    tokens = watch.tokens(json.dumps(dict.fromkeys(random.Random(0).sample(names, keys), "one two three")))
    watch.write(
        watch.start(Constraint(json=schema, key_order="any"), **within(len(tokens) * 9 // 10)), tokens
    )


def least_budget(tokenizer: Any, constraint: Constraint, most: int) -> int:
    """The smallest that a request may start with. It has its own manager, so the timed one stays cold."""
    with StructuredOutputManager(tokenizer) as manager:

        def starts(budget: int) -> bool:
            request = Request("r", [1], constraint, **within(budget))
            manager.grammar_init(request)
            with suppress(StructuredOutputError):
                manager.wait(request)
                manager.masks([request])
            return request.error is None

        return bisect_left(range(most), True, lo=1, key=starts)


def word_keys(watch: Watch, keys: int, share: float, *, steps: int | None = None) -> None:
    """The same with keys that are pairs of words, so that tokens lead to many more states."""
    rng = random.Random(0)
    vocabulary = watch.manager.tokenizer.get_vocab()
    words = sorted(word for word in vocabulary if word.isascii() and word.isalpha() and len(word) > 3)
    names = [f"{word}_{rng.choice(words)}" for word in rng.sample(words, keys)]
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": names}
    tokens = watch.tokens(json.dumps(dict.fromkeys(rng.sample(names, keys), ""), separators=(",", ":")))
    constraint = Constraint(json=schema, key_order="any")
    least = least_budget(watch.manager.tokenizer, constraint, 2 * len(tokens))
    request = watch.start(constraint, **within(int(share * least)))
    watch.write(request, tokens, steps=steps)


def word_keys_in_a_tight_budget(watch: Watch, keys: int) -> None:
    """One token less would be refused."""
    word_keys(watch, keys, 1)


def word_keys_in_a_far_budget(watch: Watch, keys: int) -> None:
    word_keys(watch, keys, 5)


def widest_object_in_a_budget(watch: Watch, keys: int) -> None:
    word_keys(watch, keys, 1, steps=1_000)


def right_recursion(watch: Watch, items: int) -> None:
    constraint = Constraint(grammar='root ::= item ("," root)?\nitem ::= [a-z]+')
    watch.write(watch.start(constraint), (watch.tokens("a") + watch.tokens(",")) * items)


def long_array(watch: Watch, tokens: int) -> list[int]:
    return watch.tokens("[" + "1," * tokens)[:tokens]


def long_answer_prefix(watch: Watch, tokens: int) -> None:
    prefix = long_array(watch, tokens)
    watch.write(watch.start(Constraint(json={}), prompt=prefix, answer_prefix_length=tokens), prefix[2:10])


def late_fork(watch: Watch, tokens: int) -> None:
    request = watch.write(watch.start(Constraint(json={"type": "array"})), long_array(watch, tokens))
    watch.next_row(watch.timed(lambda: watch.manager.fork(request, "twin")))


def fork_during_reasoning(watch: Watch, tokens: int) -> None:
    watch.manager.reasoner_cls = reasoners.markers()
    request = watch.start(Constraint(json=PERSON), prompt=watch.tokens("Who was she?\n<think>"))
    watch.write(request, watch.tokens("She wrote the first program, so 1 < 2. " * tokens)[:tokens])
    if request.structured_output_request.reasoning_ended:
        raise RuntimeError("the request is no longer reasoning")
    watch.dearest = 0.0  # The first steps would hide how the fork grows.
    watch.next_row(watch.timed(lambda: watch.manager.fork(request, "twin")))


def accepted_by_grammar(watch: Watch, tokens: int) -> Request:
    """A request that a scheduler has driven through the lower layer. None of that is timed."""
    request = watch.start(Constraint(json={"type": "array"}))
    for token in long_array(watch, tokens):
        request.append_output_token_ids([token])
        grammar = request.structured_output_request.grammar
        if not (watch.manager.should_advance(request) and grammar.accept_tokens("r", [token])):
            raise RuntimeError("a token of a valid output was refused")
    watch.manager.masks([request])
    watch.dearest = 0.0
    return request


def manager_rollback_after_accept_tokens(watch: Watch, tokens: int) -> None:
    request = accepted_by_grammar(watch, tokens)
    watch.timed(lambda: watch.manager.rollback(request, 1))
    watch.next_row(request)


def grammar_rollback_after_accept_tokens(watch: Watch, tokens: int) -> None:
    request = accepted_by_grammar(watch, tokens)
    watch.timed(lambda: request.structured_output_request.grammar.rollback(1))
    watch.next_row(request)


Case = Callable[[Watch, int], None]
CASES: dict[Case, tuple[int, int, str]] = {
    first_forced_tokens: (4, 40, "letters"),
    tuples_that_start_alike: (8, 80, "levels"),
    unique_objects: (2_000, 20_000, "objects"),
    long_string_in_a_budget: (600, 6_000, "characters"),
    large_enum: (5, 50, "items"),
    large_enum_in_a_budget: (30, 300, "tokens"),
    person_in_a_budget: (30, 300, "tokens"),
    any_order_in_a_budget: (100, 300, "keys"),
    word_keys_in_a_tight_budget: (100, 300, "keys"),
    word_keys_in_a_far_budget: (300, 2_000, "keys"),
    widest_object_in_a_budget: (1_000, 2_000, "keys"),
    right_recursion: (1_000, 10_000, "items"),
    long_answer_prefix: (21_000, 210_000, "tokens"),
    late_fork: (20_000, 200_000, "tokens"),
    fork_during_reasoning: (3_000, 30_000, "tokens"),
    manager_rollback_after_accept_tokens: (3_000, 30_000, "tokens"),
    grammar_rollback_after_accept_tokens: (3_000, 30_000, "tokens"),
}
"""Each case's two sizes, and what they count."""


@contextmanager
def new_manager(tokenizer: Any) -> Iterator[StructuredOutputManager]:
    with StructuredOutputManager(tokenizer) as manager:
        gc.collect()  # The garbage of start-up is not the input's.
        yield manager


def dearest(tokenizer: Any, case: Case, size: int) -> float:
    with new_manager(tokenizer) as manager:
        case(watch := Watch(manager), size)
    return 1000 * watch.dearest


def case_row(tokenizer: Any, case: Case) -> list[str]:
    *sizes, unit = CASES[case]
    small, large = (in_new_process(dearest, tokenizer, case, size) for size in sizes)
    label = "{:,} and {:,} {}".format(*sizes, unit)
    return [case.__name__.replace("_", " "), label, f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}×"]


def long_outputs(data: Path | None, tokenizer: Any, size: int) -> list[tuple[Subject, list[int]]]:
    """Schemas drawn from MaskBench, each with a valid output that is long enough to shorten."""
    if data is None:
        documents = traffic.load("cold", None, tokenizer)[:size]
        return [
            (Subject(str(n), Constraint(json=each.source), []), each.tokens)
            for n, each in enumerate(documents)
        ]
    outputs = (
        (subject, tokenizer.encode(subject.texts[0], add_special_tokens=False))
        for subject in corpus_subjects(data)
        if subject.texts
    )
    long_enough = [(subject, tokens) for subject, tokens in outputs if len(tokens) >= 20]
    return random.Random(0).sample(long_enough, min(size, len(long_enough)))


def corpus_row(tokenizer: Any, outputs: list[tuple[Subject, list[int]]]) -> list[object]:
    """One manager serves them all, since a full collection walks whatever its caches hold."""
    steps = []
    with new_manager(tokenizer) as manager:
        for subject, tokens in outputs:
            watch = Watch(manager)
            # The steps of a request that fails its final check, or whose budget is too small, count too.
            with suppress(StructuredOutputError):
                watch.write(watch.start(subject.constraint, **within(len(tokens) * 9 // 10)), tokens)
            steps.append(1000 * watch.dearest)
    figures = [f"{each:.1f}" for each in np.percentile(steps, [50, 90, 100])]
    return [len(steps), *figures, outputs[np.argmax(steps)][0].name, sum(each > STALL_MS for each in steps)]


def main() -> None:
    arguments, cases = parser(__doc__), {case.__name__: case for case in CASES}
    arguments.add_argument("--cases", nargs="*", choices=cases, default=list(cases), metavar="NAME")
    arguments.add_argument("--schemas", type=int, default=200, help="how many to run at a 90%% budget")
    args, tokenizer = arguments.parse_args(), tekken()
    StructuredOutputManager(tokenizer).close()  # Loads what each process would load again.
    if args.cases:
        rows = (case_row(tokenizer, cases[name]) for name in args.cases)
        print_table("The dearest step in ms", ["Input", "Sizes", "Smaller", "Larger", "Growth"], rows)
    if args.schemas:
        print_table(
            "The dearest step in ms of each schema, at a 90% budget",
            ["Schemas", "Median", "p90", "Worst", "Its schema", f"Schemas over {STALL_MS}"],
            [in_new_process(corpus_row, tokenizer, long_outputs(args.data, tokenizer, args.schemas))],
        )


if __name__ == "__main__":
    main()
