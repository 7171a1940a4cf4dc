"""Writes the rules for a tool's arguments in Gemma's style, such as `{city:<|"|>Oslo<|"|>,days:3}`."""

from __future__ import annotations

from structured_output.constraints.schema.cases import Array, Object, Slot, String
from structured_output.constraints.schema.document import Node
from structured_output.constraints.schema.style import Style
from structured_output.constraints.tags.arguments import Arguments, ArgumentWriter
from structured_output.constraints.tags.free_text import any_but
from structured_output.constraints.tags.markup import GEMMA_CONSTANTS, GEMMA_QUOTE, UNICODE_BLANKS
from structured_output.language.rules import Symbol
from structured_output.language.terms import NOTHING, Term, Text, alt, literal, one_of, optional, repeat, seq
from structured_output.limits import Limits

_QUOTE = literal(GEMMA_QUOTE)
# A parser finds the end of a nested value by counting brackets, so those in a key come in pairs.
_NOT_IN_KEYS = '"<>:{}[]\n\r\t'
_BRACKETED = seq(literal("["), repeat(any_but(_NOT_IN_KEYS)), literal("]"))
_EDGE = alt([any_but(_NOT_IN_KEYS + "," + UNICODE_BLANKS), _BRACKETED])
_KEY = seq(_EDGE, optional(seq(repeat(alt([any_but(_NOT_IN_KEYS), _BRACKETED])), _EDGE)))


class GemmaWriter(ArgumentWriter):
    """Each term owns the whitespace before it."""

    def __init__(
        self,
        root: Node,
        style: Style,
        limits: Limits,
        excludes: Term,
    ) -> None:
        super().__init__(root, style, limits, alt([_QUOTE, excludes]))
        # Gemma's parser does not skip a carriage return.
        self._space = repeat(one_of(" \n\t"), 0, style.max_whitespace)
        self.separator = self._spaced(",")
        self._values: dict[Slot, Symbol] = {}

    def arguments(self) -> Arguments:
        options = [(literal("{"), self.members(case), self._spaced("}")) for case in self.objects()]
        return Arguments(self.finish(self.rule([*options])), literal(""), NOTHING)

    @property
    def keys(self) -> Term:
        return _KEY

    def member(self, key: Term, slot: Slot) -> Symbol:
        # A free key may hold spaces itself. With more after it, xgrammar would take seconds to compile.
        colon = self._spaced(":") if isinstance(key, Text) else literal(":")
        return self.rule([(seq(self._space, key, colon), self.item(slot))])

    def item(self, slot: Slot) -> Symbol:
        if self.given_text is not None:
            return self.rule([(seq(self._space, _QUOTE), self.given_text.raw(self.banned, self), _QUOTE)])
        if slot not in self._values:
            cases = self.cases(slot)
            strings = alt(self.raw_string(case) for case in cases if isinstance(case, String))
            scalars = self.bare_scalars(cases, GEMMA_CONSTANTS)
            options: list[tuple[Symbol, ...]] = [(seq(self._space, scalars),)]
            options.append((seq(self._space, _QUOTE), seq(strings, _QUOTE)))
            for case in cases:
                if isinstance(case, Object | Array):
                    start, end = map(self._spaced, "{}" if isinstance(case, Object) else "[]")
                    options.append((start, self.members(case), end))
            self._values[slot] = self.rule(options)
        return self._values[slot]

    def _spaced(self, mark: str) -> Term:
        return seq(self._space, literal(mark))
