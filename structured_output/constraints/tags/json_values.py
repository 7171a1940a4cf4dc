"""Writes the rules for JSON that stands between a format's marks."""

from __future__ import annotations

from math import inf

from structured_output.constraints.schema.cases import Case, Object, String
from structured_output.constraints.schema.document import FALSE, Node
from structured_output.constraints.schema.other_keys import is_closed
from structured_output.constraints.schema.strings import IN_JSON, QUOTE
from structured_output.constraints.schema.style import Style
from structured_output.constraints.schema.writer import Writer
from structured_output.constraints.tags.arguments import Arguments, avoiding, why_unsatisfiable
from structured_output.constraints.tags.free_text import free_of, without_marks
from structured_output.constraints.tags.given_text import GivenText
from structured_output.language.rules import Rule, settle
from structured_output.language.terms import ANYTHING, BLANK, NOTHING, Term, both, seq
from structured_output.limits import Limits


class JsonWriter(Writer):
    """A parser looks for the marks first, so no string may hold one, unless it is written with an escape."""

    given_text: GivenText | None = None
    """For a schema with one string, which has these rules."""

    def __init__(self, root: Node, style: Style, limits: Limits, marks: Term) -> None:
        super().__init__(FALSE, style, limits)
        self._schema = root
        self._banned = seq(ANYTHING, marks, ANYTHING)

    def arguments(self) -> Arguments:
        body = self._rule_for([case for case in self.cases((self._schema,)) if isinstance(case, Object)])
        return Arguments(body, BLANK, NOTHING)

    def answer(self, reserved_keys: tuple[str, ...]) -> Rule:
        """Any value of the schema. At its top, it has no reserved key that the schema does not name."""
        cases = list(self.cases((self._schema,)))
        for index, case in enumerate(cases):
            if isinstance(case, Object) and not case.is_closed:
                unnamed = [key for key in reserved_keys if key not in (*case.properties, *case.required)]
                cases[index] = case._replace(properties=case.properties | dict.fromkeys(unnamed, (FALSE,)))
        return self._rule_for(cases)

    def symbol(self, cases: list[Case]) -> Term | Rule:
        if self.given_text is not None and cases and isinstance(cases[0], String):
            return self.rule([(QUOTE, self.given_text.written(IN_JSON.of, self._banned, self), QUOTE)])
        return super().symbol([self._with_harmless_keys(case) for case in cases])

    def string(self, case: String) -> Term:
        if case.among is not None:
            return super().string(avoiding(case, self._banned))
        return without_marks(super().string(case), case, self._banned, self.style.bounds)

    def _rule_for(self, cases: list[Case]) -> Rule:
        rule = Rule([(self.symbol(cases),)], has_distinct_terms=True)
        self.write()
        settle(rule)
        if rule.shortest == inf:
            raise why_unsatisfiable(self._schema, self)
        return rule

    def _with_harmless_keys(self, case: Case) -> Case:
        if not isinstance(case, Object) or is_closed(case, self):
            return case
        names = free_of(self._banned, is_limited=case.names is not ANYTHING)
        return case._replace(names=both([case.names, names]))
