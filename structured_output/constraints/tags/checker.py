"""Finds the values in a structural tag's finished output, and validates them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from math import inf
from typing import Any

from structured_output.constraints.schema.document import Node
from structured_output.constraints.schema.solver import Solver
from structured_output.constraints.schema.validator import Validator
from structured_output.constraints.tags.reader import SchemaPart, TagReader
from structured_output.constraints.tags.readings import readings_in
from structured_output.language.positions import Bottom, LostError, Position, advance, is_complete
from structured_output.language.rules import Rule, Symbol, settle
from structured_output.language.terms import literal
from structured_output.limits import Limits
from structured_output.pacing import clocks
from structured_output.tokens.vocabulary import Vocabulary


class TagChecker:
    """Reads the text with each schema replaced by a placeholder that only a valid value can pass."""

    def __init__(self, tag: Any, schemas: list[Node], vocabulary: Vocabulary, limits: Limits) -> None:
        self._limits = limits
        self._parts: dict[str, tuple[str, Node, Validator]] = {}
        roots = {root.pointer: root for root in schemas}

        def placeholder(part: SchemaPart) -> Symbol:
            # No real text holds a surrogate.
            name, root = f"\ud800{len(self._parts)}\ud801", roots[part.pointer]
            self._parts[name] = part.style, root, Validator(root, limits)
            return literal(name)

        self._outline = Rule([(TagReader(tag, placeholder, vocabulary, limits).symbol,)])
        settle(self._outline)

    def problem(self, text: str) -> str | None:
        """None if some reading of `text` has only valid values."""
        try:
            with clocks(run=self._limits.mask_seconds < inf):
                return self._problem(text)
        except LostError:
            return "the structural tag is too ambiguous for its output to be checked"
        except RecursionError:
            return "the output is nested too deeply to be checked"

    def _problem(self, text: str) -> str | None:
        positions: defaultdict[int, Position] = defaultdict(frozenset)
        positions[0] = frozenset([Bottom().push(self._outline)])
        reason = "the output does not fit its structural tag"
        for index in range(len(text) + 1):
            # Arguments may be no text at all, and then lead to a new position at the same index.
            seen: Position = frozenset()
            while fresh := positions[index] - seen:
                seen |= fresh
                for after, ends, problem in self._values_at(fresh, text, index):
                    reason = problem or reason
                    for end in () if problem else ends:
                        positions[end] |= after
            if index < len(text):
                positions[index + 1] |= advance(positions.pop(index), text[index])
        return None if is_complete(positions[len(text)]) else reason

    def _values_at(
        self, position: Position, text: str, index: int
    ) -> Iterator[tuple[Position, list[int], str | None]]:
        """For each value that may start here: the position after it, where it may end, and its problem."""
        for name, (style, root, validator) in self._parts.items() if advance(position, "\ud800") else ():
            after = advance(position, name)
            for value, ends in readings_in(style, root, Solver(self._limits), text, index) if after else ():
                if usable := [end for end in ends if _may_go_on(after, text[end : end + 1])]:
                    yield after, usable, validator.problem(value)


def _may_go_on(position: Position, char: str) -> bool:
    """With `char`, or with the end of the text if it is empty, or with another value."""
    return bool((advance(position, char) if char else is_complete(position)) or advance(position, "\ud800"))
