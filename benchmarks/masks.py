"""The time of one mask at 131,072 tokens, from empty caches, beside llguidance's on the same rules.

Ours is the whole public call, `manager.masks([request]).bitmask`. llguidance's is its bare native call,
into an array that is already there. The garbage collector is on, and nothing is frozen.
"""

from __future__ import annotations

import gc
from collections.abc import Callable
from dataclasses import dataclass, field
from heapq import nlargest
from time import perf_counter, thread_time
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from llguidance import LLMatcher

from benchmarks.common import drawn, in_new_process, parser, print_table, started
from benchmarks.subjects import Subject, corpus_subjects, tool_subjects
from benchmarks.vocabularies import tekken
from structured_output import Constraint, StructuredOutputManager

SLOW_MS = 20
NAMED = 8


class Ours:
    def __init__(self, manager: StructuredOutputManager, constraint: Constraint) -> None:
        self._manager, self.request = manager, started(manager, constraint)

    def mask(self) -> object:
        return self._manager.masks([self.request]).bitmask

    def accept(self, token: int) -> bool:
        self.request.append_output_token_ids([token])
        return self._manager.advance(self.request)


class Llguidance:
    def __init__(self, start: LLMatcher, row: np.ndarray) -> None:
        self._matcher, self._buffer = start.deep_copy(), (row.ctypes.data, row.nbytes)

    def mask(self) -> None:
        self._matcher.unsafe_compute_mask_ptr(*self._buffer)

    def accept(self, token: int) -> bool:
        return self._matcher.consume_token(token)


def bare_matcher(
    guidance: StructuredOutputManager, constraint: Constraint
) -> tuple[LLMatcher, np.ndarray] | None:
    """A new matcher, made of what the guidance backend hands to llguidance, and an array for its masks."""
    with mock.patch("structured_output.backends.guidance.backend.LLMatcher", wraps=LLMatcher) as spy:
        request = started(guidance, constraint)
    guidance.release(request)
    if request.error:
        return None
    args, options = spy.call_args
    return LLMatcher(*args, **options), np.empty((args[0].vocab_size + 31) // 32, dtype=np.uint32)


class Dear(NamedTuple):
    ms: float
    cpu_ms: float
    """Far below `ms` if the machine, and not the mask, took the time."""
    name: str
    after: str


@dataclass
class Times:
    masks: list[float] = field(default_factory=list)
    accepts: float = 0.0
    dearest: dict[str, Dear] = field(default_factory=dict)
    """Of each subject."""

    def extend(self, other: Times) -> None:
        self.masks += other.masks
        self.accepts += other.accepts
        self.dearest |= other.dearest


def timed(call: Callable[..., object], *args: int) -> tuple[object, float, float]:
    """The result, the time and the CPU time, in ms."""
    cpu = thread_time()
    began = perf_counter()
    result = call(*args)
    return result, 1000 * (perf_counter() - began), 1000 * (thread_time() - cpu)


def follow(side: Ours | Llguidance, name: str, tokens: list[int], tokenizer: Any, times: Times) -> int:
    """Times a mask before each token and one after the last. Returns how many tokens were accepted."""
    for at in range(len(tokens) + 1):
        _, ms, cpu_ms = timed(side.mask)
        times.masks.append(ms)
        if name not in times.dearest or ms > times.dearest[name].ms:
            times.dearest[name] = Dear(ms, cpu_ms, name, tokenizer.decode(tokens[max(at - 10, 0) : at]))
        if at < len(tokens):
            is_accepted, ms, _ = timed(side.accept, tokens[at])
            times.accepts += ms
            if not is_accepted:
                return at
    return len(tokens)


class Result(NamedTuple):
    ours: Times
    theirs: Times
    notes: list[str]


def measure(tokenizer: Any, subjects: list[Subject], backend: str) -> Result:
    result = Result(Times(), Times(), [])
    with (
        StructuredOutputManager(tokenizer, backend=backend) as manager,
        # With no cache, so that every constraint reaches llguidance.
        StructuredOutputManager(
            tokenizer, backend="guidance", cache_bytes=0, shared_mask_bytes=0
        ) as guidance,
    ):
        gc.collect()  # The garbage of start-up is no mask's.
        for name, constraint, texts, _ in subjects:
            if (bare := bare_matcher(guidance, constraint)) is None:
                result.notes.append(f"{name}: left out, since the guidance backend refuses it")
                continue
            for text in texts:
                tokens, ours = tokenizer.encode(text, add_special_tokens=False), Ours(manager, constraint)
                if ours.request.error:
                    result.notes.append(f"{name}: left out, since we refuse it: {ours.request.error}")
                    break
                our_count = follow(ours, name, tokens, tokenizer, result.ours)
                their_count = follow(Llguidance(*bare), name, tokens, tokenizer, result.theirs)
                manager.release(ours.request)
                if our_count != their_count:
                    result.notes.append(f"{name}: we accept {our_count} tokens, and llguidance {their_count}")
    return result


def cells(times: Times) -> list[object]:
    masks = np.array(times.masks)
    means = f"{1000 * masks.mean():.1f} ({1000 * np.percentile(masks, 99):.0f})"
    return [means, f"{masks.max():.1f}", (masks >= SLOW_MS).sum()]


def row(name: str, result: Result) -> list[object]:
    ours, theirs, _ = result
    share = np.mean(ours.masks) / np.mean(theirs.masks)
    with_accepts = (sum(ours.masks) + ours.accepts) / (sum(theirs.masks) + theirs.accepts)
    return [name, f"{len(ours.masks):,}", *cells(ours), *cells(theirs), f"{share:.2f}", f"{with_accepts:.2f}"]


def report(results: dict[str, Result]) -> None:
    total = Result(Times(), Times(), [])
    for result in results.values():
        for summed, part in zip(total, result, strict=True):
            summed.extend(part)
    figures = ["mean (p99) in µs", "worst in ms", f"{SLOW_MS} ms or more"]
    header = [
        "Constraints",
        "Masks",
        *(f"{side}: {each}" for side in ("Ours", "llguidance") for each in figures),
    ]
    header += ["Our mean / theirs", "The same, with accepting the token"]
    rows = [row(name, result) for name, result in {**results, "all": total}.items() if result.ours.masks]
    print_table("One mask: our public call beside llguidance's bare one", header, rows)
    for side, times in (("Our", total.ours), ("llguidance's", total.theirs)):
        dearest = nlargest(NAMED, times.dearest.values())
        rows = [[each.name, f"{each.ms:.1f}", f"{each.cpu_ms:.1f}", f"`{each.after!r}`"] for each in dearest]
        print_table(
            f"{side} dearest masks, one for a constraint", ["Constraint", "ms", "CPU ms", "After"], rows
        )
    print("", *total.notes, sep="\n")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--schemas", type=int, default=800, help="how many to draw; 3000 for all")
    arguments.add_argument("--calls", type=int, default=25, help="tools to call of each list; 1000 for all")
    arguments.add_argument("--only", default="", help="only constraints with this in their name")
    arguments.add_argument("--backend", default="auto", help="ours")
    args = arguments.parse_args()
    if args.data is None:
        arguments.error("--data is needed")
    corpus = [each for each in corpus_subjects(args.data) if each.texts and args.only in each.name]
    corpus, tokenizer = drawn(corpus, args.schemas), tekken()
    groups = {f"{len(corpus):,} MaskBench schemas": corpus} if corpus else {}
    for each in tool_subjects(args.data):
        if args.only in each.name:
            groups[each.name] = [each._replace(texts=drawn(each.texts, args.calls))]
    StructuredOutputManager(tokenizer, backend="guidance").close()  # Loads what each process would.
    report({name: in_new_process(measure, tokenizer, group, args.backend) for name, group in groups.items()})


if __name__ == "__main__":
    main()
