"""Builds a type's instance from JSON, with every digit of a `Decimal` or a `Fraction`.

Pydantic reads a JSON number as a float first, so `19.90` would lose its zero, and a long one its last
digits. It reads `"19.90"` exactly, so those numbers are put in quotes.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from decimal import Decimal
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached
from pydantic import TypeAdapter

from structured_output.constraints.json_answer import Numeral, json_value
from structured_output.constraints.python_types.generator import pydantic_schema
from structured_output.constraints.schema.cases import Array, Case, Number, Object, Slot, String
from structured_output.constraints.schema.document import Document
from structured_output.constraints.schema.judge import Judge
from structured_output.constraints.schema.style import Style
from structured_output.errors import StructuredOutputError
from structured_output.limits import Limits

_AS_THE_SCHEMA_STANDS = Style(0, 1, closed_objects=False, key_order="any", require_all=False)


class InstanceBuilder:
    def __init__(self, kind: Any) -> None:
        self._kind = kind  # While it is kept, no other type can get its id.
        self._adapter: TypeAdapter[Any] = TypeAdapter(kind)
        self._judge: Judge | None = None
        schema = json.dumps(pydantic_schema(kind, closed=False))
        if '"type": "decimal"' in schema:
            self._judge = Judge(Document(json.loads(schema)).root, _AS_THE_SCHEMA_STANDS, Limits())

    def build(self, text: str) -> Any:
        """Raises Pydantic's ValidationError."""
        return self._adapter.validate_json(text if self._judge is None else _quoted(text, self._judge))


@cached(LRUCache(32), key=id, lock=Lock())  # Not every type has a hash.
def builder_of(kind: Any) -> InstanceBuilder:
    return InstanceBuilder(kind)


def _quoted(text: str, judge: Judge) -> str:
    numerals = _exact_numbers(json_value(text, numerals=True), judge)
    pieces, copied = [], 0
    for numeral in sorted(numerals, key=lambda each: each.start):
        pieces += [text[copied : numeral.start], f'"{numeral.text}"']
        copied = numeral.start + len(numeral.text)
    return "".join([*pieces, text[copied:]])


def _exact_numbers(whole: Any, judge: Judge) -> Iterator[Numeral]:
    todo: list[tuple[Any, list[Slot]]] = [(whole, [(judge.root,)])]
    for value, slots in todo:
        cases = [case for slot in slots for case in judge.cases(slot)]
        if isinstance(value, Numeral) and _is_for_a_decimal(value, cases):
            yield value
        elif isinstance(value, dict | list):
            fitting = _fitting(value, cases, judge)
            for key, member in _members(value):
                todo.append((member, list(dict.fromkeys(_slot(case, key) for case in fitting))))


def _is_for_a_decimal(numeral: Numeral, cases: list[Case]) -> bool:
    """In a union, Pydantic gives a number to `float` before `Decimal`, and a string to `str`."""
    numbers = [case for case in cases if isinstance(case, Number) and not case.whole]
    others = [case for case in numbers if not case.decimals]
    if len(others) == len(numbers) or any(_holds(case, numeral) for case in others):
        return False
    strings = [case for case in cases if isinstance(case, String) and not case.is_numeral]
    if not any(_holds(case, numeral.text) for case in strings):
        return True
    if Decimal(repr(numeral)) != Decimal(numeral.text):
        raise StructuredOutputError(
            f"Pydantic would round {numeral.text} on its way to a Decimal, since the union also has str",
            kind="invalid_output",
        )
    return False


def _holds(case: Any, value: Any) -> bool:
    return bool(case.holds(value)) and (case.among is None or value in case.among)


def _fitting(container: Any, cases: list[Case], judge: Judge) -> list[Object | Array]:
    """The members of a union that `container` can be."""
    kind = Object if isinstance(container, dict) else Array
    candidates = [case for case in cases if isinstance(case, Object | Array) and type(case) is kind]
    if len(candidates) < 2:
        return candidates
    fitting = [case for case in candidates if _fits(container, case, judge)]
    # Of several models, Pydantic takes the one that sets the most fields.
    counts = [len(container.keys() & case.declared) if isinstance(case, Object) else 0 for case in fitting]
    return [case for case, count in zip(fitting, counts, strict=True) if count == max(counts)]


def _fits(container: Any, case: Object | Array, judge: Judge) -> bool:
    if isinstance(case, Object) and not container.keys() >= set(case.required):
        return False
    return case.low <= len(container) <= case.high and all(
        judge.fits_value(_slot(case, key), member) for key, member in _members(container)
    )


def _members(container: Any) -> Any:
    return container.items() if isinstance(container, dict) else enumerate(container)


def _slot(case: Object | Array, key: Any) -> Slot:
    return case.slot(key) if isinstance(case, Object) else case.item(key)
