"""Writes the rules for a schema, one rule for each slot that holds containers."""

from __future__ import annotations

from collections import deque
from math import inf

from structured_output.constraints.schema.arrays import array_options
from structured_output.constraints.schema.cases import Array, Case, Constant, Number, Object, Slot, String
from structured_output.constraints.schema.context import Context
from structured_output.constraints.schema.document import Node
from structured_output.constraints.schema.numbers import number_term
from structured_output.constraints.schema.objects import Marks, member_options, names_of, with_all_keys
from structured_output.constraints.schema.other_keys import other_member, with_few_keys_named
from structured_output.constraints.schema.solver import Solver
from structured_output.constraints.schema.strings import quote, string_term
from structured_output.constraints.schema.style import Style
from structured_output.constraints.schema.unsatisfiable import why_no_value
from structured_output.errors import StructuredOutputError
from structured_output.language.rules import Rule, Symbol, settle
from structured_output.language.search import is_empty
from structured_output.language.terms import NOTHING, Term, alt, literal
from structured_output.limits import Limits

_CONTAINERS = (Array, Object)


class Writer(Context):
    def __init__(self, root: Node, style: Style, limits: Limits) -> None:
        super().__init__(style, limits)
        self._root = root
        self._choosing = self.solver
        if style.infer_types or style.whole_patterns or style.strict:
            self._choosing = Solver(limits, choosing=style, exact=self.solver)
        self._symbols: dict[Slot | int, Term | Rule] = {}
        self._as_written: dict[int, list[Case]] = {}
        self._queue: deque[tuple[Rule, list[Case], int]] = deque()
        self._depth = 0

    def write(self) -> Rule:
        root = Rule([(self.value((self._root,)),)], has_distinct_terms=True)
        while self._queue:
            rule, cases, self._depth = self._queue.popleft()
            self.limits.check("max_depth", self._depth, "the depth of the schema through its references")
            for case in cases:
                self.relax(case.loose)
                if isinstance(case, Object):
                    rule.options += self._object_options(case)
                elif isinstance(case, Array):
                    rule.options += array_options(case, self)
        return root

    def value(self, slot: Slot) -> Term | Rule:
        """The symbol for the values of `slot`. A rule's containers are filled in later."""
        symbol = self._symbols.get(slot)
        if symbol is None:
            cases = self.cases(slot)
            # References to one definition share its list of cases, and so its rules.
            symbol = self._symbols.get(id(cases)) or self.symbol(cases)
            self._symbols[slot] = self._symbols[id(cases)] = symbol
        return symbol

    def cases(self, slot: Slot) -> list[Case]:
        """The cases to write. Slots with the same values often get the very same list."""
        cases = self._choosing.cases(slot)
        if not cases or (self.style.whole_patterns and self._has_lost_strings(cases)):
            cases = self.solver.cases(slot)  # The style gives way where it leaves no value.
        written = self._as_written.get(id(cases))
        if written is None:
            written = self._as_written[id(cases)] = self._with_keys_settled(cases)
        return written

    def _with_keys_settled(self, cases: list[Case]) -> list[Case]:
        if self.style.require_all:
            cases = with_all_keys(cases)
        return [with_few_keys_named(case, self) if isinstance(case, Object) else case for case in cases]

    def _has_lost_strings(self, cases: list[Case]) -> bool:
        """As for `{"pattern": "[A-Z]", "minLength": 8}`, whose pattern cannot be the whole string."""
        strings = [case for case in cases if isinstance(case, String)]
        return bool(strings) and all(map(self.solver.is_empty, strings))

    def _object_options(self, case: Object) -> list[tuple[Symbol, ...]]:
        marks, names = self.marks, names_of(case, self)
        named = {name: (quote(name), marks.colon, self.value(case.slot(name))) for name in names}
        other = other_member(case, names, self)
        closing = Marks(marks.comma, (marks.close_object,), (literal("}"),))
        options = member_options(case, named, None if other is None else (other,), closing, self)
        return [(marks.open_object, *option) for option in options]

    def symbol(self, cases: list[Case]) -> Term | Rule:
        scalars = [self.scalar(case) for case in cases if not isinstance(case, _CONTAINERS)]
        terms = [term for term in scalars if term is not NOTHING]
        if len(terms) > 1:
            # Open strings stay apart: llguidance is fast on them only as whole lexemes.
            bounded = alt(term for term in terms if term.longest < 200)
            terms = [term for term in terms if term.longest >= 200] + [bounded] * (bounded is not NOTHING)
        if len(scalars) == len(cases) and len(terms) < 2:
            return terms[0] if terms else NOTHING
        rule = self.rule([(term,) for term in dict.fromkeys(terms)])
        containers: list[Case] = [case for case in cases if isinstance(case, _CONTAINERS)]
        self._queue.append((rule, containers, self._depth + 1))
        return rule

    def scalar(self, case: Constant | Number | String) -> Term:
        loose: tuple[str, ...] = ()
        if isinstance(case, Constant):
            term = literal(case.text)
        elif isinstance(case, Number):
            term, loose = number_term(case, self.style.max_digits)
            if not self.can_match(term):
                loose = tuple(pointer for _, pointer in case.steps + case.decimals)
                term, _ = number_term(case._replace(steps=(), decimals=()), self.style.max_digits)
        else:
            term = self.string(case)
            while not self.can_match(term):
                case, dropped = _simpler(case)
                term, loose = self.string(case), loose + dropped
        if is_empty(term):
            return NOTHING
        self.relax(case.loose + loose)
        return term

    def string(self, case: String) -> Term:
        return string_term(case)

    def settle_all(self) -> None:
        """Settles every rule so far, also those that the root does not use."""
        settle(Rule([(symbol,) for symbol in (self.write(), *self._symbols.values())]))

    def has_no_value(self, slot: Slot) -> bool:
        """For a slot that was written, after `settle_all`."""
        return slot in self._symbols and self._symbols[slot].shortest == inf

    def unsatisfiable(self) -> StructuredOutputError:
        self.settle_all()
        problem = why_no_value((self._root,), self)
        return StructuredOutputError(f"unsatisfiable schema: {problem}", kind="constraint")


def _simpler(case: String) -> tuple[String, tuple[str, ...]]:
    """`case` with one limit less, and that limit's pointers."""
    if len(case.shapes) == 1 and (case.low or case.high < inf):
        return case._replace(low=0, high=inf), case.lengths
    return case._replace(shapes=case.shapes[:-1]), (case.shapes[-1][1],)
