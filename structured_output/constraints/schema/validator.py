"""Checks finished output with `jsonschema`, reading patterns and formats as the masks do."""

from __future__ import annotations

import json
import pickle
import re
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from itertools import count
from math import inf
from typing import Any

import regex

from structured_output.constraints.regex.backtracking import search
from structured_output.constraints.regex.patterns import read_pattern
from structured_output.constraints.regex.syntax import Parser
from structured_output.constraints.schema.assertions import pattern_of
from structured_output.constraints.schema.cases import as_written
from structured_output.constraints.schema.document import Node, escape, shorten
from structured_output.constraints.schema.formats import FORMATS, MAX_LENGTHS, format_term
from structured_output.constraints.schema.keywords import DEPENDENCIES, keywords_of
from structured_output.errors import StructuredOutputError
from structured_output.limits import Limits
from structured_output.pacing import TimeLimit, checkpoint, clocks

_CHECK_SECONDS = 2.0
_MAX_VISITS = 250_000
"""Pairs of a subschema and a value in one check: the bound that is left where no clock runs."""
_visits: ContextVar[Iterator[int]] = ContextVar("visits")


class UncheckedError(Exception):
    def __init__(self, cause: Exception) -> None:
        super().__init__(f"the output could not be checked against its schema: {type(cause).__name__}")


class Validator:
    def __init__(self, root: Node, limits: Limits) -> None:
        self._class = _validator_class(limits)
        # Cached programs keep their validators, and bytes give the garbage collector nothing to walk.
        self._schema = pickle.dumps(_flatten(root, limits))
        self._is_timed = limits.mask_seconds < inf

    def text_problem(self, text: str) -> str | None:
        """`problem`, for a JSON text."""
        try:
            value = json.loads(text)
        except (RecursionError, ValueError) as failure:
            return str(UncheckedError(failure))
        return self.problem(value)

    def problem(self, value: Any) -> str | None:
        """As `verdict`, but a value that cannot be checked has that as its problem."""
        try:
            return self.verdict(value)
        except UncheckedError as unchecked:
            return str(unchecked)

    def verdict(self, value: Any) -> str | None:
        """Why `value` is invalid, without quoting it; None if it is valid. Raises past a bound."""
        _visits.set(count(1))
        validator = self._class(pickle.loads(self._schema))
        try:
            with clocks(run=self._is_timed), TimeLimit(_CHECK_SECONDS, TimeoutError):
                error = next(validator.iter_errors(value), None)
        except (RecursionError, TimeoutError, OverflowError, ValueError, regex.error, re.error) as failure:
            raise UncheckedError(failure) from None
        if error is None:
            return None
        reason = shorten(error.message.replace(repr(error.instance), "the value"))
        known = isinstance(error.schema, dict)
        keyword = f"{error.schema.get('$comment', '')}/{error.validator}" if known else "a false schema"
        return f"the output breaks {shorten(keyword)} at {shorten(error.json_path)}: {reason}"


def _flatten(root: Node, limits: Limits) -> dict[str, Any]:
    """The schema in draft 2020-12, with each subschema a definition that notes its own pointer."""
    numbers = {root: 0}
    nodes = [root]

    def link(value: Any) -> Any:
        if isinstance(value, Node):
            if isinstance(value.raw, bool):
                return value.raw
            if value not in numbers:
                numbers[value] = len(nodes)
                nodes.append(value)
            return {"$ref": f"#/$defs/{numbers[value]}"}
        if isinstance(value, dict):
            return {name: link(item) for name, item in value.items()}
        return [link(item) for item in value] if isinstance(value, list) else value

    definitions = {}
    for number, node in enumerate(nodes):
        keywords = keywords_of(node)
        if "pattern" in keywords:
            pattern_of(node, "pattern", keywords["pattern"], limits)
        for source in keywords.get("patternProperties", ()):
            pattern_of(node, f"patternProperties/{escape(source)}", source, limits)
        schema = {"$comment": node.pointer, "allOf": [], **link(keywords)}
        if "$ref" in schema:
            schema["allOf"].append(schema.pop("$ref"))
        schema["allOf"] += [
            {"$comment": node.pointer, "dependentSchemas": schema.pop(name)}
            for name in DEPENDENCIES
            if name in schema
        ]
        definitions[str(number)] = schema
    return {"$ref": "#/$defs/0", "$defs": definitions}


@cache
def _validator_class(limits: Limits) -> Any:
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
        if is_wanted and isinstance(value, list) and _has_repeats(value):
            yield ValidationError("the value has non-unique elements")

    def reference(*arguments: Any) -> Any:
        checkpoint()  # Every subschema is reached this way, and a few references can double the work.
        if next(_visits.get()) > _MAX_VISITS:
            raise TimeoutError
        return Draft202012Validator.VALIDATORS["$ref"](*arguments)

    keywords = {
        "$ref": reference,
        "pattern": pattern,
        "patternProperties": pattern_properties,
        "additionalProperties": additional,
        "multipleOf": multiple_of,
        "format": has_format,
        "uniqueItems": unique_items,
    }
    return validators.extend(Draft202012Validator, keywords)


def _has_repeats(items: list[Any]) -> bool:
    """By JSON Schema's equality: `1` and `1.0` are equal, `1` and `true` are not, and keys have no order."""
    checkpoint()
    canonical = json.loads(json.dumps(items, sort_keys=True), parse_float=_plainest_number)
    return len(set(map(repr, canonical))) < len(items)


def _plainest_number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def _has_format(value: str, name: str, limits: Limits) -> bool:
    if name == "regex":
        try:
            Parser(value, limits).parse()
        except StructuredOutputError:
            return False
    return name not in FORMATS or (
        len(value) <= MAX_LENGTHS.get(name, inf) and format_term(name).matches(value)
    )
