"""Reduces `allOf`, `anyOf`, `oneOf`, `not`, `if` and dependencies to a list of cases.

Each step is exact, or else keeps too many values and says so with a loose pointer.
"""

from __future__ import annotations

from collections import Counter

from structured_output.constraints.schema.assertions import APPLICATORS, inferred_type, own_cases, slot_of
from structured_output.constraints.schema.cases import (
    EVERYTHING,
    OBJECT,
    Array,
    Case,
    Negated,
    Number,
    Object,
    Slot,
    String,
    join,
    loosen,
    meet,
)
from structured_output.constraints.schema.complement import violations
from structured_output.constraints.schema.document import FALSE, TRUE, Node, shorten
from structured_output.constraints.schema.keywords import DEPENDENCIES, keywords_of
from structured_output.constraints.schema.numbers import has_no_number
from structured_output.constraints.schema.pydantic_keyword import PYDANTIC
from structured_output.constraints.schema.strings import value_term
from structured_output.constraints.schema.style import Style
from structured_output.errors import StructuredOutputError
from structured_output.language.search import is_empty
from structured_output.language.terms import alt
from structured_output.limits import Limits

_MAX_CASES = 48
_MAX_COMPARISONS = 20_000
_LOOK_DEPTH = 3
_NOT_OBJECTS = [case for case in EVERYTHING if case is not OBJECT]


class LoopError(StructuredOutputError):
    """A schema was needed to solve itself."""


class Solver:
    """A solver that is `choosing` by a style keeps only some of the valid values, as `infer_types` asks.

    What is subtracted or compared must have them all, so the `exact` solver does that.
    """

    def __init__(self, limits: Limits, *, choosing: Style | None = None, exact: Solver | None = None) -> None:
        self._limits = limits
        self._choosing = choosing
        self._exact = exact
        self._solved: dict[Slot, list[Case]] = {(): EVERYTHING, (FALSE,): []}
        self._open: set[Node] = set()
        self._comparisons = 0
        self._looking = 0

    def cases(self, slot: Slot) -> list[Case]:
        cases = self._solved.get(slot)
        if cases is None:
            if len(slot) == 1 and isinstance(slot[0], Node):
                cases = self._solve(slot[0])
            else:
                cases = self._conjoin(slot)
            self._solved[slot] = cases
        return cases

    def _conjoin(self, slot: Slot) -> list[Case]:
        cases = EVERYTHING
        for node in slot:
            if isinstance(node, Node):
                cases = self._narrow(cases, self.cases((node,)), node.pointer)
        for negated in slot:
            if isinstance(negated, Negated):
                exact = self._exact or self
                cases = exact._subtract(cases, exact.cases(negated.slot), negated.blame)
        return cases

    def _solve(self, node: Node) -> list[Case]:
        keywords = keywords_of(node)
        own = own_cases(node, self._limits) if self._choosing is None else self._chosen(node, self._choosing)
        if APPLICATORS.isdisjoint(keywords) and "propertyNames" not in keywords:
            return own
        where = shorten(node.pointer) or "the root"
        if node in self._open:
            raise LoopError(f"invalid schema at {where}: it refers to itself with nothing in between")
        self._limits.check("max_depth", len(self._open), f"the chain of references at {where}")
        self._open.add(node)
        try:
            cases = (self._exact or self)._apply_conditions(node, self._combine(node, own))
        finally:
            self._open.remove(node)
        self._limits.check("max_choices", len(cases), f"the number of alternatives at {where}")
        return cases

    def _chosen(self, node: Node, style: Style) -> list[Case]:
        """Those of the node's own cases that `style` writes."""
        if style.strict and keywords_of(node).get(PYDANTIC, {}).get("is_spare"):
            return []
        cases = own_cases(node, self._limits, whole_patterns=style.whole_patterns)
        if style.infer_types and (inferred := inferred_type(node)) is not None:
            return [case for case in cases if isinstance(case, inferred)]
        return cases

    def _combine(self, node: Node, own: list[Case]) -> list[Case]:
        """Meets the parts in the author's order, which sets the order of keys. Alternatives come last."""
        keywords = keywords_of(node)
        cases = EVERYTHING if "properties" in keywords else own
        for keyword, value in keywords.items():
            if keyword == "properties":
                cases = meet(cases, own)
            for part in value if keyword == "allOf" else [value] * (keyword == "$ref"):
                cases = self._narrow(cases, self.cases(slot_of(part)), f"{node.pointer}/{keyword}")
        if "anyOf" in keywords:
            union = {id(case): case for branch in keywords["anyOf"] for case in self.cases(slot_of(branch))}
            cases = self._narrow(cases, list(union.values()), f"{node.pointer}/anyOf")
        if "oneOf" in keywords:
            cases = self._exactly_one(cases, list(map(slot_of, keywords["oneOf"])), f"{node.pointer}/oneOf")
        if "propertyNames" in keywords:
            cases = meet(cases, [*_NOT_OBJECTS, self._keyed(node)])
        return cases

    def _keyed(self, node: Node) -> Object:
        """The objects whose keys fit the node's `propertyNames`."""
        cases = self.cases(slot_of(keywords_of(node)["propertyNames"]))
        names = [case for case in cases if isinstance(case, String)]
        return Object(
            names=alt(map(value_term, names)),
            name_pointers=(f"{node.pointer}/propertyNames",),
            loose=join(*(case.loose for case in names)),
        )

    def _exactly_one(self, cases: list[Case], slots: list[Slot], blame: str) -> list[Case]:
        exact = self._exact or self
        branches = [exact.cases(slot) for slot in slots]
        if (listed := _lone_strings(branches)) is not None:
            return meet(cases, listed)
        result = []
        for index, slot in enumerate(slots):
            rivals = (case for other, found in enumerate(branches) if other != index for case in found)
            result += exact._subtract(self._narrow(cases, self.cases(slot), blame), list(rivals), blame)
        return result

    def _apply_conditions(self, node: Node, cases: list[Case]) -> list[Case]:
        keywords = keywords_of(node)
        for keyword, value in keywords.items():
            blame = f"{node.pointer}/{keyword}"
            if keyword == "not":
                cases = self._subtract(cases, self.cases(slot_of(value)), blame)
            elif keyword == "if" and ("then" in keywords or "else" in keywords):
                parts = (value, keywords.get("then", TRUE), keywords.get("else", TRUE))
                condition, then, otherwise = (self.cases(slot_of(part)) for part in parts)
                cases = self._branch(cases, condition, then, otherwise, blame)
            elif keyword in DEPENDENCIES:
                for name, schema in value.items():
                    present: list[Case] = [Object(required=(name,))]
                    cases = self._branch(cases, present, self.cases(slot_of(schema)), EVERYTHING, blame)
        return cases

    def _branch(
        self, cases: list[Case], condition: list[Case], then: list[Case], otherwise: list[Case], blame: str
    ) -> list[Case]:
        met = self._narrow(self._narrow(cases, condition, blame), then, blame)
        unmet = self._narrow(self._subtract(cases, condition, blame), otherwise, blame)
        result = [case for case in met + unmet if not self.is_empty(case)]
        return result if len(result) <= max(_MAX_CASES, len(cases)) else loosen(cases, blame)

    def _narrow(self, cases: list[Case], others: list[Case], blame: str) -> list[Case]:
        """`meet`, unless the product is too large."""
        bound = max(_MAX_CASES, len(cases) + len(others))
        if len(cases) * len(others) <= bound:
            return meet(cases, others)
        result: list[Case] = []
        for case in cases:
            self._comparisons += len(others) if len(cases) > len(EVERYTHING) else 0
            result += [met for met in meet([case], others) if not self.is_empty(met)]
            if len(result) > 4 * bound or self._comparisons > _MAX_COMPARISONS:
                return loosen(cases, blame)
        return result

    def _subtract(self, cases: list[Case], others: list[Case], blame: str) -> list[Case]:
        result = []
        for case in cases:
            pieces = [case]
            for other in others:
                if type(other) is type(case):
                    pieces = self._cut(pieces, other, blame)
                if len(pieces) > _MAX_CASES or self._comparisons > _MAX_COMPARISONS:
                    pieces = loosen([case], blame)
                    break
            result += pieces
        return result

    def _cut(self, pieces: list[Case], other: Case, blame: str) -> list[Case]:
        self._comparisons += len(pieces)
        result = []
        for piece in pieces:
            if all(map(self.is_empty, meet([piece], [other]))):
                result.append(piece)
            elif (ways := violations(other, piece, blame)) is None:
                result += loosen([piece], blame)
            else:
                result += [case for case in meet([piece], ways) if not self.is_empty(case)]
            if len(result) > _MAX_CASES:
                break
        return result

    def is_empty(self, case: Case, depth: int = _LOOK_DEPTH) -> bool:
        """True only if a short look shows that `case` has no value."""
        if isinstance(case, String):
            return case.among is None and bool(case.shapes) and is_empty(value_term(case))
        if isinstance(case, Number):
            return has_no_number(case)
        needed: list[Slot] = []
        if isinstance(case, Array):
            needed = [case.item(index) for index in range(min(case.low, len(case.prefix) + 1))]
            needed += [join(case.rest, item.slot) for item in case.contains if item.low and not case.prefix]
        elif isinstance(case, Object):
            needed = [case.slot(name) for name in case.required]
            if case.is_closed:
                possible = {name for name, slot in case.properties.items() if FALSE not in slot}
                if len(possible) < case.low or any(possible <= names for names in case.beyond):
                    return True
        if any(FALSE in slot for slot in needed):
            return True
        # Only a slot that several schemas share is likely to hold a contradiction.
        shared = [slot for slot in needed if len(slot) > 1 or (slot and isinstance(slot[0], Negated))]
        return depth > 0 and any(self._has_no_value(slot, depth - 1) for slot in shared)

    def _has_no_value(self, slot: Slot, depth: int) -> bool:
        if self._looking >= _LOOK_DEPTH * 2:
            return False
        self._looking += 1
        try:
            return all(self.is_empty(case, depth) for case in self.cases(slot))
        except LoopError:
            return False
        finally:
            self._looking -= 1


def _lone_strings(branches: list[list[Case]]) -> list[Case] | None:
    """A long `oneOf` of titled constants, solved without comparing each pair."""
    values: Counter[str] = Counter()
    for branch in branches:
        if len(branch) != 1 or not isinstance(case := branch[0], String) or case.loose or not case.among:
            return None
        values.update(dict.fromkeys(case.among, 1))
    lone = tuple(value for value, count in values.items() if count == 1)
    return [String(among=lone)] if lone else []
