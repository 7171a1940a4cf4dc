"""Answers the lines of `generate --input`, and writes a JSON line for each."""

from __future__ import annotations

import json
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from structured_output.asking.answer import is_refused, refused
from structured_output.cli.console import say, show_progress
from structured_output.cli.prompts import Line
from structured_output.cli.remarks import remark_on
from structured_output.constraint import Constraint
from structured_output.decoding import Answer, Model
from structured_output.decoding.question import Question
from structured_output.errors import StructuredOutputError

Numbered = Iterator[tuple[int, Answer[Any]]]


def decoded(model: Model, lines: list[Line], question: Question, schema_options: dict[str, Any]) -> Numbered:
    """Each answer as soon as it is known, with its line's index. `schema_options` are for a line's schema."""
    batch, bad = model.start(question), []
    for index, line in enumerate(lines):
        try:
            batch.add(index, line.prompt(), _own_question(line, question, schema_options))
        except StructuredOutputError as error:
            bad.append((index, refused(error)))
    yield from batch.step()  # A fault common to all lines raises here, before any is written.
    yield from bad
    yield from batch


def write_answers(lines: list[Line], numbered: Iterable[tuple[int, Answer[Any]]]) -> int:
    """Prints them in the order of their lines, and returns the exit status."""
    from tqdm import tqdm  # type: ignore[import-untyped]

    show_progress("")
    start, written = time.perf_counter(), 0
    early: dict[int, Answer[Any]] = {}
    counts: Counter[str] = Counter()
    with tqdm(total=len(lines), unit="prompt", disable=None) as bar:  # Only a terminal gets the bar.
        for index, answer in numbered:
            early[index] = answer
            counts[answer.finish_reason] += 1
            counts["steered"] += answer.steered
            bar.update()
            while written in early:
                line, answer = lines[written], early.pop(written)
                bar.write(json.dumps(_fields(line, answer)), file=sys.stdout)
                sys.stdout.flush()
                remark_on(answer, f"line {line.number}: ")
                written += 1
    steered = f" ({counts['steered']} steered)" if counts["steered"] else ""
    say(
        f"{len(lines)} prompts in {time.perf_counter() - start:.1f} s: "
        f"{counts['stop']} complete{steered}, {counts['length']} truncated, {counts['error']} failed"
    )
    return 0 if counts["stop"] == len(lines) else 1


def _own_question(line: Line, common: Question, schema_options: dict[str, Any]) -> Question | None:
    """For a batch line that has settings of its own. A constraint flag wins over the line's."""
    options: Any = line.options()
    constraint = common.constraint
    if constraint is None and line.response_format is not None:
        constraint = Constraint.from_response_format(line.response_format, **schema_options)
    if not options and constraint is common.constraint:
        return None
    return Question(constraint, common.options | options)


def _fields(line: Line, answer: Answer[Any]) -> dict[str, Any]:
    fields = {
        "line": line.number,
        **line.ids,
        "answer": None if is_refused(answer) else answer.text,
        "finish_reason": answer.finish_reason,
        "error": answer.error and str(answer.error),
    }
    if answer.reasoning:
        fields["reasoning"] = answer.reasoning
    if answer.steered:
        fields["steered"] = True
    return fields
