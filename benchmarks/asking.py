"""The parts of the extraction benchmark that go through `Model`: typed answers and choices."""

from __future__ import annotations

import re
from operator import eq
from typing import Any, NamedTuple

from benchmarks import bookings, held_out_questions, orders, questions
from benchmarks import held_out_texts as held_out
from benchmarks.common import print_table
from benchmarks.facts import judged
from structured_output import Constraint
from structured_output.decoding import Model

FREE_TOKENS = 40


class Texts(NamedTuple):
    prompt: str
    """It names no key."""
    output: Any
    facts: tuple[str, ...]
    texts: list[tuple[str, tuple[Any, ...]]]


TEXTS = {
    "Orders": Texts("{}\n\nExtract the order.", orders.Order, orders.FACTS, orders.ORDERS),
    "Bookings": Texts("{}\n\nExtract the booking.", bookings.Booking, bookings.FACTS, bookings.BOOKINGS),
    "Visits, held out": Texts(held_out.VISIT_PROMPT, held_out.Visit, held_out.VISIT_FACTS, held_out.VISITS),
    "Flights, held out": Texts(
        held_out.FLIGHT_PROMPT, held_out.FLIGHT, held_out.FLIGHT_FACTS, held_out.FLIGHTS
    ),
}
QUESTIONS = {"choices": questions.TASKS, "held-out-choices": held_out_questions.TASKS}
WAYS_TO_CHOOSE: dict[str, dict[str, Any]] = {
    "`choose`": {},
    "With `reply_tokens=0`": {"reply_tokens": 0},
    "Masks": {"score_choices": False},
}


def print_answers(model: Model, max_tokens: int, *, verbose: bool) -> None:
    """A fact is made up if its key has a value and the text states none."""
    rows = []
    for name, sample in TEXTS.items():
        prompts = [sample.prompt.format(text) for text, _ in sample.texts]
        wanted = [dict(zip(sample.facts, facts, strict=True)) for _, facts in sample.texts]
        unstated = sum(fact is None for facts in wanted for fact in facts.values())
        row: list[Any] = [name, len(wanted) * len(sample.facts) - unstated, unstated]
        for output, describe in (sample.output, True), (Constraint(json=sample.output), False):
            answers = model.ask_all(prompts, output, describe=describe, max_tokens=max_tokens)
            outcomes = [
                judged(answer.text, facts, has_ended=answer.finish_reason == "stop", notes=[])
                for answer, facts in zip(answers, wanted, strict=True)
            ]
            right = sum(len(each.right) for each in outcomes)
            row.append(f"{right} ({sum(each.made_up for each in outcomes)})")
            if verbose:
                print(name, describe, *(repr(answer.text) for answer in answers), sep="\n  ", flush=True)
        rows.append(row)
    print_table(
        "Through `Model.ask`: facts right (facts made up)",
        ["Texts", "Stated", "Not stated", "By default", "Masks alone"],
        rows,
    )


def first_named(text: str, choices: list[str]) -> str | None:
    found = re.search(rf"\b(?:{'|'.join(map(re.escape, choices))})", text, re.IGNORECASE)
    return next(choice for choice in choices if choice.lower() == found[0].lower()) if found else None


def print_choices(model: Model, part: str, *, verbose: bool) -> None:
    rows = [[name, *_count_right(model, task, verbose=verbose)] for name, task in QUESTIONS[part].items()]
    rows.append(["All", *map(sum, list(zip(*rows, strict=True))[1:])])
    print_table(f"Right answers: {part}", ["Task", "Questions", *WAYS_TO_CHOOSE, "No constraint"], rows)


def _count_right(model: Model, task: questions.Task, *, verbose: bool) -> list[int]:
    """With no constraint, the answer is the first choice that the model's text names."""
    prompts, constraint = list(map(task.prompt.format, task.answers)), Constraint(choice=task.choices)
    ways: list[list[str | None]] = [
        [answer.value for answer in model.ask_all(prompts, constraint, **options)]
        for options in WAYS_TO_CHOOSE.values()
    ]
    free = [answer.text for answer in model.ask_all(prompts, max_tokens=FREE_TOKENS)]
    ways.append([first_named(text, task.choices) for text in free])
    if verbose:
        print(*zip(prompts, *ways, free, strict=True), sep="\n", flush=True)
    return [len(prompts), *(sum(map(eq, way, task.answers.values())) for way in ways)]
