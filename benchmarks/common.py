"""What the benchmarks share: their data, their tokenizer and their tables."""

from __future__ import annotations

import argparse
import gc
import gzip
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from structured_output import Constraint, Request, StructuredOutputManager


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--data", type=Path, help="the folder of public data sets (see docs/performance.md)")
    return result


def read_lines(path: Path) -> list[Any]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def gpt2() -> Any:
    return AutoTokenizer.from_pretrained("openai-community/gpt2", model_max_length=10**9)


def started(
    manager: StructuredOutputManager, constraint: Constraint, name: str = "r", **options: Any
) -> Request:
    request = Request(name, [0], constraint, **options)
    manager.grammar_init(request)
    manager.wait(request)
    return request


def freeze_heap() -> None:
    """Keeps what is loaded out of later collections, as a server does after start-up (docs/operations.md)."""
    gc.collect()
    gc.freeze()


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
