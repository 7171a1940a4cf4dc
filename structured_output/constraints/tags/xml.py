"""Writes the rules for a tool's arguments as XML-like elements.

Each term ends with an opener or a closer and holds no earlier one, so a greedy lexer reads it right.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from math import inf

from structured_output.backends.interface import Abilities
from structured_output.constraints.schema.cases import Array, Case, Constant, Number, Object, Slot, String
from structured_output.constraints.schema.document import Node
from structured_output.constraints.schema.strings import value_term
from structured_output.constraints.schema.style import Style
from structured_output.constraints.tags.arguments import Arguments, ArgumentWriter, avoiding
from structured_output.constraints.tags.markup import Markup, pieces
from structured_output.language.rules import Symbol
from structured_output.language.terms import (
    ANYTHING,
    BLANK,
    NOTHING,
    Term,
    alt,
    chars,
    complement,
    literal,
    one_of,
    optional,
    repeat,
    seq,
)
from structured_output.limits import Limits

_NEWLINE = literal("\n")
_NEWLINE_AT_EDGE = alt([seq(_NEWLINE, ANYTHING), seq(ANYTHING, _NEWLINE)])
_NOT_IN_KEYS = '"<>&\n'
_KEY_CHAR = chars(complement((ord(char), ord(char)) for char in _NOT_IN_KEYS))
_KEY = seq(chars(complement((ord(char), ord(char)) for char in _NOT_IN_KEYS + "/")), repeat(_KEY_CHAR))
_TYPE_NAMES = {String: "string", Number: "number", Object: "object", Array: "array"}


class XmlWriter(ArgumentWriter):
    separator = BLANK
    writable_key = re.compile(f"(?!/)[^{_NOT_IN_KEYS}]+")

    def __init__(
        self,
        markup: Markup,
        root: Node,
        style: Style,
        limits: Limits,
        engine: Abilities,
        excludes: Sequence[str],
    ) -> None:
        super().__init__(root, style, limits, engine, [markup.terminator, *excludes])
        self._markup = markup
        # No grammar can make a closer repeat a key that it does not know.
        self.takes_other_keys = not markup.repeats_key
        # The chat templates put elements on lines of their own, even where JSON is compact.
        cap = style.max_whitespace
        self._space = repeat(one_of(" \n\r\t"), 0, cap) if cap else optional(_NEWLINE)
        self._contents: dict[tuple[Slot, Term], dict[str, Symbol]] = {}
        self._suits_lexer = True

    def arguments(self) -> Arguments:
        objects = self.objects()
        body = self.finish(self.rule([(self.members(case),) for case in objects]))
        if len(objects) > 1 and self._mixes_text_and_json:
            self._suits_lexer = False
        labels = alt(map(literal, (self._markup.labels or {}).values()))
        opener = self._filled(self._markup.opener, _KEY, labels)
        return Arguments(body, self._space, opener if self._suits_lexer else None, self.engine)

    def member(self, key: Term, slot: Slot) -> Symbol:
        return self._element(self._markup.opener, key, slot)

    def item(self, slot: Slot) -> Symbol:
        return self._element(self._markup.item or "", literal("item"), slot)

    @property
    def _mixes_text_and_json(self) -> bool:
        """Whether one opener may be followed by either."""
        return self._markup.labels is None and self._markup.item is None

    def _element(self, opener: str, key: Term, slot: Slot) -> Symbol:
        closer = self._filled(self._markup.closer, key)
        if (slot, closer) not in self._contents:
            self._contents[slot, closer] = {
                label: self._content(cases, closer) for label, cases in self._by_label(slot).items()
            }
        contents = self._contents[slot, closer].items()
        return self.rule([(self._filled(opener, key, literal(label)), rest) for label, rest in contents])

    def _by_label(self, slot: Slot) -> dict[str, list[Case]]:
        labels, groups = self._markup.labels, defaultdict(list)
        for case in self.cases(slot):
            if self._mixes_text_and_json and isinstance(case, String) and _is_free(case):
                return {"": [case]}  # Its texts include those of every other value.
            groups[labels[type_name(case)] if labels else ""].append(case)
        return groups

    def _content(self, cases: list[Case], closer: Term) -> Symbol:
        """What follows the opener."""
        pad = self._space if self._markup.pads_scalars else BLANK
        strings = alt(self._string(case) for case in cases if isinstance(case, String))
        scalars = alt(self.scalar(case) for case in cases if isinstance(case, Constant | Number))
        simple = seq(alt([strings, seq(pad, scalars, pad)]), closer)
        containers = [case for case in cases if isinstance(case, Array | Object)]
        if not containers:
            return simple
        if self._markup.item is None:
            self._suits_lexer &= strings is NOTHING
            options = [(self._space, self.symbol([*containers]), seq(self._space, closer))]
            return self.rule([(simple,), *options])
        return self.rule(
            [(simple,), *((self.members(case), seq(self._space, closer)) for case in containers)]
        )

    def _string(self, case: String) -> Term:
        return self.raw_string(
            case, _framed if self._markup.frames_strings and not _is_free(case) else value_term
        )

    def _filled(self, template: str, key: Term, label: Term = BLANK) -> Term:
        fields = {"{key}": key, "{type}": label, "{space}": self._space}
        return seq(*(fields.get(piece) or literal(piece) for piece in pieces(template)))


def type_name(case: Case) -> str:
    if isinstance(case, Constant):
        return "null" if case.text == "null" else "boolean"
    return _TYPE_NAMES[type(case)]


def _is_free(case: String) -> bool:
    return case.among is None and not case.shapes and case.low == 0 and case.high == inf


def _framed(case: String) -> Term:
    """Between two newlines, or bare if it has no newline that could be taken for one of them."""
    return alt([seq(_NEWLINE, value_term(case), _NEWLINE), value_term(avoiding(case, _NEWLINE_AT_EDGE))])
