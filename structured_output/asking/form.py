"""Tells a model, in a sentence, what its answer must look like.

A model that is not told writes its own keys and words, and the masks then bend them into something else.
Small models do better with a list of keys than with the whole schema.
"""

from __future__ import annotations

import json

from structured_output.asking.choice_list import Choices, judge_of, listed_texts
from structured_output.constraint import Constraint
from structured_output.constraints.schema.cases import (
    EVERYTHING,
    NULL,
    Array,
    Case,
    Number,
    Object,
    Slot,
    String,
)
from structured_output.constraints.schema.document import Node
from structured_output.constraints.schema.judge import Judge
from structured_output.errors import StructuredOutputError

_MAX_LENGTH = 3000
_MAX_DEPTH = 5
_MAX_LIST_LENGTH = 1000
_FORMATS = {
    "date": "YYYY-MM-DD",
    "time": "HH:MM:SS",
    "date-time": "YYYY-MM-DDTHH:MM:SS",
    "duration": "an ISO 8601 duration",
}


def form_of(constraint: Constraint | None, choices: Choices | None) -> str:
    """Empty if there is nothing brief to say. Tools are shown by the chat template."""
    if constraint is None:
        return ""
    if choices is not None:
        names = [each[0] for each in choices.values()]
        if any(not name.strip() or "," in name or "\n" in name for name in names):
            names = [json.dumps(name, ensure_ascii=False) for name in names]
        listed = _listed(names, ", ")
        return listed and f"Possible answers: {listed}."
    if constraint.kind == "regex" and len(constraint.source) <= _MAX_LIST_LENGTH:
        return f"Give only the answer. It must match this regular expression: {constraint.source}"
    if constraint.kind == "json":
        try:
            return _form_of_json(judge_of(constraint))
        except StructuredOutputError:
            return ""  # The compile reports what is wrong with the schema.
    return ""


def is_number_or_regex(constraint: Constraint | None) -> bool:
    if constraint is None or constraint.kind != "json":
        return constraint is not None and constraint.kind == "regex"
    try:
        judge = judge_of(constraint)
        return all(isinstance(case, Number) or case == NULL for case in judge.cases((judge.root,)))
    except StructuredOutputError:
        return False


def _form_of_json(judge: Judge) -> str:
    """A large schema loses its deepest levels, and at last its descriptions, until it is brief."""
    describers = [_Describer(judge, depth, with_descriptions=True) for depth in range(_MAX_DEPTH, 0, -1)]
    for describer in [*describers, _Describer(judge, 1, with_descriptions=False)]:
        if len(sentence := describer.sentence()) <= _MAX_LENGTH and describer.is_whole:
            return sentence
    return "Answer in JSON."


class _Describer:
    """Writes `customer (with name, city), tags (a list), size ("S" or "M")`."""

    def __init__(self, judge: Judge, depth: int, *, with_descriptions: bool) -> None:
        self._judge, self._depth, self._with_descriptions = judge, depth, with_descriptions
        self._keys_left = _MAX_LENGTH // len("k, ")
        self._advice: dict[str, None] = {}
        """A model that is given a list of keys tends to fill them all."""

    @property
    def is_whole(self) -> bool:
        """False if it gave up, since there were more keys than could fit."""
        return self._keys_left >= 0

    def sentence(self) -> str:
        root: Slot = (self._judge.root,)
        cases = self._cases(root)
        if objects := [case for case in cases if isinstance(case, Object) and _names(case)]:
            lists = "; or with the keys ".join(self._keys(case, (case,)) for case in objects)
            return " ".join([f"Answer in JSON with the keys {lists}.", *self._advice])
        kinds = self._kinds(root, ())
        if any(isinstance(case, Array | Object) for case in cases):
            return " ".join([f"Answer in JSON with {kinds}.", *self._advice])
        if not cases:
            return "Answer in JSON."
        return f"Give only the answer, as {kinds}." if kinds else ""

    def _cases(self, slot: Slot) -> list[Case]:
        """A schema that has `properties` or `items` and no `type` still means an object or a list."""
        cases = self._judge.cases(slot)
        if sum(case in EVERYTHING for case in cases) >= len(EVERYTHING) - 1:
            return [case for case in cases if case not in EVERYTHING]
        return cases

    def _keys(self, case: Object, around: tuple[Case, ...]) -> str:
        keys = []
        for name in _names(case):
            self._keys_left -= 1
            if not self.is_whole:
                break
            slot = case.slot(name)
            if NULL in self._cases(slot):
                self._advice["Use null for anything that is not given."] = None
            elif name not in case.required:
                self._advice["Leave out an optional key if its value is not given."] = None
            description = _annotation(slot, "description") if self._with_descriptions else ""
            remarks = "; ".join(filter(None, [self._kinds(slot, around), description]))
            key = name if name.isidentifier() else json.dumps(name, ensure_ascii=False)
            keys.append(f"{key} ({remarks})" if remarks else key)
        return ", ".join(keys)

    def _kinds(self, slot: Slot, around: tuple[Case, ...]) -> str:
        """What may stand in `slot`. `around` are the containers that hold it."""
        cases = self._cases(slot)
        kinds = [self._kind(case, slot, around) for case in cases]
        return " or ".join(dict.fromkeys(filter(None, kinds)))

    def _kind(self, case: Case, slot: Slot, around: tuple[Case, ...]) -> str:
        if (texts := listed_texts(case)) is not None:
            return "" if texts == ["null"] else _listed(texts, " or ")
        if isinstance(case, Number):
            return "a whole number" if case.whole else "a number"
        if isinstance(case, String):
            return _FORMATS.get(_annotation(slot, "format"), "")
        is_repeat = any(case is outer for outer in around)
        goes_inside = not is_repeat and sum(isinstance(outer, Object) for outer in around) < self._depth
        inside = (*around, case)
        if isinstance(case, Array):
            items = self._kinds(case.rest, inside) if goes_inside and not case.prefix else ""
            if items.startswith("with "):
                return f"a list of objects {items}"
            return f"a list, each item {items}" if items else "a list"
        if isinstance(case, Object) and goes_inside and _names(case):
            return f"with {self._keys(case, inside)}"
        return "an object"


def _names(case: Object) -> list[str]:
    return list(dict.fromkeys([*case.declared, *case.required]))


def _annotation(slot: Slot, keyword: str) -> str:
    """From the subschema itself, or from a branch of it, as for an optional date."""
    schemas = [node.raw for node in slot if isinstance(node, Node)]
    for schema in schemas:
        if not isinstance(schema, dict):
            continue
        if isinstance(text := schema.get(keyword), str):
            return " ".join(text.split()).removesuffix(".")
        for branches in map(schema.get, ("anyOf", "oneOf", "allOf")):
            schemas += branches if isinstance(branches, list) else ()
    return ""


def _listed(names: list[str], separator: str) -> str:
    """Empty if the list is too long. A part of it would steer the model away from the rest."""
    text = separator.join(names)
    return text if len(text) <= _MAX_LIST_LENGTH else ""
