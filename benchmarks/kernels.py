"""Time `Masks.apply` on the CPU beside xgrammar's kernel and `fill_`: python -m benchmarks.kernels

The masks are real: xgrammar's, at every token of some JSON documents. All three run on one thread.
"""

import argparse
import json
import random
import statistics
import time
from collections.abc import Callable

import torch
import xgrammar
from transformers import AutoTokenizer

from structured_output import Masks, kernels

WORDS = "the parcel left our northern depot late on Tuesday and should reach you before noon".split()  # noqa: SIM905


def closed_object(**properties: dict) -> dict:
    return {"type": "object", "properties": properties, "required": list(properties)}


SCHEMA = closed_object(
    id={"type": "integer"},
    status={"enum": ["open", "shipped", "returned"]},
    note={"type": "string"},
    items={"type": "array", "items": closed_object(name={"type": "string"}, price={"type": "number"})},
)


def document(rng: random.Random) -> str:
    def words(most: int) -> str:
        return " ".join(rng.choices(WORDS, k=rng.randint(1, most)))

    items = [{"name": words(4), "price": rng.randrange(10_000) / 100} for _ in range(rng.randint(1, 3))]
    status = rng.choice(SCHEMA["properties"]["status"]["enum"])
    return json.dumps({"id": rng.randrange(10**6), "status": status, "note": words(30), "items": items})


def real_rows(tokenizer, count: int) -> list[bytes]:
    """Masks from random positions, as a batch of unrelated requests would have them."""
    rng = random.Random(0)
    info = xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=len(tokenizer))
    grammar = xgrammar.GrammarCompiler(info, max_threads=1).compile_json_schema(json.dumps(SCHEMA))
    bitmask = xgrammar.allocate_token_bitmask(1, len(tokenizer))
    all_tokens = (1 << len(tokenizer)) - 1  # xgrammar may set bits past the vocabulary.
    rows = []
    while len(rows) < 4 * count:
        matcher = xgrammar.GrammarMatcher(grammar)
        for token in tokenizer.encode(document(rng), add_special_tokens=False):
            matcher.fill_next_token_bitmask(bitmask)
            row = bitmask.numpy().tobytes()
            rows.append((int.from_bytes(row, "little") & all_tokens).to_bytes(len(row), "little"))
            if not matcher.accept_token(token):
                raise RuntimeError(f"xgrammar refused token {token} of a valid document")
    return rng.sample(rows, count)


def median_ms(calls: list[Callable], source: torch.Tensor, repeats: int) -> list[float]:
    """The calls take turns, each on freshly written logits, so that noise falls on all alike."""
    logits = source.clone()
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(repeats):
        for call, taken in zip(calls, times, strict=True):
            logits.copy_(source)
            start = time.perf_counter()
            call(logits)
            taken.append(1000 * (time.perf_counter() - start))
    return [statistics.median(taken) for taken in times]


def measure(packed: list[bytes], vocab_size: int, dtype: torch.dtype, repeats: int) -> list[float]:
    first_rows = {str(row): row for row in range(len(packed))}
    windows = {request_id: range(row, row + 1) for request_id, row in first_rows.items()}
    dense = torch.from_numpy(Masks(packed, windows, [], vocab_size).bitmask)

    def ours(logits: torch.Tensor) -> None:
        Masks(packed, windows, [], vocab_size).apply(logits, first_rows)

    def theirs(logits: torch.Tensor) -> None:
        xgrammar.apply_token_bitmask_inplace(logits, dense, vocab_size=vocab_size, backend="cpu")

    source = torch.randn(len(packed), vocab_size).to(dtype)
    ours(by_us := source.clone())
    theirs(by_them := source.clone())
    if not torch.equal(by_us, by_them):
        raise RuntimeError(f"the two kernels disagree in {dtype}")
    return median_ms([ours, theirs, lambda logits: logits.fill_(-torch.inf)], source, repeats)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", default="openai-community/gpt2")
    parser.add_argument("--rows", type=int, nargs="+", default=[8, 64, 256])
    parser.add_argument("--repeats", type=int, default=41)
    args = parser.parse_args(argv)

    torch.set_num_threads(1)
    kernels.warm_up()
    tokenizer = AutoTokenizer.from_pretrained(args.tokenizer)
    rows = real_rows(tokenizer, max(args.rows))
    dense_share = statistics.mean(int.from_bytes(row).bit_count() > len(tokenizer) / 2 for row in rows)
    print(f"{len(tokenizer):,} tokens; {dense_share:.0%} of the rows allow most of them.\n")
    print("| dtype | rows | `Masks.apply` | xgrammar | `fill_` | xgrammar / ours | ours / `fill_` |")
    print("|---|---|---|---|---|---|---|")
    for name in ("float32", "float16", "bfloat16"):
        for count in args.rows:
            ours, theirs, fill = measure(rows[:count], len(tokenizer), getattr(torch, name), args.repeats)
            print(
                f"| {name} | {count} | {ours:.2f} ms | {theirs:.2f} ms | {fill:.2f} ms "
                f"| {theirs / ours:.1f}× | {ours / fill:.2f}× |"
            )


if __name__ == "__main__":
    main()
