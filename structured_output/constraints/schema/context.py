"""What the parts of a schema's writer share."""

from __future__ import annotations

from abc import ABC, abstractmethod

from structured_output.constraints.schema.cases import Slot
from structured_output.constraints.schema.solver import Solver
from structured_output.constraints.schema.style import Style, punctuation
from structured_output.language.rules import Rule, Symbol
from structured_output.language.terms import Term
from structured_output.limits import Limits


class Context(ABC):
    """What masks cannot enforce is relaxed, and its pointer is noted in `unenforced`."""

    def __init__(self, style: Style, limits: Limits) -> None:
        self.style = style
        self.limits = limits
        self.marks = punctuation(style)
        self.solver = Solver(limits)
        self.unenforced: dict[str, None] = {}
        self._rules = 0

    @abstractmethod
    def value(self, slot: Slot) -> Term | Rule:
        """The symbol for the JSON values of `slot`."""

    def can_match(self, term: Term) -> bool:
        return self.style.bounds.allow(term)

    def rule(self, options: list[tuple[Symbol, ...]]) -> Rule:
        self.count_rules(1)
        return Rule(options)

    def count_rules(self, count: int) -> None:
        self._rules += count
        self.limits.check("max_rules", self._rules, "the grammar for this schema")

    def relax(self, pointers: tuple[str, ...]) -> None:
        if pointers:
            self.unenforced.update(dict.fromkeys(pointers))
