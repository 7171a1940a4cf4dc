"""Many requests, some long, aborted or bad: outputs stay valid, and threads and memory stay level."""

from __future__ import annotations

import argparse
import json
import random
import threading
import time
from collections import Counter
from typing import Any

import numpy as np
from jsonschema import Draft202012Validator

from benchmarks.common import gpt2, print_table, resident_megabytes, workers_megabytes
from structured_output import Constraint, Request, Status, StructuredOutputManager

BATCH = 64
BAD_SHARE = ABORT_SHARE = 0.05
LONG_SHARE = 0.02
MAX_TOKENS = 10_000
OUTCOMES = ["valid", "refused", "aborted", "wrong"]


def make_schema(serial: int) -> dict[str, Any]:
    rng = random.Random(serial)
    leaves = [
        {"type": "boolean"},
        {"type": "integer", "minimum": -rng.randrange(50), "maximum": rng.randrange(500)},
        {"type": "string", "maxLength": rng.randint(1, 6)},
        {"type": "string", "pattern": f"^[a-f]{{1,{rng.randint(1, 3)}}}[0-9]$"},
        {"enum": ["red", "é", None, serial]},
    ]
    array = {"type": "array", "items": rng.choice(leaves), "maxItems": 2}
    properties = {f"k{serial}": rng.choice([*leaves, array]), "b": {"anyOf": rng.sample(leaves, 2)}}
    if rng.random() < LONG_SHARE:  # An engine's memory grows as a counted string is written.
        properties[f"k{serial}"] = {
            "type": "string",
            "minLength": 1_000,
            "maxLength": rng.randint(1_500, 2_500),
        }
    return {
        "type": "object",
        "properties": properties,
        "required": [f"k{serial}"],
        "additionalProperties": False,
    }


def bad_constraint(serial: int) -> Constraint:
    return [
        Constraint(regex=f"({serial}"),
        Constraint(regex=f"a{{{10_000_000 + serial}}}"),
        Constraint(json=f'{{"title": {serial}'),
        Constraint(json={"$ref": f"#/missing{serial}"}),
        Constraint(json={"type": "integer", "minimum": serial + 1, "maximum": serial}),
        Constraint(grammar=f"root ::= rule{serial}"),
        Constraint(grammar=f"start: rule{serial}"),
    ][serial % 7]


class Soak:
    """A scheduler whose model picks any token that the mask allows."""

    def __init__(self, manager: StructuredOutputManager, schemas: int) -> None:
        self.manager, self.rng = manager, random.Random(0)
        self.schemas = [make_schema(serial) for serial in range(schemas)]
        self.outcomes: Counter[str] = Counter()
        # Each request with its schema (None if it is bad), and the length at which it is aborted.
        self.live: dict[Request, tuple[Any, int | None]] = {}
        self.serial = 0

    def run(self, until: int) -> None:
        while self.serial < until or self.live:
            while self.serial < until and len(self.live) < BATCH:
                self._admit()
            ready = [request for request in list(self.live) if self._is_ready(request)]
            if ready:
                self._step(ready)
            elif self.live:
                self.manager.wait(next(iter(self.live)))

    def _admit(self) -> None:
        rng, self.serial = self.rng, self.serial + 1
        # Half of the requests go round all the schemas, and half go to a few popular ones.
        index = self.serial // 2 if self.serial % 2 else int(rng.expovariate(1 / 30))
        schema = None if rng.random() < BAD_SHARE else self.schemas[index % len(self.schemas)]
        constraint = Constraint(json=schema, max_whitespace=1) if schema else bad_constraint(self.serial)
        request = Request(str(self.serial), [0], constraint)
        self.manager.grammar_init(request)
        self.live[request] = schema, rng.randrange(6) if schema and rng.random() < ABORT_SHARE else None

    def _is_ready(self, request: Request) -> bool:
        """Ends the request if it is over."""
        schema, abort_at = self.live[request]
        status, length = self.manager.status(request), len(request.output_token_ids)
        if length == abort_at:
            outcome = "aborted"
        elif status is Status.FAILED:
            outcome = "wrong" if schema or "internal" in str(request.error) else "refused"
        elif status is Status.FINISHED:
            outcome = "valid" if schema and self._is_valid(request, schema) else "wrong"
        elif length > MAX_TOKENS:
            outcome = "wrong"
        else:
            return status is Status.READY
        self.outcomes[outcome] += 1
        del self.live[request]
        if self.rng.random() < 0.5:  # The others are just dropped.
            self.manager.release(request)
        return False

    def _step(self, requests: list[Request]) -> None:
        masks = self.manager.masks(requests)
        for request, row in zip(requests, masks.bitmask, strict=True):
            words = row.nonzero()[0]
            word = int(words[self.rng.randrange(len(words))])
            bits = int(row[word])
            bit = self.rng.choice([bit for bit in range(32) if bits >> bit & 1])
            request.append_output_token_ids([32 * word + bit])
            self.manager.advance(request)

    def _is_valid(self, request: Request, schema: Any) -> bool:
        text = self.manager.tokenizer.decode(
            request.output_token_ids[:-1], clean_up_tokenization_spaces=False
        )
        try:
            return bool(Draft202012Validator(schema).is_valid(json.loads(text)))
        except ValueError:
            return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--schemas", type=int, default=5_000)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--cache-mb", type=int, default=256, help="cache_bytes and shared_mask_bytes, each")
    options, tokenizer = parser.parse_args(), gpt2()
    threads, begin, rows = threading.active_count(), time.perf_counter(), []

    def note(label: str) -> None:
        counts = [soak.outcomes[outcome] for outcome in OUTCOMES]
        extra = threading.active_count() - threads
        stats = manager.stats()
        cached = stats.cache_bytes + stats.shared_mask_bytes >> 20
        memory = [cached, resident_megabytes(), workers_megabytes()]
        rows.append([label, *counts, extra, *memory, round(time.perf_counter() - begin)])

    room = options.cache_mb << 20
    with StructuredOutputManager(
        tokenizer, backend=options.backend, cache_bytes=room, shared_mask_bytes=room
    ) as manager:
        soak = Soak(manager, options.schemas)
        for until in np.linspace(0, options.requests, 11, dtype=int).tolist():
            soak.run(until)
            note(f"{until:,}")
    note("closed")
    header = ["requests", *OUTCOMES, "threads", "caches MB", "resident MB", "workers MB", "seconds"]
    print_table("Soak", header, rows)
    if soak.outcomes["wrong"] or threading.active_count() > threads:
        raise SystemExit("wrong output or a leaked thread")


if __name__ == "__main__":
    main()
