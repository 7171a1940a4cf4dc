"""Finds the values in a structural tag's finished output, and validates them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from structured_output._core import REFUSED, START, LimitError, Recogniser
from structured_output.constraints.schema.judge import Judge
from structured_output.constraints.schema.style import Style
from structured_output.constraints.tags.tag_reader import SchemaPart, TagReader
from structured_output.language.freezing import as_bytes, freeze
from structured_output.language.rules import Rule, Symbol, settle
from structured_output.language.terms import literal
from structured_output.limits import Limits, as_count
from structured_output.replies.tag_values import readings_in
from structured_output.tokens.vocabulary import ModelVocabulary

_VALUE = as_bytes("\ud800")
"""How each placeholder starts. No real text holds a surrogate."""


class TagChecker:
    """Reads the text with each schema replaced by a placeholder that only a valid value can pass."""

    def __init__(self, tag: Any, style: Style, vocabulary: ModelVocabulary, limits: Limits) -> None:
        self._limits = limits
        self._parts: dict[bytes, tuple[str, Judge]] = {}

        def placeholder(part: SchemaPart) -> Symbol:
            name = f"\ud800{len(self._parts)}\ud801"
            self._parts[as_bytes(name)] = part.style, Judge(part.root(limits), part.within(style), limits)
            return literal(name)

        outline = Rule([(TagReader(tag, placeholder, vocabulary, limits).symbol,)])
        settle(outline)
        self._outline = freeze(outline)

    def problem(self, text: str) -> str | None:
        """None if some reading of `text` has only valid values."""
        try:
            return self._problem(Recogniser(self._outline, as_count(self._limits.max_work)), text)
        except LimitError:
            return "the structural tag is too ambiguous for its output to be checked"
        except RecursionError:
            return "the output is nested too deeply to be checked"

    def _problem(self, rules: Recogniser, text: str) -> str | None:
        positions = defaultdict(lambda: REFUSED, {0: START})
        reason = "the output does not fit its structural tag"
        for index in range(len(text) + 1):
            # Arguments may be no text at all, and then lead to a new position at the same index.
            seen = REFUSED
            while positions[index] != seen:
                seen = positions[index]
                for after, ends, problem in self._values_at(rules, seen, text, index):
                    reason = problem or reason
                    for end in () if problem else ends:
                        positions[end] = rules.either(positions[end], after)
            if index < len(text):
                following = rules.after(positions.pop(index), text[index].encode())
                positions[index + 1] = rules.either(positions[index + 1], following)
        return None if rules.is_complete(positions[len(text)]) else reason

    def _values_at(
        self, rules: Recogniser, position: int, text: str, index: int
    ) -> Iterator[tuple[int, list[int], str | None]]:
        """For each value that may start here: the position after it, where it may end, and its problem."""
        if rules.after(position, _VALUE) == REFUSED:
            return
        for name, (style, judge) in self._parts.items():
            if (after := rules.after(position, name)) == REFUSED:
                continue
            for value, ends in readings_in(style, judge, text, index):
                if usable := [end for end in ends if _may_go_on(rules, after, text[end : end + 1])]:
                    yield after, usable, judge.problem(value)


def _may_go_on(rules: Recogniser, position: int, char: str) -> bool:
    """With `char`, or with the end of the text if it is empty, or with another value."""
    takes_char = rules.after(position, char.encode()) != REFUSED if char else rules.is_complete(position)
    return takes_char or rules.after(position, _VALUE) != REFUSED
