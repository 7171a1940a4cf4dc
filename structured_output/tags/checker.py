"""Finds the JSON values in a structural tag's finished output, and validates them."""

from __future__ import annotations

import json
from collections import defaultdict
from typing import Any

from structured_output.language.positions import Bottom, LostError, Position, advance, is_complete
from structured_output.language.rules import Rule, Symbol, settle
from structured_output.language.terms import literal
from structured_output.limits import Limits
from structured_output.schema.validator import Validator
from structured_output.tags.reader import TagReader
from structured_output.vocabulary import Vocabulary

_decoder = json.JSONDecoder()


class TagChecker:
    """Reads the text with each schema replaced by a placeholder that only a valid value can pass."""

    def __init__(
        self, tag: Any, validators: dict[str, Validator], vocabulary: Vocabulary, limits: Limits
    ) -> None:
        self._validators: dict[str, Validator] = {}

        def placeholder(schema: Any, pointer: str, cap: int | None) -> Symbol:
            # No real text holds a surrogate.
            name = f"\ud800{len(self._validators)}\ud801"
            self._validators[name] = validators[pointer]
            return literal(name)

        self._outline = Rule([(TagReader(tag, placeholder, vocabulary, limits).symbol,)])
        settle(self._outline)

    def problem(self, text: str) -> str | None:
        """None if some reading of `text` has only valid values."""
        positions: defaultdict[int, Position] = defaultdict(
            frozenset, {0: frozenset([Bottom().push(self._outline)])}
        )
        reason = "the output does not fit its structural tag"
        try:
            for index, char in enumerate(text):
                position = positions.pop(index, frozenset())
                positions[index + 1] |= advance(position, char)
                for name, validator in self._validators.items() if advance(position, "\ud800") else ():
                    if (after := advance(position, name)) and (found := _value_at(text, index)):
                        if problem := validator.problem(found[0]):
                            reason = problem
                        else:
                            positions[found[1]] |= after
            return None if is_complete(positions[len(text)]) else reason
        except LostError:
            return "the structural tag is too ambiguous for its output to be checked"


def _value_at(text: str, index: int) -> tuple[Any, int] | None:
    try:
        return _decoder.raw_decode(text, index)
    except (ValueError, RecursionError):
        return None
