"""Writes the rules for a tool's arguments as XML-like elements.

Each term ends with an opener or a closer and holds no earlier one, so a greedy lexer reads it right.
"""

from __future__ import annotations

from collections import defaultdict
from math import inf

from structured_output.constraints.schema.cases import Array, Case, Constant, Number, Object, Slot, String
from structured_output.constraints.schema.document import FALSE, Node
from structured_output.constraints.schema.other_keys import is_closed
from structured_output.constraints.schema.strings import value_term
from structured_output.constraints.schema.style import Style
from structured_output.constraints.tags.arguments import Arguments, ArgumentWriter, avoiding
from structured_output.constraints.tags.free_text import any_but
from structured_output.constraints.tags.markup import Markup, pieces
from structured_output.language.rules import Rule, Symbol, sequence
from structured_output.language.terms import (
    ANYTHING,
    BLANK,
    NOTHING,
    Term,
    alt,
    literal,
    one_of,
    optional,
    repeat,
    seq,
)
from structured_output.limits import Limits

_NEWLINE = literal("\n")
_NEWLINE_AT_EDGE = alt([seq(_NEWLINE, ANYTHING), seq(ANYTHING, _NEWLINE)])
_TYPE_NAMES = {String: "string", Number: "number", Object: "object", Array: "array"}


class XmlWriter(ArgumentWriter):
    separator = BLANK

    def __init__(
        self,
        markup: Markup,
        root: Node,
        style: Style,
        limits: Limits,
        excludes: Term,
    ) -> None:
        super().__init__(root, style, limits, alt([literal(markup.terminator), excludes]))
        self._markup = markup
        self.repeats_keys = markup.repeats_key
        # The chat templates put elements on lines of their own, even where JSON is compact.
        cap = style.max_whitespace
        self._space = repeat(one_of(" \n\r\t"), 0, cap) if cap else optional(_NEWLINE)
        self._contents: dict[tuple[Slot, Term], dict[str, Symbol]] = {}

    def arguments(self) -> Arguments:
        objects = self.objects()
        body = self.finish(self.rule([(self.members(case),) for case in objects]))
        suits_lexer = not (self._mixes_text_and_json and self._differ_in_kind(objects))
        labels = alt(map(literal, (self._markup.labels or {}).values()))
        opener = self._filled(self._markup.opener, self.keys, labels)
        return Arguments(body, self._space, opener if suits_lexer else None)

    def bare_string(self) -> Rule | None:
        """If the schema allows only strings, their raw text, with no element around it."""
        cases = self.cases((self.schema,))
        strings = [case for case in cases if isinstance(case, String)]
        if not self._markup.takes_bare_strings or not cases or len(strings) < len(cases):
            return None
        return self.finish(Rule([(alt(map(self.raw_string, strings)),)]))

    @property
    def keys(self) -> Term:
        others = self._markup.not_in_keys
        first = any_but(others + "/" if self._markup.repeats_key else others)  # That would be a closer.
        return seq(first, repeat(any_but(others)))

    def member(self, key: Term, slot: Slot) -> Symbol:
        return self._element(self._markup.opener, key, slot)

    def item(self, slot: Slot) -> Symbol:
        return self._element(self._markup.item or "", literal("item"), slot)

    @property
    def _mixes_text_and_json(self) -> bool:
        """Whether one opener may be followed by either."""
        return self._markup.labels is None and self._markup.item is None

    def _differ_in_kind(self, objects: list[Object]) -> bool:
        """Whether a key may hold raw text in one of `objects` and a container in another."""
        if len(objects) < 2:
            return False
        if not all(is_closed(case, self) for case in objects):
            return True
        for name in {name for case in objects for name in (*case.properties, *case.required)}:
            slots = {case.slot(name) for case in objects} - {(FALSE,)}
            kinds = {type(case) for slot in slots for case in self.cases(slot)}
            if (
                len({id(self.cases(slot)) for slot in slots}) > 1
                and String in kinds
                and kinds & {Array, Object}
            ):
                return True
        return False

    def _element(self, opener: str, key: Term, slot: Slot) -> Symbol:
        closer = self._filled(self._markup.closer, key)
        if (slot, closer) not in self._contents:
            self._contents[slot, closer] = {
                label: self._content(cases, closer) for label, cases in self._by_label(slot).items()
            }
        contents = self._contents[slot, closer].items()
        return self.rule([(self._filled(opener, key, literal(label)), rest) for label, rest in contents])

    def _by_label(self, slot: Slot) -> dict[str, list[Case]]:
        labels = self._markup.labels
        groups = defaultdict(list)
        for case in self.cases(slot):
            if self._mixes_text_and_json and isinstance(case, String) and _is_free(case):
                return {"": [case]}  # Its texts include those of every other value.
            groups[labels[_type_name(case)] if labels else ""].append(case)
        return groups

    def _content(self, cases: list[Case], closer: Term) -> Symbol:
        """What follows the opener."""
        if self.given_text is not None:
            frame = _NEWLINE if self._markup.frames_strings else BLANK
            return sequence([frame, self.given_text.raw(self.banned, self), seq(frame, closer)])
        pad = self._space if self._markup.pads_scalars else BLANK
        strings = alt(self._string(case) for case in cases if isinstance(case, String))
        containers = [case for case in cases if isinstance(case, Array | Object)]
        is_mixed = strings is not NOTHING and self._mixes_text_and_json
        if is_mixed and any(map(_holds_every_container, cases)):
            containers = []
        scalars = self.bare_scalars(cases, self._markup.constants)
        simple = seq(alt([strings, seq(pad, scalars, pad)]), closer)
        if not containers:
            return simple
        if self._markup.item is None:
            rule = self.rule([(simple,), (self._space, self.symbol([*containers]), seq(self._space, closer))])
            rule.is_text_or_json = is_mixed
            return rule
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


def _type_name(case: Case) -> str:
    if isinstance(case, Constant):
        return "null" if case.text == "null" else "boolean"
    return _TYPE_NAMES[type(case)]


def _is_free(case: String) -> bool:
    return case.among is None and not case.shapes and case.low == 0 and case.high == inf


def _holds_every_container(case: Case) -> bool:
    """Whether it is a string of which the JSON text of any object or array is one."""
    return isinstance(case, String) and _is_free(case._replace(low=0)) and case.low <= len("[]")


def _framed(case: String) -> Term:
    """Between two newlines, or bare if it has no newline that could be taken for one of them."""
    return alt([seq(_NEWLINE, value_term(case), _NEWLINE), value_term(avoiding(case, _NEWLINE_AT_EDGE))])
