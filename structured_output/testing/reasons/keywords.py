"""Finds the keyword that a JSON value breaks, and words it with its pointer."""

from __future__ import annotations

from typing import Any, NamedTuple

from structured_output.constraints.schema.cases import Negated, Slot
from structured_output.constraints.schema.document import FALSE, Node, shorten
from structured_output.constraints.schema.keywords import keywords_of
from structured_output.constraints.schema.pydantic_keyword import PYDANTIC, reader_for
from structured_output.constraints.schema.unsatisfiable import with_keywords
from structured_output.constraints.schema.validator import Validator
from structured_output.constraints.schema.wording import listed, shown
from structured_output.testing.outline import LIMITS

_EXPECTED = {
    "minimum": "a number of at least {}",
    "maximum": "a number of at most {}",
    "exclusiveMinimum": "a number above {}",
    "exclusiveMaximum": "a number below {}",
    "multipleOf": "a multiple of {}",
    "minLength": "a length of at least {}",
    "maxLength": "a length of at most {}",
    "minItems": "a length of at least {}",
    "maxItems": "a length of at most {}",
    "minProperties": "a count of keys of at least {}",
    "maxProperties": "a count of keys of at most {}",
    "format": "a string in the format {}",
    "const": "{}",
    "uniqueItems": "items that all differ",
    "contains": "the number of matching items that the schema asks for",
    "oneOf": "a value that fits only one alternative",
    "not": "a value that is not ruled out",
}
_TYPES = {"null": "null", "integer": "an integer", "array": "an array", "object": "an object"}
# What each of these means depends on the keywords beside it.
_READ_WITH = {
    "if": ("then", "else"),
    "items": ("prefixItems",),
    "contains": ("minContains", "maxContains"),
    "additionalProperties": ("properties", "patternProperties"),
}


class Breach(NamedTuple):
    expected: str
    pointer: str
    is_of_type: bool = False


class KeywordJudge:
    """Judges values with the same validator as the final check."""

    def __init__(self) -> None:
        self._validators: dict[Node, Validator] = {}

    def fits(self, slot: Slot, value: Any) -> bool:
        return all(
            not self.fits(part.slot, value) if isinstance(part, Negated) else self._holds(part, value)
            for part in slot
        )

    def why_not(self, slots: list[Slot], value: Any) -> str | None:
        """None if `value` fits one of `slots`."""
        if not slots or any(self.fits(slot, value) for slot in slots):
            return None
        breaches = _nearest([breach for slot in slots for breach in self._in_slot(slot, value)])
        wanted = [
            f"{expected} ({shorten(pointer)})" if pointer else expected for expected, pointer, _ in breaches
        ]
        return f"expected {listed(wanted, 'or', most=4)}, not {_described(value)}" if wanted else None

    def _holds(self, node: Node, value: Any) -> bool:
        if node not in self._validators:
            self._validators[node] = Validator(node, LIMITS)
        return node is not FALSE and self._validators[node].problem(value) is None

    def _in_slot(self, slot: Slot, value: Any) -> list[Breach]:
        """One breach, or one for each alternative: to mend any of them would be progress."""
        for part in slot:
            if isinstance(part, Node) and not self._holds(part, value):
                return self._in_node(part, value)
        blamed = (part.blame for part in slot if isinstance(part, Negated) and self.fits(part.slot, value))
        return [Breach(_EXPECTED["not"], pointer) for pointer in blamed][:1]

    def _in_node(self, node: Node, value: Any) -> list[Breach]:
        if node is FALSE:
            return [Breach("no value at all", "")]
        keywords = keywords_of(node)
        # A keyword that depends on others is tried after them, so that it is not blamed for their breach.
        for keyword in sorted(keywords, key=lambda keyword: (keyword != "type", keyword in _READ_WITH)):
            if not self._holds(with_keywords(node, {keyword, *_READ_WITH.get(keyword, ())}), value):
                return self._in_keyword(node, keyword, value)
        return [Breach("a value that fits the schema", node.pointer)]

    def _in_keyword(self, node: Node, keyword: str, value: Any) -> list[Breach]:
        keywords = keywords_of(node)
        argument, pointer = keywords[keyword], f"{node.pointer}/{keyword}"
        match keyword:
            case "$ref":
                return self._in_slot((argument,), value)
            case "allOf":
                return self._in_slot(tuple(argument), value)
            case "if":
                return self._in_slot((keywords["then" if self._holds(argument, value) else "else"],), value)
            case "anyOf" | "oneOf" if not any(self._holds(branch, value) for branch in argument):
                return _nearest([breach for branch in argument for breach in self._in_node(branch, value)])
            case "type":
                names = [_TYPES.get(name, f"a {name}") for name in argument]
                return [Breach(listed(names, "or"), pointer, is_of_type=True)]
            case "enum":
                return [Breach(listed([shown(item) for item in argument], "or"), pointer)]
            case "pattern":
                return [Breach(f"a string that matches {shorten(argument)}", pointer)]
            case "x-pydantic":
                return [_as_pydantic_reads(node, value)]
            case "required":
                missing = next(name for name in argument if name not in value)
                return [Breach(f"the required key {shown(missing)}", pointer)]
            case "items" if argument is FALSE:
                return [Breach(_EXPECTED["maxItems"].format(len(keywords.get("prefixItems", ()))), pointer)]
        template = _EXPECTED.get(keyword, "a value that fits the schema")
        return [Breach(template.format(shown(argument)) if "{}" in template else template, pointer)]


def _as_pydantic_reads(node: Node, value: Any) -> Breach:
    keyword = keywords_of(node)[PYDANTIC]
    if "pattern" in keyword:
        return Breach(f"a string that matches {shorten(keyword['pattern'])}", f"{node.pointer}/pattern")
    if problem := reader_for(keyword)(value):
        return Breach(f"a value that Pydantic reads ({shorten(problem)})", node.pointer)
    return Breach(_EXPECTED["format"].format(shown(node.raw.get("format"))), f"{node.pointer}/format")


def _nearest(breaches: list[Breach]) -> list[Breach]:
    """An alternative of the value's own type is the one that its writer meant."""
    return list(dict.fromkeys([breach for breach in breaches if not breach.is_of_type] or breaches))


def _described(value: Any) -> str:
    if isinstance(value, dict):
        return f"an object with {_counted(len(value), 'key')}"
    if isinstance(value, list):
        return f"an array of {_counted(len(value), 'item')}"
    if isinstance(value, str) and len(value) > 50:
        return f"a string of {len(value)} characters"
    return shown(value)


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
