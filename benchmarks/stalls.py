"""The dearest step of inputs that could stall a batch, in CPU time, with a vocabulary of 131,072 tokens."""

from __future__ import annotations

import gc
import json
import random
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from time import thread_time
from typing import Any, TypeVar

import numpy as np
from transformers import AutoTokenizer

from benchmarks import traffic
from benchmarks.common import freeze_heap, print_table, read_lines
from benchmarks.speed import save_large_vocabulary
from structured_output import Constraint, Request, Status, StructuredOutputError, StructuredOutputManager
from structured_output.tokens.vocabulary import allows, tokens_of

T = TypeVar("T")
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

    def second(self, constraint: Constraint, **options: Any) -> Request:
        """A constraint's first request does not share, so it does not follow its position."""
        self.start(constraint)
        return self.start(constraint, **options)

    def write(self, request: Request, tokens: list[int]) -> Request:
        """Follows `tokens` while it may. Under a budget it then picks at random, to the end."""
        wanted = iter(tokens)
        while self.manager.status(request) is Status.READY:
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


def tuples_that_start_alike(watch: Watch, scale: int) -> None:
    kinds = ["null", "boolean", "integer", "string"]
    tuples = [{"type": "array", "prefixItems": [{"$ref": "#"}, {"type": kind}]} for kind in kinds]
    watch.write(watch.second(Constraint(json={"anyOf": tuples})), watch.tokens("[\n") * 8 * scale)


def unique_objects(watch: Watch, scale: int) -> None:
    request = watch.start(Constraint(json={"type": "array", "uniqueItems": True}))
    text = json.dumps([{"n": n} for n in range(2_000 * scale)], separators=(",", ":"))
    request.append_output_token_ids(watch.tokens(text))
    watch.manager.advance(request)
    watch.write(request, [*watch.manager.eos_token_ids][:1])


def long_string_in_a_budget(watch: Watch, scale: int) -> None:
    constraint = Constraint(json={"type": "string", "minLength": 500 * scale})
    watch.write(watch.start(constraint, **within(400 * scale)), watch.tokens('"' + "a." * 400 * scale))


def large_enum(letter: str) -> Constraint:
    """Each case has its own letter, so that it finds nothing cached."""
    return Constraint(json={"type": "array", "items": {"enum": [f"{letter}{n * 7}" for n in range(20_000)]}})


def large_enum_in_a_budget(watch: Watch, scale: int) -> None:
    watch.write(watch.start(large_enum("v"), **within(30 * scale)), watch.tokens("[" + '"v70",' * 30 * scale))


def person_in_a_budget(watch: Watch, scale: int) -> None:
    text = '{"name": "' + "Ada Lovelace " * 20 * scale
    watch.write(watch.start(Constraint(json=PERSON), **within(30 * scale)), watch.tokens(text))


def right_recursion(watch: Watch, scale: int) -> None:
    constraint = Constraint(grammar='root ::= item ("," root)?\nitem ::= [a-z]+')
    watch.write(watch.second(constraint), (watch.tokens("a") + watch.tokens(",")) * 1_000 * scale)


def long_answer_prefix(watch: Watch, scale: int) -> None:
    prefix = watch.tokens("[" + "1," * 10_500 * scale)
    watch.write(
        watch.second(Constraint(json={}), prompt=prefix, answer_prefix_length=len(prefix)), prefix[1:9]
    )


def late_fork(watch: Watch, scale: int) -> None:
    request = watch.start(Constraint(json={"type": "array"}))
    watch.write(request, watch.tokens("[" + "1," * 10_000 * scale))
    watch.timed(lambda: watch.manager.fork(request, "twin"))


def first_forced_tokens(watch: Watch, scale: int) -> None:
    request = watch.write(watch.start(Constraint(json=PERSON, max_whitespace=0)), watch.tokens('{"'))
    watch.timed(lambda: watch.manager.forced_tokens(request))


def large_enum_again(watch: Watch, scale: int) -> None:
    watch.write(watch.second(large_enum("w")), watch.tokens("[" + '"w70",' * 5 * scale))


CASES = [
    first_forced_tokens,
    tuples_that_start_alike,
    unique_objects,
    long_string_in_a_budget,
    large_enum_in_a_budget,
    person_in_a_budget,
    right_recursion,
    long_answer_prefix,
    late_fork,
    large_enum_again,
]


def corpus_documents(data: Path | None, tokenizer: Any, count: int) -> list[traffic.Document]:
    """Schemas drawn from MaskBench, each with a valid output that is long enough to shorten."""
    if data is None:
        return traffic.load("cold", None, tokenizer)[:count]
    documents = []
    for line in read_lines(data / "maskbench.jsonl.gz"):
        valid = [json.dumps(test["data"], ensure_ascii=False) for test in line["tests"] if test["valid"]]
        tokens = tokenizer.encode(valid[0], add_special_tokens=False) if valid else []
        if len(tokens) >= 20:
            documents.append(traffic.Document(json.dumps(line["schema"]), tokens))
    return random.Random(0).sample(documents, count)


def corpus_steps(manager: StructuredOutputManager, documents: list[traffic.Document]) -> Iterator[float]:
    for document in documents:
        watch, budget = Watch(manager), within(len(document.tokens) * 9 // 10)
        # The steps of a request that fails its final check, or whose budget is too small, count too.
        with suppress(StructuredOutputError):
            watch.write(watch.start(Constraint(json=document.source), **budget), document.tokens)
        yield 1000 * watch.dearest


def dearest(manager: StructuredOutputManager, case: Callable[[Watch, int], None], scale: int) -> str:
    watch = Watch(manager)
    case(watch, scale)
    return f"{1000 * watch.dearest:.0f}"


def report(data: Path | None, schemas: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        save_large_vocabulary(folder)
        tokenizer = AutoTokenizer.from_pretrained(folder, model_max_length=10**9)
    documents = corpus_documents(data, tokenizer, schemas)
    columns = []
    for scale in (1, 10):
        with StructuredOutputManager(tokenizer) as manager:
            freeze_heap()
            columns.append([dearest(manager, case, scale) for case in CASES])
    names = [case.__name__.replace("_", " ") for case in CASES]
    print_table(
        "The dearest step in ms", ["input", "as it is", "ten times"], zip(names, *columns, strict=True)
    )
    print_table(
        f"The dearest step in ms of each of {len(documents)} schemas, at a 90% budget",
        ["garbage collector", "median", "p90", "worst", "schemas over 50"],
        [corpus_row(tokenizer, documents, collects=collects) for collects in (True, False)],
    )


def corpus_row(tokenizer: Any, documents: list[traffic.Document], *, collects: bool) -> list[object]:
    """A full collection walks all the cached tables, in whichever step sets it off."""
    with StructuredOutputManager(tokenizer) as manager:
        freeze_heap()
        if not collects:
            gc.disable()
        steps = np.array(list(corpus_steps(manager, documents)))
        gc.enable()
    figures = [f"{each:.0f}" for each in np.percentile(steps, [50, 90, 100])]
    return ["on" if collects else "off", *figures, (steps > 50).sum()]
