"""Reads a value back from finished output. Where the text has several readings, each one is given."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from typing import Any, NamedTuple

from structured_output.constraints.schema.cases import Array, Case, Number, Object, Slot, String
from structured_output.constraints.schema.document import Node
from structured_output.constraints.schema.solver import Solver
from structured_output.constraints.schema.validator import Validator
from structured_output.constraints.tags.markup import (
    GEMMA,
    GEMMA_CONSTANTS,
    GEMMA_QUOTE,
    MARKUPS,
    Markup,
    pieces,
)
from structured_output.constraints.tags.xml import type_name
from structured_output.errors import StructuredOutputError

Readings = Iterator[tuple[Any, range]]
"""Each value, with the places where its text may end."""

_MAX_READINGS = 64
_SPACE = r"[ \n\r\t]*+"
_FIELDS = {"{key}": r'(?P<key>(?!/)[^"<>\n]++)', "{type}": r"(?P<type>\w++)", "{space}": _SPACE}
_QUOTE = re.escape(GEMMA_QUOTE)
_GEMMA_PIECE = re.compile(
    rf"{_SPACE}(?:{_QUOTE}(?P<string>.*?){_QUOTE}|(?P<key>[^<:,{{}}\[\]]+?)(?={_SPACE}:)|(?P<same>[\w.+-]+|.))",
    re.DOTALL,
)
_TYPE_NAMES = {bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_decoder = json.JSONDecoder(parse_constant=int)  # NaN is not JSON, and `int` refuses it.


def readings_in(style: str, schema: Node, solver: Solver, text: str, start: int) -> Readings:
    """The likeliest comes first: `1` is a number, if the schema allows one."""
    if style in MARKUPS:
        if all(isinstance(case, String) for case in solver.cases((schema,))):
            return ((text[start:end], range(end, end + 1)) for end in range(start, len(text) + 1))
        return XmlReader(MARKUPS[style], solver).readings((schema,), text, start)
    return (gemma_readings if style == GEMMA else json_readings)(text, start)


def valid_json(text: str, validator: Validator) -> Any:
    """The value of a whole JSON text. Raises unless it is valid."""
    try:
        value = _decoder.decode(text)
    except json.JSONDecodeError as error:
        problem: str | None = f"the output is not whole JSON: {error.msg} at character {error.pos}"
    except (ValueError, RecursionError):
        problem = "the output is not JSON that can be read: it has NaN, a huge number or deep nesting"
    else:
        problem = validator.problem(value)
    if problem is not None:
        raise StructuredOutputError(problem, kind="invalid_output")
    return value


def json_readings(text: str, start: int) -> Readings:
    try:
        value, end = _decoder.raw_decode(text, start)
    except (ValueError, RecursionError):
        return
    yield value, range(end, end + 1)
    if type(value) in (int, float):
        # The last digits may belong to the next format.
        for cut in range(min(end - 1, start + 500), start, -1):
            with suppress(ValueError):
                yield json.loads(text[start:cut]), range(cut, cut + 1)


def gemma_readings(text: str, start: int) -> Readings:
    as_json, depth = [], 0
    for piece in _GEMMA_PIECE.finditer(text, start):
        same = GEMMA_CONSTANTS.get(piece["same"], piece["same"])
        as_json.append(same or json.dumps(piece["key"] or piece["string"]))
        depth += (as_json[-1] in ("{", "[")) - (as_json[-1] in ("}", "]"))
        if depth <= 0:
            for value, _ in json_readings("".join(as_json), 0):
                yield value, range(piece.end(), piece.end() + 1)
            return


class _Element(NamedTuple):
    key: str
    label: str | None
    text: str
    children: list[_Element]


class XmlReader:
    def __init__(self, markup: Markup, solver: Solver) -> None:
        self._markup, self._solver = markup, solver
        self._openers = [
            re.compile("".join(_FIELDS.get(piece) or re.escape(piece) for piece in pieces(template)))
            for template in (markup.opener, markup.item)
            if template
        ]

    def readings(self, slot: Slot, text: str, start: int) -> Readings:
        elements, end = self._elements(text, start)
        ends = range(end, len(text) - len(text[end:].lstrip(" \n\r\t")) + 1)
        return ((value, ends) for value in self._objects(elements, self._solver.cases(slot)))

    def _elements(self, text: str, at: int) -> tuple[list[_Element], int]:
        """The elements in a row from `at`, and where the last one ends."""
        elements = []
        while opened := next(filter(None, (opener.match(text, at) for opener in self._openers)), None):
            key, label = opened.groupdict().get("key", "item"), opened.groupdict().get("type")
            is_raw = not self._markup.item or (label and label == (self._markup.labels or {})["string"])
            children, inside = ([], opened.end()) if is_raw else self._elements(text, opened.end())
            closer = self._markup.closer.format(key=key)
            if (end := text.find(closer, inside)) < 0:
                break
            elements.append(_Element(key, label, text[opened.end() : end], children))
            at = end + len(closer)
        return elements, at

    def _objects(self, elements: list[_Element], cases: list[Case]) -> list[Any]:
        objects = [case for case in cases if isinstance(case, Object)]
        values = [self._values(each, [case.slot(each.key) for case in objects]) for each in elements]
        keys = [element.key for element in elements]
        return [dict(zip(keys, row, strict=True)) for row in islice(product(*values), _MAX_READINGS)]

    def _arrays(self, elements: list[_Element], cases: list[Case]) -> list[Any]:
        arrays = [case for case in cases if isinstance(case, Array)]
        values = [self._values(each, [case.item(i) for case in arrays]) for i, each in enumerate(elements)]
        return list(map(list, islice(product(*values), _MAX_READINGS)))

    def _values(self, element: _Element, slots: list[Slot]) -> list[Any]:
        """The readings of a type that the label and the schema both allow."""
        markup, text = self._markup, element.text
        cases = [case for slot in dict.fromkeys(slots) for case in self._solver.cases(slot)]
        allowed = set(map(type_name, cases))
        types = {name for name in allowed if not markup.labels or markup.labels[name] == element.label}
        values: list[Any] = []
        if markup.item and (element.children or not text.strip()):
            values += self._objects(element.children, cases) if "object" in types else []
            if "array" in types and all(child.key == "item" for child in element.children):
                values += self._arrays(element.children, cases)
        with suppress(ValueError):
            value = _decoder.decode(markup.constants.get(text.strip(), text))
            name = "null" if value is None else _TYPE_NAMES.get(type(value))
            if name in types and not (markup.item and name in ("object", "array")):
                values.append(value)
        string = text.removeprefix("\n").removesuffix("\n") if markup.frames_strings else text
        if "string" in types and not element.children:
            values.insert(len(values) if text.strip() else 0, string)
        if not values and "string" not in allowed:
            return [string]  # The validator can then say what is wrong.
        return [value for value in values if _may_fit(value, cases)] or values


def _may_fit(value: Any, cases: list[Case]) -> bool:
    """Sorts out scalars one by one, since only a few of the combinations of all readings are tried."""
    kind = {str: String, int: Number, float: Number}.get(type(value))
    fitting = (case for case in cases if type(case) is kind and isinstance(case, String | Number))
    return kind is None or any(case.holds(value) and value in (case.among or [value]) for case in fitting)
