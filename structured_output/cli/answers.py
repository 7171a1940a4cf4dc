"""Runs the prompts of `generate --input` as one batch, and writes a JSON line for each."""

from __future__ import annotations

import json
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from structured_output.cli.console import say, show_progress
from structured_output.cli.prompts import Line
from structured_output.errors import StructuredOutputError
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request

if TYPE_CHECKING:
    from structured_output.decoding import DecodeLoop, Generation

Answer = dict[str, Any]


def answers(
    lines: list[Line],
    add: Callable[[Line], Generation],
    loop: DecodeLoop,
    manager: StructuredOutputManager,
    batch_size: int,
) -> Iterator[tuple[int, Answer]]:
    """Each answer as soon as it is known, with the index of its line. A line starts when a place is free."""
    waiting = deque(enumerate(lines))
    running: dict[Generation, int] = {}
    while waiting or running:
        while waiting and len(running) < batch_size:
            index, line = waiting.popleft()
            try:
                if line.error is not None:
                    raise StructuredOutputError(line.error)
                running[add(line)] = index
            except StructuredOutputError as error:
                yield index, _answer(line, None, "error", str(error))
        for generation in loop.step():
            index = running.pop(generation)
            yield index, _finished(lines[index], generation, manager)


def write_answers(numbered: Iterable[tuple[int, Answer]], count: int) -> int:
    """Prints them in the order of their lines, and returns the exit status."""
    from tqdm import tqdm  # type: ignore[import-untyped]

    show_progress("")
    start, written = time.perf_counter(), 0
    early: dict[int, Answer] = {}
    reasons: Counter[str] = Counter()
    with tqdm(total=count, unit="prompt", disable=None) as bar:  # Only a terminal gets the bar.
        for index, answer in numbered:
            early[index] = answer
            reasons[answer["finish_reason"]] += 1
            bar.update()
            while written in early:
                bar.write(json.dumps(early.pop(written)), file=sys.stdout)
                sys.stdout.flush()
                written += 1
    say(
        f"{count} prompts in {time.perf_counter() - start:.1f} s: "
        f"{reasons['stop']} complete, {reasons['length']} truncated, {reasons['error']} failed"
    )
    return 0 if reasons["stop"] == count else 1


def why_incomplete(request: Request, error: Exception | None, max_tokens: int | None) -> str:
    length = len(request.output_token_ids)
    if error is not None:
        return f"the output failed after {length} tokens: {error}"
    if max_tokens is None or length < max_tokens:
        return f"the output was truncated at {length} tokens: the model's context is full"
    hint = "" if request.finish_within_budget else " or pass --finish-within-budget"
    return f"the output was truncated at {length} tokens; raise --max-tokens{hint}"


def _finished(line: Line, generation: Generation, manager: StructuredOutputManager) -> Answer:
    request, reason = generation.request, generation.finish_reason
    text = manager.text(request)
    error = None if reason == "stop" else why_incomplete(request, request.error, request.max_tokens)
    answer = _answer(line, text.answer, reason, error)
    if text.reasoning:
        answer["reasoning"] = text.reasoning
    if request.steered:
        answer["steered"] = True
    return answer


def _answer(line: Line, text: str | None, finish_reason: str | None, error: str | None) -> Answer:
    return {"line": line.number, **line.ids, "answer": text, "finish_reason": finish_reason, "error": error}
