"""Checks that sharing changes no mask: random walks with rejected drafts, with sharing on and off."""

from __future__ import annotations

import json
import random

from benchmarks import traffic
from benchmarks.common import gpt2, parser, print_table, read_lines, started
from structured_output import Constraint, Status, StructuredOutputManager
from structured_output.testing import random_token

REQUESTS, STEPS, DRAFTS = 4, 12, 3


def compare(
    on: StructuredOutputManager, off: StructuredOutputManager, schema: str, rng: random.Random
) -> tuple[int, int]:
    """The rows compared, and how many of them differ."""
    constraint = Constraint(json=schema)
    pairs = [(started(on, constraint, str(i)), started(off, constraint, str(i))) for i in range(REQUESTS)]
    compared = differing = 0
    for _ in range(STEPS):
        pairs = [pair for pair in pairs if off.status(pair[1]) is Status.READY]
        paths = {}
        for _, plain in pairs:
            twin, known = off.fork(plain, "twin"), len(plain.all_token_ids)
            for _ in range(DRAFTS):
                twin.append_output_token_ids([random_token(off, twin, rng)])
                off.advance(twin)
            paths[plain.request_id] = twin.all_token_ids[known:]
        drafts = {
            name: [t if rng.random() < 0.9 else rng.randrange(200) for t in path]
            for name, path in paths.items()
        }
        shared_rows, plain_rows = (
            m.masks([pair[i] for pair in pairs], drafts).bitmask for i, m in enumerate((on, off))
        )
        compared += len(plain_rows)
        differing += int((shared_rows != plain_rows).any(axis=1).sum())
        for shared, plain in pairs:
            plain.append_output_token_ids(kept := paths[plain.request_id][: rng.randint(0, DRAFTS)])
            off.advance(plain)
            plain.append_output_token_ids(last := random_token(off, plain, rng))
            shared.append_output_token_ids([*kept, last])
            differing += on.advance(shared) != off.advance(plain)
    return compared, differing


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--limit", type=int, help="use only the first schemas")
    args, tokenizer, rng = arguments.parse_args(), gpt2(), random.Random(0)
    if args.data:
        schemas = [json.dumps(case["schema"]) for case in read_lines(args.data / "maskbench.jsonl.gz")]
    else:
        schemas = [document.source for document in traffic.load("cold", None, tokenizer)]
    with (
        StructuredOutputManager(tokenizer) as on,
        StructuredOutputManager(tokenizer, shared_mask_bytes=0) as off,
    ):
        results = [compare(on, off, schema, rng) for schema in schemas[: args.limit]]
    compared, differing = map(sum, zip(*results, strict=True))
    print_table(
        "Sharing on and off",
        ["Schemas", "Rows compared", "Rows that differ"],
        [[len(results), compared, differing]],
    )
    raise SystemExit(differing > 0)


if __name__ == "__main__":
    main()
