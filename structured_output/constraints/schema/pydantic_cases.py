"""What masks make of the keyword `x-pydantic`."""

from __future__ import annotations

from typing import Any

from structured_output.constraints.regex.patterns import Pattern, read_pattern
from structured_output.constraints.schema.cases import Case, Number, String, loosen, meet
from structured_output.constraints.schema.decimals import STRING_DIGITS, decimal_limits
from structured_output.constraints.schema.document import Node
from structured_output.constraints.schema.keywords import keywords_of
from structured_output.constraints.schema.numbers import decimal_numerals
from structured_output.constraints.schema.pydantic_dialects import pydantic_pattern
from structured_output.constraints.schema.pydantic_keyword import PYDANTIC
from structured_output.errors import StructuredOutputError
from structured_output.limits import Limits


def as_pydantic_reads(cases: list[Case], node: Node, limits: Limits) -> list[Case]:
    keyword, pointer = keywords_of(node)[PYDANTIC], f"{node.pointer}/{PYDANTIC}"
    try:
        if "spelling" in keyword:
            cases = meet(
                cases, [_strings(read_pattern(keyword["spelling"], limits), f"{node.pointer}/format")]
            )
        if keyword.get("type") == "str":
            return meet(cases, [_strings(pydantic_pattern(keyword, limits), f"{node.pointer}/pattern")])
    except StructuredOutputError as error:
        node.fail("pattern", str(error))
    if "type" not in keyword or keyword.get("as_keys"):  # `parse` finds those, like other repeated keys.
        return cases
    if keyword["type"] == "decimal":
        return meet(cases, _decimals(keyword, pointer))
    return loosen(cases, pointer)


def _strings(pattern: Pattern, pointer: str) -> String:
    return String(shapes=((pattern.term, pointer),), loose=(pointer,) if pattern.inexact else ())


def _decimals(keyword: dict[str, Any], pointer: str) -> list[Case]:
    limits = decimal_limits(keyword)
    term, loose = decimal_numerals(limits, pointer, STRING_DIGITS)
    return [
        Number(decimals=((limits, pointer),)),
        String(shapes=((term, pointer),), loose=loose, is_numeral=True),
    ]
