"""The keywords that the final check reads in another way than `jsonschema` does."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from math import inf
from typing import Any

from structured_output.constraints.regex.backtracking import search
from structured_output.constraints.regex.patterns import read_pattern
from structured_output.constraints.regex.syntax import RegexParser
from structured_output.constraints.schema.cases import as_written
from structured_output.constraints.schema.deep_check import running_check
from structured_output.constraints.schema.formats import FORMATS, MAX_LENGTHS, format_term
from structured_output.constraints.schema.pydantic_keyword import PYDANTIC, reader_for
from structured_output.errors import StructuredOutputError
from structured_output.limits import Limits


@cache
def validator_class(limits: Limits) -> Any:
    from jsonschema import Draft202012Validator, ValidationError, validators

    def matches(source: str, text: str) -> bool:
        term, inexact = read_pattern(source, limits, search=True)
        if not term.matches(text):
            return False
        return not inexact or search(source, text, limits)

    def pattern(_: Any, source: str, value: Any, schema: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not matches(source, value):
            yield ValidationError("the value does not match the pattern")

    def pattern_properties(
        validator: Any, patterns: Any, value: Any, schema: Any
    ) -> Iterator[ValidationError]:
        for name in value if isinstance(value, dict) else ():
            for source, subschema in patterns.items():
                if matches(source, name):
                    yield from validator.descend(value[name], subschema, path=name)

    def additional(validator: Any, subschema: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        for name in value if isinstance(value, dict) else ():
            patterns = schema.get("patternProperties", ())
            if name in schema.get("properties", ()) or any(matches(source, name) for source in patterns):
                continue
            if subschema is False:
                yield ValidationError("the key is not allowed", path=[name])
            else:
                yield from validator.descend(value[name], subschema, path=name)

    def multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Iterator[ValidationError]:
        if validator.is_type(value, "number") and as_written(value) % as_written(step):
            yield ValidationError(f"the value is not a multiple of {step}")

    def has_format(_: Any, name: str, value: Any, schema: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not _has_format(value, name, limits):
            yield ValidationError(f"the value is not a {name}")

    def unique_items(_: Any, is_wanted: bool, value: Any, schema: Any) -> Iterator[ValidationError]:
        if is_wanted and isinstance(value, list) and running_check().has_repeats(value):
            yield ValidationError("the value has non-unique elements")

    def as_pydantic(_: Any, keyword: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        if "spelling" in keyword and not (
            isinstance(value, str) and matches(f"^(?:{keyword['spelling']})$", value)
        ):
            yield ValidationError("the value is not in the format of its type")
        elif problem := reader_for(keyword)(value):
            yield ValidationError(problem)

    def reference(_: Any, target: str, value: Any, schema: Any) -> list[ValidationError]:
        return running_check().follow(target, value)

    keywords = {
        "$ref": reference,
        "pattern": pattern,
        "patternProperties": pattern_properties,
        "additionalProperties": additional,
        "multipleOf": multiple_of,
        "format": has_format,
        "uniqueItems": unique_items,
        PYDANTIC: as_pydantic,
    }
    return validators.extend(Draft202012Validator, keywords)


def _has_format(value: str, name: str, limits: Limits) -> bool:
    if name == "regex":
        try:
            RegexParser(value, limits).parse()
        except StructuredOutputError:
            return False
    return name not in FORMATS or (
        len(value) <= MAX_LENGTHS.get(name, inf) and format_term(name).matches(value)
    )
