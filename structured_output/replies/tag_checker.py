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
from structured_output.tokens.lexicon import Lexicon

_VALUE = as_bytes("\ud800")
"""How each placeholder starts. No real text holds a surrogate."""


class TagChecker:
    """Walks the text through an outline of the tag, in which a placeholder stands for each schema.

    Where the outline allows a placeholder, the value that starts there in the text is validated. If it is
    valid, the walk takes the placeholder and goes on from the value's end.

    Until it is first used it holds only plain data and frozen rules, so it can leave a compile worker.
    """

    def __init__(self, tag: Any, style: Style, vocabulary: Lexicon, limits: Limits) -> None:
        self._limits = limits
        self._style = style
        self._parts: dict[bytes, SchemaPart] = {}
        self._judges: dict[bytes, Judge] = {}

        def placeholder(part: SchemaPart) -> Symbol:
            name = f"\ud800{len(self._parts)}\ud801"
            self._parts[as_bytes(name)] = part
            self._judge_of(part)  # Raises now for a schema that could not be checked later.
            return literal(name)

        outline = Rule([(TagReader(tag, placeholder, vocabulary, limits).symbol,)])
        settle(outline)
        self._outline = freeze(outline)

    def _judge_of(self, part: SchemaPart) -> Judge:
        return Judge(part.root(self._limits), part.within(self._style), self._limits)

    def problem(self, text: str) -> str | None:
        """None if some reading of `text` has only valid values."""
        try:
            return self._problem(Recogniser(self._outline, as_count(self._limits.max_work)), text)
        except LimitError:
            return "the structural tag is too ambiguous for its output to be checked"
        except RecursionError:
            return "the output is nested too deeply to be checked"

    def _problem(self, rules: Recogniser, text: str) -> str | None:
        # For each index of the text, where in the outline the walks that reach it stand.
        positions = defaultdict(lambda: REFUSED, {0: START})
        reason = "the output does not fit its structural tag"
        for index in range(len(text) + 1):
            # Arguments may be no text at all, and then lead to a new position at the same index.
            seen = REFUSED
            while positions[index] != seen:
                seen = positions[index]
                for after, ends, problem in self._values_at(rules, seen, text, index):
                    if problem:
                        reason = problem
                        continue
                    for end in ends:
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
        for name, part in self._parts.items():
            if (after := rules.after(position, name)) == REFUSED:
                continue
            if name not in self._judges:
                self._judges[name] = self._judge_of(part)
            judge = self._judges[name]
            for value, ends in readings_in(part.style, judge, text, index):
                if usable := [end for end in ends if _may_go_on(rules, after, text[end : end + 1])]:
                    yield after, usable, judge.problem(value)


def _may_go_on(rules: Recogniser, position: int, char: str) -> bool:
    """With `char`, or with the end of the text if it is empty, or with another value."""
    takes_char = rules.after(position, char.encode()) != REFUSED if char else rules.is_complete(position)
    return takes_char or rules.after(position, _VALUE) != REFUSED
