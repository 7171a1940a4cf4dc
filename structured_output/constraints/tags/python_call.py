"""Writes the rules for a tool's arguments as those of a call in Python, such as `city='Oslo', days=3`."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from structured_output.constraints.regex.characters import matching
from structured_output.constraints.schema.cases import Array, Object, Slot, String
from structured_output.constraints.schema.document import Node
from structured_output.constraints.schema.style import Style
from structured_output.constraints.tags.arguments import Arguments, ArgumentWriter
from structured_output.constraints.tags.free_text import without_marks
from structured_output.constraints.tags.given_text import GivenText
from structured_output.constraints.tags.markup import PYTHON_CONSTANTS, PythonDialect
from structured_output.constraints.tags.python_strings import Quotes, all_quotes, plain_quotes
from structured_output.language.rules import Rule, Symbol
from structured_output.language.terms import (
    ANYTHING,
    BLANK,
    NOTHING,
    Term,
    alt,
    chars,
    literal,
    one_of,
    optional,
    repeat,
    seq,
)
from structured_output.limits import Limits


class PythonWriter(ArgumentWriter):
    """Each mark owns the whitespace after it, and a container's last member owns any before its end."""

    def __init__(
        self,
        dialect: PythonDialect,
        root: Node,
        style: Style,
        limits: Limits,
        excludes: Term,
    ) -> None:
        super().__init__(root, style, limits, excludes)
        self._dialect = dialect
        self._space = repeat(one_of(" \t\n" if dialect.has_newlines else " \t"), 0, style.max_whitespace)
        self.separator = self._spaced(",")
        self._after_last = seq(optional(literal(",")), self._space)
        self.after_members = (self._after_last,)
        self._values: dict[Slot, Symbol] = {}

    def arguments(self) -> Arguments:
        lead = self._space if self._dialect.is_lenient else BLANK
        body = self.finish(self.rule([(lead, self.members(case)) for case in self.objects()]))
        return Arguments(body, BLANK, NOTHING)

    @property
    def keys(self) -> Term:
        return _identifiers() if self.is_outermost else ANYTHING

    def member(self, key: Term, slot: Slot) -> Symbol:
        if self.is_outermost:
            return self.rule([(seq(key, self._spaced("=")), self.item(slot))])
        quoted = alt(quotes.around_term(key) for quotes in plain_quotes(self._dialect))
        return self.rule([(seq(quoted, self._spaced(":")), self.item(slot))])

    def item(self, slot: Slot) -> Symbol:
        if self.given_text is not None:
            return self._given(self.given_text)
        if slot not in self._values:
            cases = self.cases(slot)
            strings = [self.scalar(case) for case in cases if isinstance(case, String)]
            scalars = [self.bare_scalars(cases, PYTHON_CONSTANTS), *strings]
            options: list[tuple[Symbol, ...]] = [(each,) for each in scalars]
            for case in cases:
                if isinstance(case, Object):
                    options.append((self._spaced("{"), self.members(case), literal("}")))
                elif isinstance(case, Array):
                    options.append((self.members(case),))
            self._values[slot] = self.rule(options)
        return self._values[slot]

    def array(self, case: Array) -> Rule:
        """A list or a tuple, with its brackets. A tuple of one item needs its comma."""
        list_ends = [seq(after, literal("]")) for after in (BLANK, self._after_last)]
        tuple_ends = [seq(after, literal(")")) for after in (BLANK, self.separator, self._after_last)]
        as_list = (self._spaced("["), self.items(case, list_ends))
        return self.rule([as_list, (self._spaced("("), self.items(case, tuple_ends))])

    def string(self, case: String) -> Term:
        term = self._literals(case, all_quotes(self._dialect))
        return term if self.can_match(term) else self._literals(case, plain_quotes(self._dialect))

    def _literals(self, case: String, ways: Iterable[Quotes]) -> Term:
        return without_marks(
            alt(quotes.around(case) for quotes in ways), case, self.banned, self.style.bounds
        )

    def _given(self, text: GivenText) -> Rule:
        options: list[tuple[Symbol, ...]] = []
        if text.only_term is not None:
            for quotes in all_quotes(self._dialect):
                options.append((text.written(quotes.around_term, self.banned, self),))
        else:
            for quotes in plain_quotes(self._dialect):
                mark = literal(quotes.mark)
                options.append((mark, text.written(quotes.spelling.of, self.banned, self), mark))
        return self.rule(options)

    def _spaced(self, mark: str) -> Term:
        return seq(literal(mark), self._space)


@cache
def _identifiers() -> Term:
    return seq(chars(matching(r"[\p{XID_Start}_]")), repeat(chars(matching(r"\p{XID_Continue}"))))
