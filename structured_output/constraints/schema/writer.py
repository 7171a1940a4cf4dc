"""Writes the rules for a schema, one rule for each slot that holds containers."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from math import inf

from structured_output.constraints.schema.arrays import array_options
from structured_output.constraints.schema.cases import Array, Case, Constant, Number, Object, Slot, String
from structured_output.constraints.schema.document import Node, shorten
from structured_output.constraints.schema.numbers import has_no_number, number_term
from structured_output.constraints.schema.objects import object_options
from structured_output.constraints.schema.solver import Solver
from structured_output.constraints.schema.strings import string_term
from structured_output.constraints.schema.style import Style, punctuation
from structured_output.errors import StructuredOutputError
from structured_output.language.rules import Rule, Symbol
from structured_output.language.search import is_empty
from structured_output.language.terms import NOTHING, Term, alt, literal
from structured_output.limits import Limits
from structured_output.pacing import checkpoint


class Writer:
    """`can_match` says whether the engine can take a term; one that it cannot take is relaxed."""

    def __init__(self, root: Node, style: Style, limits: Limits, can_match: Callable[[Term], bool]) -> None:
        self.style, self.limits, self.can_match = style, limits, can_match
        self.marks = punctuation(style.max_whitespace)
        self.solver = Solver(limits)
        self.unenforced: dict[str, None] = {}
        self._root = root
        self._symbols: dict[Slot | int, Term | Rule] = {}
        self._queue: deque[tuple[Rule, list[Case], int]] = deque()
        self._depth = 0
        self._rules = 0

    def write(self) -> Rule:
        root = Rule([(self.value((self._root,)),)], is_json=True)
        while self._queue:
            rule, cases, self._depth = self._queue.popleft()
            self.limits.check("max_depth", self._depth, "the depth of the schema through its references")
            for case in cases:
                self.relax(case.loose)
                if isinstance(case, Object):
                    rule.options += object_options(case, self)
                elif isinstance(case, Array):
                    rule.options += array_options(case, self)
        return root

    def value(self, slot: Slot) -> Term | Rule:
        """The symbol for the values of `slot`. A rule's containers are filled in later."""
        symbol = self._symbols.get(slot)
        if symbol is None:
            cases = self.solver.cases(slot)
            # References to one definition share its list of cases, and so its rules.
            symbol = self._symbols.get(id(cases)) or self.symbol(cases)
            self._symbols[slot] = self._symbols[id(cases)] = symbol
        return symbol

    def rule(self, options: list[tuple[Symbol, ...]]) -> Rule:
        checkpoint()
        self._rules += 1
        if self._rules > self.limits.max_rules:
            self.limits.check("max_rules", self._rules, "the grammar for this schema")
        return Rule(options)

    def relax(self, pointers: tuple[str, ...]) -> None:
        if pointers:
            self.unenforced.update(dict.fromkeys(pointers))

    def symbol(self, cases: list[Case]) -> Term | Rule:
        scalars = [self.scalar(case) for case in cases if not isinstance(case, Array | Object)]
        terms = [term for term in scalars if term is not NOTHING]
        if len(terms) > 1:
            # Open strings stay apart: llguidance is fast on them only as whole lexemes.
            bounded = alt(term for term in terms if term.longest < 200)
            terms = [term for term in terms if term.longest >= 200] + [bounded] * (bounded is not NOTHING)
        if len(scalars) == len(cases) and len(terms) < 2:
            return terms[0] if terms else NOTHING
        rule = self.rule([(term,) for term in dict.fromkeys(terms)])
        self._queue.append(
            (rule, [case for case in cases if isinstance(case, Array | Object)], self._depth + 1)
        )
        return rule

    def scalar(self, case: Constant | Number | String) -> Term:
        loose: tuple[str, ...] = ()
        if isinstance(case, Constant):
            term = literal(case.text)
        elif isinstance(case, Number):
            term, loose = number_term(case, self.style.max_digits)
            if not self.can_match(term):
                loose = tuple(pointer for _, pointer in case.steps)
                term, _ = number_term(case._replace(steps=()), self.style.max_digits)
        else:
            term = string_term(case)
            while not self.can_match(term):
                case, dropped = _simpler(case)
                term, loose = string_term(case), loose + dropped
        if is_empty(term):
            return NOTHING
        self.relax(case.loose + loose)
        return term

    def unsatisfiable(self) -> StructuredOutputError:
        """Names the innermost required part that has no value. Call it after the rules are settled."""
        slot: Slot = (self._root,)
        pointer, seen = self._root.pointer, set()
        while slot not in seen:
            seen.add(slot)
            pointer = next(
                (node.pointer for node in slot if isinstance(node, Node) and node.pointer), pointer
            )
            needed: list[Slot] = []
            for case in self.solver.cases(slot):
                if isinstance(case, Object):
                    needed += map(case.slot, case.required)
                elif isinstance(case, Array):
                    needed += map(case.item, range(min(case.low, len(case.prefix) + 1)))
            slot = next((part for part in needed if self._symbols.get(part, NOTHING).shortest == inf), slot)
        numbers = (case for case in self.solver.cases(slot) if isinstance(case, Number))
        cap = f" within max_digits={self.style.max_digits}" * (not all(map(has_no_number, numbers)))
        where = shorten(pointer) or "the root"
        return StructuredOutputError(f"unsatisfiable schema: no value fits at {where}{cap}")


def _simpler(case: String) -> tuple[String, tuple[str, ...]]:
    """`case` with one limit less, and that limit's pointers."""
    if len(case.shapes) == 1 and (case.low or case.high < inf):
        return case._replace(low=0, high=inf), case.lengths
    return case._replace(shapes=case.shapes[:-1]), (case.shapes[-1][1],)
