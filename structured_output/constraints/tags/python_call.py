"""Writes the rules for a tool's arguments as those of a call in Python, such as `city='Oslo', days=3`."""

from __future__ import annotations

from structured_output.backends.interface import Abilities
from structured_output.constraints.schema.cases import Array, Object, Slot, String
from structured_output.constraints.schema.document import Node
from structured_output.constraints.schema.strings import escaped, python_string_term
from structured_output.constraints.schema.style import Style
from structured_output.constraints.tags.arguments import Arguments, ArgumentWriter
from structured_output.constraints.tags.free_text import without_marks
from structured_output.constraints.tags.markup import PYTHON_CONSTANTS
from structured_output.language.rules import Symbol
from structured_output.language.terms import ANYTHING, NOTHING, Term, alt, chars, literal, one_of, repeat, seq
from structured_output.limits import Limits

_QUOTES = "\"'"
_LETTER = alt([chars([(65, 90), (97, 122)]), literal("_")])
_IDENTIFIER = seq(_LETTER, repeat(alt([_LETTER, one_of("0123456789")])))


class PythonWriter(ArgumentWriter):
    """A newline may separate calls, so it has none. Spaces stand only after `,`, `:` and `=`."""

    def __init__(self, root: Node, style: Style, limits: Limits, engine: Abilities, excludes: Term) -> None:
        super().__init__(root, style, limits, engine, excludes)
        self._space = repeat(literal(" "), 0, style.max_whitespace)
        self.separator = self._spaced(",")
        self._values: dict[Slot, Symbol] = {}

    def arguments(self, *, closed: bool = False) -> Arguments:
        body = self.finish(self.rule([(self.members(case),) for case in self.objects(closed)]))
        return Arguments(body, literal(""), NOTHING, self.engine)

    @property
    def keys(self) -> Term:
        return _IDENTIFIER if self.is_outermost else ANYTHING

    def member(self, key: Term, slot: Slot) -> Symbol:
        if self.is_outermost:
            return self.rule([(seq(key, literal("="), self._space), self.item(slot))])
        quoted = alt(seq(literal(quote), escaped(key, quote), literal(quote)) for quote in _QUOTES)
        return self.rule([(seq(quoted, self._spaced(":")), self.item(slot))])

    def item(self, slot: Slot) -> Symbol:
        if self.given_text is not None:
            texts = ((quote, self.given_text.escaped(quote, self.banned, self)) for quote in _QUOTES)
            return self.rule([(literal(quote), text, literal(quote)) for quote, text in texts])
        if slot not in self._values:
            cases = self.cases(slot)
            strings = [self.scalar(case) for case in cases if isinstance(case, String)]
            scalars = [self.bare_scalars(cases, PYTHON_CONSTANTS), *strings]
            options: list[tuple[Symbol, ...]] = [(each,) for each in scalars]
            for case in cases:
                if isinstance(case, Object | Array):
                    start, end = map(literal, "{}" if isinstance(case, Object) else "[]")
                    options.append((start, self.members(case), end))
            self._values[slot] = self.rule(options)
        return self._values[slot]

    def string(self, case: String) -> Term:
        term = alt(python_string_term(case, quote) for quote in _QUOTES)
        return without_marks(term, case, self.banned, self.engine)

    def _spaced(self, mark: str) -> Term:
        return seq(literal(mark), self._space)
