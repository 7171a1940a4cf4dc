"""What the caches cost the garbage collector, and what memory is kept outside their bounds."""

from __future__ import annotations

import ctypes
import gc
import json
import multiprocessing
import random
from collections.abc import Iterable
from contextlib import suppress
from time import thread_time
from typing import Any

import numpy as np

from benchmarks.common import (
    drawn,
    gpt2,
    in_new_process,
    parser,
    print_table,
    resident_megabytes,
    started,
    workers_megabytes,
)
from benchmarks.subjects import Subject, corpus_subjects
from benchmarks.vocabularies import tekken
from structured_output import Constraint, Request, StructuredOutputManager

SMALL_BOUND = 8 << 20
ALLOWED_IDS = 100_000
KEYS = 40

Rows = list[tuple[str, str]]


def write(manager: StructuredOutputManager, request: Request, tokens: Iterable[int]) -> bool:
    """A mask for each token. False if one is refused."""
    for token in tokens:
        manager.masks([request])
        request.append_output_token_ids([token])
        if not manager.advance(request):
            return False
    return True


def collection() -> tuple[float, int]:
    """The CPU time of a full collection in ms, and the objects that are left."""
    began = thread_time()
    gc.collect()
    return 1000 * (thread_time() - began), len(gc.get_objects())


def baseline_megabytes() -> int:
    """Memory that start-up has freed goes back to the system first, or growth could hide in it."""
    gc.collect()
    with suppress(AttributeError):  # Only glibc has the call.
        ctypes.CDLL(None).malloc_trim(0)
    return resident_megabytes()


def counted(manager: StructuredOutputManager) -> tuple[str, str]:
    stats = manager.stats()
    return "Counted in the two caches", f"{(stats.cache_bytes + stats.shared_mask_bytes) / 2**20:.1f} MB"


def full_collection(tokenizer: Any, subjects: list[Subject]) -> Rows:
    """A fork with empty caches takes turns with this process, since the machine's speed drifts."""
    StructuredOutputManager(tokenizer).close()  # So that the fork has the same modules and tokens.
    with multiprocessing.get_context("fork").Pool(1) as empty, StructuredOutputManager(tokenizer) as manager:
        for subject in subjects:
            for text in subject.texts:
                request = started(manager, subject.constraint)
                write(manager, request, tokenizer.encode(text, add_special_tokens=False))
                manager.release(request)
        turns = np.array([(empty.apply(collection), collection()) for _ in range(11)])
        (before, _), (after, _) = np.median(turns, axis=0)
        added, objects = np.median(turns[:, 1] - turns[:, 0], axis=0)
        empty.terminate()  # It is a child too, but no compile worker.
        empty.join()
        return [
            ("With no caches", f"{before:.0f} ms"),
            ("After the schemas", f"{after:.0f} ms"),
            ("Added, the median over the turns", f"{added:.0f} ms"),
            ("Objects added", f"{objects:,.0f}"),
            ("Constraints cached", f"{manager.stats().cache_entries:,}"),
            counted(manager),
            ("In the compile workers", f"{workers_megabytes()} MB"),
        ]


def released_requests(tokenizer: Any, count: int) -> Rows:
    rng, constraint = np.random.default_rng(0), Constraint(json={"type": "string"})
    tokens = tokenizer.encode('"Ada Lovelace"', add_special_tokens=False)
    with StructuredOutputManager(tokenizer) as manager:
        before = baseline_megabytes()
        for _ in range(count):
            allowed = [*tokens, *rng.choice(len(tokenizer), ALLOWED_IDS, replace=False).tolist()]
            request = started(manager, constraint, allowed_token_ids=allowed)
            if not write(manager, request, tokens):
                raise request.error
            manager.release(request)
            del request, allowed
        gc.collect()
        return [("Resident, added", f"{resident_megabytes() - before} MB"), counted(manager)]


def long_request(tokenizer: Any, length: int) -> Rows:
    """An array of objects, each with its keys in a new order, so that nearly every position is new."""
    rng, names = random.Random(0), [f"field_{n}" for n in range(KEYS)]
    item = {"type": "object", "properties": {name: {"type": "integer"} for name in names}, "required": names}
    constraint = Constraint(json={"type": "array", "items": item}, key_order="any")
    objects = [dict.fromkeys(rng.sample(names, KEYS), 1) for _ in range(length // (4 * KEYS) + 1)]
    tokens = tokenizer.encode(json.dumps(objects), add_special_tokens=False)[:length]
    with StructuredOutputManager(
        tokenizer, cache_bytes=SMALL_BOUND, shared_mask_bytes=SMALL_BOUND
    ) as manager:
        before = baseline_megabytes()
        request = started(manager, constraint)
        if not write(manager, request, tokens):
            raise request.error
        gc.collect()
        return [
            ("Resident at its last token, added", f"{resident_megabytes() - before} MB"),
            counted(manager),
        ]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--schemas", type=int, default=800, help="before the collection; 0 to skip it")
    arguments.add_argument("--requests", type=int, default=256, help="with allowed_token_ids; 0 to skip them")
    arguments.add_argument("--tokens", type=int, default=48_000, help="of the long request; 0 to skip it")
    args, header, large = arguments.parse_args(), ["Measure", "Result"], tekken()
    if args.data and args.schemas:
        subjects = drawn([subject for subject in corpus_subjects(args.data) if subject.texts], args.schemas)
        # On the small vocabulary, the bounds leave room for the most entries.
        title = f"A full garbage collection after the valid instances of {len(subjects):,} schemas, on gpt2"
        print_table(title, header, in_new_process(full_collection, gpt2(), subjects))
    if args.requests:
        title = (
            f"{args.requests} released requests, each with its own {ALLOWED_IDS:,} of 131,072 tokens allowed"
        )
        print_table(title, header, in_new_process(released_requests, large, args.requests))
    if args.tokens:
        title = (
            f"One request of {args.tokens:,} tokens, {KEYS} keys in any order, 8 MB bounds, 131,072 tokens"
        )
        print_table(title, header, in_new_process(long_request, large, args.tokens))


if __name__ == "__main__":
    main()
