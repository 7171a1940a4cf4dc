"""What the writers of a tool's arguments share: the order of members, and strings as raw text."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Sequence
from functools import lru_cache
from math import inf
from typing import NamedTuple

from structured_output.backends.guidance.lexing import suits_greedy_lexer
from structured_output.constraints.schema.cases import Array, Case, Object, Slot, String
from structured_output.constraints.schema.document import FALSE, Node, shorten
from structured_output.constraints.schema.strings import value_term
from structured_output.constraints.schema.style import Style
from structured_output.constraints.schema.writer import Writer
from structured_output.constraints.tags.free_text import containing, free_of
from structured_output.constraints.tags.members import array_members, object_members
from structured_output.errors import StructuredOutputError, UnsupportedError
from structured_output.language.rules import Loop, Rule, Symbol, settle
from structured_output.language.search import is_empty
from structured_output.language.terms import ANY_CHAR, ANYTHING, NOTHING, Term, both, seq
from structured_output.limits import Limits


class Arguments(NamedTuple):
    """A tool's arguments: `body`, and then `space`."""

    body: Rule
    space: Term
    opener: Term | None
    """What may start one more argument. None if a greedy lexer could misread the body."""

    def ending_in(self, end: Term) -> Rule:
        """The space is joined to `end`, so that a lexer can tell it from the space before an argument."""
        last = seq(self.space, end)
        return Rule([(self.body, last)], is_json=self.opener is not None and _are_distinct(self.opener, last))


class ArgumentWriter(Writer):
    """A subclass spells members and items. `Writer` is there for the values that stay JSON."""

    separator: Term
    writable_key: re.Pattern[str]
    takes_other_keys = True

    def __init__(
        self,
        root: Node,
        style: Style,
        limits: Limits,
        can_match: Callable[[Term], bool],
        banned: Sequence[str],
    ) -> None:
        """No string or key may hold a text in `banned`."""
        super().__init__(FALSE, style, limits, can_match)
        self.schema = root
        self.banned = containing(banned)
        self._unwritten: deque[tuple[Rule, Object | Array, int]] = deque()
        self._level = 0
        if not can_match(both([ANYTHING], self.banned)):
            raise UnsupportedError(f"there are too many excludes beside {shorten(root.pointer)}")

    def arguments(self) -> Arguments:
        raise NotImplementedError

    def member(self, key: Term, slot: Slot) -> Symbol:
        raise NotImplementedError

    def item(self, slot: Slot) -> Symbol:
        raise NotImplementedError

    def objects(self) -> list[Object]:
        return [case for case in self.solver.cases((self.schema,)) if isinstance(case, Object)]

    def members(self, case: Object | Array) -> Rule:
        """What stands between a container's brackets. It is filled in later, which allows recursion."""
        rule = self.rule([])
        self._unwritten.append((rule, case, self._level + 1))
        return rule

    def finish(self, body: Rule) -> Rule:
        while self._unwritten:
            rule, case, self._level = self._unwritten.popleft()
            self.limits.check("max_depth", self._level, "the depth of the schema through its references")
            self.relax(case.loose)
            inside = object_members(case, self) if isinstance(case, Object) else array_members(case, self)
            rule.options = [(inside,)]
        self.write()
        settle(body)
        if body.shortest == inf:
            raise self._why_unsatisfiable()
        return body

    def raw_string(self, case: String, frame: Callable[[String], Term] = value_term) -> Term:
        """The texts of `case`, with as few of its limits relaxed as the engine needs."""
        loose = case.loose
        while not self.can_match(term := frame(avoiding(case, self.banned))):
            if case.low or case.high < inf:
                case, loose = case._replace(low=0, high=inf), loose + case.lengths
            elif case.shapes:
                case, loose = case._replace(shapes=case.shapes[:-1]), (*loose, case.shapes[-1][1])
            else:
                break
        if is_empty(term):
            return NOTHING
        self.relax(loose)
        return term

    def symbol(self, cases: list[Case]) -> Term | Rule:
        """A parser looks for the closer first, so it must not occur inside JSON either."""
        return super().symbol([self._without_banned(case) for case in cases])

    def _without_banned(self, case: Case) -> Case:
        if isinstance(case, Object):
            names = free_of(self.banned, is_limited=case.names is not ANYTHING)
            return case._replace(names=both([case.names, names]))
        return avoiding(case, self.banned) if isinstance(case, String) else case

    def _why_unsatisfiable(self) -> StructuredOutputError:
        as_json = Writer(self.schema, self.style, self.limits, self.can_match)
        settle(root := as_json.write())
        if root.shortest == inf:
            return as_json.unsatisfiable()
        return StructuredOutputError(
            f"unsatisfiable schema: no object in this style fits at {shorten(self.schema.pointer)}"
        )


def avoiding(case: String, texts: Term) -> String:
    """`case` less `texts`. An intersection slows the engines, so none is added without need."""
    if case.among is not None:
        return case._replace(among=tuple(value for value in case.among if not texts.matches(value)))
    if any(is_empty(both([shape, texts])) for shape, _ in case.shapes):
        return case
    rest = free_of(texts, is_limited=bool(case.shapes or case.low or case.high < inf))
    return case._replace(shapes=((rest, ""), *case.shapes))  # First, so that it is the last to be relaxed.


@lru_cache(maxsize=64)
def _are_distinct(opener: Term, last: Term) -> bool:
    settle(outline := Rule([(Loop(opener), last, ANY_CHAR)]))
    return suits_greedy_lexer(outline)
