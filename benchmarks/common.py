"""What the benchmarks share: their data, their tokenizer and their tables."""

from __future__ import annotations

import argparse
import gc
import gzip
import json
import multiprocessing
import random
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import psutil

from structured_output import Constraint, Request, StructuredOutputManager

T = TypeVar("T")
GPT2 = "openai-community/gpt2"


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--data", type=Path, help="the folder of public data sets (see docs/performance.md)")
    return result


def read_lines(path: Path) -> list[Any]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def read_tool_lists(data: Path) -> dict[str, list[Any]]:
    return {path.stem: json.loads(path.read_text()) for path in sorted(data.glob("mcp-tools/*.json"))}


def drawn(items: Sequence[T], count: int, seed: object = 0) -> list[T]:
    return random.Random(str(seed)).sample(items, min(count, len(items)))


def written(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace").decode()


def gpt2() -> Any:
    from transformers import AutoTokenizer  # The llama.cpp benchmark runs without it.

    return AutoTokenizer.from_pretrained(GPT2, model_max_length=10**9)


def started(
    manager: StructuredOutputManager, constraint: Constraint, name: str = "r", **options: Any
) -> Request:
    request = Request(name, [0], constraint, **options)
    manager.grammar_init(request)
    manager.wait(request)
    return request


def freeze_heap() -> None:
    """Keeps what is loaded out of later collections, as vLLM does after start-up."""
    gc.collect()
    gc.freeze()


def in_new_process(call: Callable[..., T], *args: Any) -> T:
    """So that it finds no cache warm, and leaves none so. The arguments are inherited, not pickled."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(call(*args)))
    child.start()
    sender.close()  # Or `recv` would wait for ever on a child that has failed.
    try:
        return receiver.recv()
    finally:
        child.join()


def resident_megabytes() -> int:
    """Of this process alone."""
    return psutil.Process().memory_info().rss >> 20


def workers_megabytes() -> int:
    """Of the processes that compile. On Linux, a page that several share counts once in all."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.rss)
    return total >> 20


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
