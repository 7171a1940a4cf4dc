"""The answers of a constraint that has only a list of them: a choice, a `bool`, a `Literal` or an `Enum`."""

from __future__ import annotations

import json
import re
from enum import Enum
from typing import Any

from structured_output.constraint import Constraint, style_of
from structured_output.constraints.schema.cases import Case, Constant, Number, String
from structured_output.constraints.schema.judge import Judge
from structured_output.errors import StructuredOutputError
from structured_output.replies.parsing import JsonParser, parser_for

Choices = dict[str, tuple[str, ...]]
"""From each answer's text to the names that a model may give it. The model is told the first."""

_WORDS = {"true": ("yes", "true"), "false": ("no", "false"), "null": ("none", "null")}


def choices_of(constraint: Constraint | None) -> Choices | None:
    """None for any other constraint."""
    if constraint is None or constraint.kind not in ("choice", "json"):
        return None
    if constraint.kind == "choice":
        texts = json.loads(constraint.source)
        if any(re.search("[\ud800-\udfff]", text) for text in texts):
            raise StructuredOutputError("a choice is not valid UTF-8")
        return {text: (text,) for text in texts} or None
    try:
        texts = _all_texts(judge_of(constraint))
    except StructuredOutputError:
        return None  # The compile reports what is wrong with the schema.
    choices = {text: _names(text, constraint._type) for text in texts}
    names = [name for each in choices.values() for name in each]
    if len(set(names)) < len(names):  # As for `Literal[1, "1"]`.
        return {text: (text,) for text in texts}
    return choices or None


def judge_of(constraint: Constraint) -> Judge:
    parser = parser_for(constraint.kind, constraint.source, style_of(constraint))
    assert isinstance(parser, JsonParser)
    return parser.judge


def listed_texts(case: Case) -> list[str] | None:
    """Each value as JSON. None unless the case lists its values."""
    if isinstance(case, Constant):
        return [case.text]
    if isinstance(case, String) and case.among is not None:
        return [json.dumps(value, ensure_ascii=False) for value in case.among]
    if isinstance(case, Number) and case.among is not None:
        return [json.dumps(int(value) if case.whole else value) for value in case.among]
    return None


def _all_texts(judge: Judge) -> list[str]:
    texts: list[str] = []
    for case in judge.cases((judge.root,)):
        if (listed := listed_texts(case)) is None:
            return []
        texts += [text for text in listed if not case.loose or judge.problem(text) is None]
    return texts


def _names(text: str, kind: Any) -> tuple[str, ...]:
    if text in _WORDS:
        return _WORDS[text]
    value = json.loads(text)
    if isinstance(value, str):
        return (value,)
    if isinstance(kind, type) and issubclass(kind, Enum):
        # The number in `LOW = 1` says nothing to a model.
        return (*(name.lower() for name, member in kind.__members__.items() if member.value == value), text)
    return (text,)
