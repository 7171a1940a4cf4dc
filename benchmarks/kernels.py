"""Time masking beside xgrammar's kernels and `fill_`: python -m benchmarks.kernels [--device cuda]

The masks are real: xgrammar's, at every token of some JSON documents. On the CPU all run on one thread,
and a second table gives the host's share of `prepare` for a GPU. On CUDA, one times `sampling` too.
"""

import argparse
import json
import random
import statistics
import time
from collections.abc import Callable
from contextlib import nullcontext
from unittest import mock

import torch
import xgrammar
from transformers import AutoTokenizer

from benchmarks.common import print_table
from structured_output import Masks, kernels
from structured_output.sampling import keep_top, sampling_masks, top_logprobs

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


def hot_rows(rows: list[bytes], own_size: int, vocab_size: int) -> list[bytes]:
    """The masks repeated or cut to `vocab_size` tokens. Equal rows are one object, as on hot traffic."""
    resized = {}
    for row in set(rows):
        bits = sum(int.from_bytes(row, "little") << start for start in range(0, vocab_size, own_size))
        resized[row] = (bits % (1 << vocab_size)).to_bytes(4 * -(-vocab_size // 32), "little")
    return [resized[row] for row in rows]


class Step:
    """A request for each row. Every `masks()` is a new object, as the manager's would be."""

    def __init__(self, packed: list[bytes], vocab_size: int) -> None:
        self.first_rows = {str(row): row for row in range(len(packed))}
        self.shape = (len(packed), vocab_size)
        self._packed = packed
        self._windows = {request_id: range(row, row + 1) for request_id, row in self.first_rows.items()}

    def masks(self) -> Masks:
        return Masks(self._packed, self._windows, [], self.shape[1])

    def apply(self, logits: torch.Tensor) -> None:
        self.masks().apply(logits, self.first_rows)


def median_us(calls: list[Callable], source: torch.Tensor, repeats: int) -> list[float]:
    """Until the device is done. The calls take turns on fresh logits, so that noise falls on all alike."""
    wait = torch.cuda.synchronize if source.is_cuda else lambda: None
    logits = source.clone()
    times: list[list[float]] = [[] for _ in calls]
    turns, rng = list(zip(calls, times, strict=True)), random.Random(0)
    for _ in range(repeats):
        rng.shuffle(turns)  # A call is quicker after one that has brought its code into the cache.
        for call, taken in turns:
            logits.copy_(source)
            wait()
            start = time.perf_counter()
            call(logits)
            wait()
            taken.append(1e6 * (time.perf_counter() - start))
    return [statistics.median(taken) for taken in times]


def race(calls: list[Callable], source: torch.Tensor, repeats: int) -> list[float]:
    """The times of ways to mask, once they are seen to agree, and then that of `fill_`."""
    calls[0](expected := source.clone())
    for call in calls[1:]:
        call(actual := source.clone())
        if not torch.equal(actual, expected):
            raise RuntimeError(f"the kernels disagree in {source.dtype}")
    return median_us([*calls, lambda logits: logits.fill_(-torch.inf)], source, repeats)


def cpu_line(step: Step, dtype: str, repeats: int) -> list[object]:
    source = torch.randn(step.shape).to(getattr(torch, dtype))
    dense = torch.from_numpy(step.masks().bitmask)

    def xgrammars(logits: torch.Tensor) -> None:
        xgrammar.apply_token_bitmask_inplace(logits, dense, vocab_size=step.shape[1], backend="cpu")

    calls = [step.apply, step.masks().prepare(step.first_rows, like=source).apply, xgrammars]
    ours, prepared, theirs, fill = times = race(calls, source, repeats)
    ratios = [f"{theirs / ours:.1f}×", f"{ours / fill:.2f}×", f"{prepared / fill:.2f}×"]
    return [dtype, len(source), *(f"{each:,.0f}" for each in times), *ratios]


def cuda_line(step: Step, dtype: str, repeats: int) -> list[object]:
    source = torch.randn(step.shape, device="cuda").to(getattr(torch, dtype))
    pinned = torch.from_numpy(step.masks().bitmask).pin_memory()
    resident = pinned.cuda()

    def with_upload(logits: torch.Tensor) -> None:
        xgrammar.apply_token_bitmask_inplace(logits, pinned.cuda(non_blocking=True), backend="triton")

    def kernel_alone(logits: torch.Tensor) -> None:
        xgrammar.apply_token_bitmask_inplace(logits, resident, backend="triton")

    calls = [step.apply, with_upload, step.masks().prepare(step.first_rows, like=source).apply, kernel_alone]
    ours, theirs, prepared, their_kernel, _ = times = race(calls, source, repeats)
    ratios = [f"{theirs / ours:.2f}×", f"{their_kernel / prepared:.2f}×"]
    return [dtype, len(source), *(f"{each:,.0f}" for each in times), *ratios]


def sampling_lines(source: torch.Tensor, repeats: int) -> list[list[object]]:
    sampled = source.argmax(dim=1)
    calls = {
        "`topk(50)`": lambda logits: logits.topk(50),
        "`keep_top(top_k=50)`": lambda logits: keep_top(logits, top_k=50),
        "`keep_top(top_k=50, top_p=0.95)`": lambda logits: keep_top(logits, top_k=50, top_p=0.95),
        "`keep_top(top_p=0.95)`": lambda logits: keep_top(logits, top_p=0.95),
        "`sampling_masks`": sampling_masks,
        "`top_logprobs(count=5)`": lambda logits: top_logprobs(logits, sampled, 5),
    }
    times = median_us(list(calls.values()), source, repeats)
    lines: list[list[object]] = []
    for (name, call), taken in zip(calls.items(), times, strict=True):
        logits = source.clone()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call(logits)
        extra = torch.cuda.max_memory_allocated() - before
        lines.append([name, f"{taken:,.0f}", f"{taken / times[0]:.2f}×", f"{extra / 1e6:,.0f}"])
    return lines


class HostOnly:
    """In place of `kernels.gpu.Gpu`: all of the host's work but the calls to CUDA."""

    selected = nullcontext

    def stream(self) -> "HostOnly":
        return self

    def record_event(self) -> None:
        pass

    def allocate(self, words: int) -> torch.Tensor:
        return torch.empty(words, dtype=torch.int32)

    def upload(self, parts: list[bytes], target: torch.Tensor) -> None:
        from structured_output.kernels.gpu import write_parts

        write_parts(parts, torch.empty_like(target))


def host_lines(steps: list[Step], repeats: int) -> list[list[object]]:
    from structured_output.kernels.cuda import CudaKernel  # It needs Triton, which the first table does not.

    kernel = CudaKernel(HostOnly())
    times: dict[Step, list[float]] = {step: [] for step in steps}
    with mock.patch("structured_output.masks.kernel_for", lambda device: kernel):
        for step in steps * (50 * repeats):
            like = torch.empty(()).expand(step.shape)
            start = time.perf_counter()
            step.masks().prepare(step.first_rows, like=like)
            times[step].append(1e6 * (time.perf_counter() - start))
    return [
        [step.shape[0], f"{statistics.median(taken):.1f}", f"{20 + 0.2 * step.shape[0]:.1f}"]
        for step, taken in times.items()
    ]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--tokenizer", default="openai-community/gpt2")
    parser.add_argument("--vocab-size", type=int, help="default: the tokenizer's, and 131072 on CUDA")
    parser.add_argument("--rows", type=int, nargs="+", help="default: 8 64 256, and 1024 too for a GPU")
    parser.add_argument("--repeats", type=int, default=41)
    args = parser.parse_args(argv)
    on_cuda = args.device == "cuda"
    if on_cuda and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device")

    torch.set_num_threads(1)
    kernels.warm_up()
    tokenizer = AutoTokenizer.from_pretrained(args.tokenizer)
    vocab_size = args.vocab_size or (131_072 if on_cuda else len(tokenizer))
    counts = args.rows or [8, 64, 256, 1024]
    rows = hot_rows(real_rows(tokenizer, max(counts)), len(tokenizer), vocab_size)
    steps = [Step(rows[:count], vocab_size) for count in counts]
    dense_share = statistics.mean(int.from_bytes(row).bit_count() > vocab_size / 2 for row in rows)
    print(f"{vocab_size:,} tokens; {dense_share:.0%} of the rows allow most of them. Medians in µs.")
    if on_cuda:
        report_cuda(steps, args.repeats)
    else:
        report_cpu(steps if args.rows else steps[:-1], args.repeats)
        header = ["rows", "`prepare`", "target: 20 and 0.2 a row"]
        lines = host_lines(steps, args.repeats)
        print_table("The host's share of `prepare` for a GPU that holds the rows", header, lines)


def report_cpu(steps: list[Step], repeats: int) -> None:
    header = ["dtype", "rows", "`Masks.apply`", "prepared `apply`", "xgrammar", "`fill_`"]
    header += ["xgrammar / ours", "ours / `fill_`", "prepared / `fill_`"]
    lines = [cpu_line(step, dtype, repeats) for dtype in ("float32", "float16", "bfloat16") for step in steps]
    print_table("Masking on the CPU", header, lines)


def report_cuda(steps: list[Step], repeats: int) -> None:
    header = ["dtype", "rows", "`Masks.apply`", "xgrammar: upload and Triton", "prepared `apply`"]
    header += ["xgrammar's kernel alone", "`fill_`", "xgrammar / ours", "its kernel / prepared"]
    lines = [cuda_line(step, dtype, repeats) for dtype in ("bfloat16", "float32") for step in steps]
    print_table(f"Masking on {torch.cuda.get_device_name()}", header, lines)
    source = torch.randn(256, steps[0].shape[1], device="cuda")
    title = f"Sampling from 256 rows of float32, which take {source.nbytes / 1e6:,.0f} MB"
    print_table(title, ["call", "µs", "time / `topk`", "extra MB"], sampling_lines(source, repeats))


if __name__ == "__main__":
    main()
