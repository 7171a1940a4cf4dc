"""Checks finished output with `jsonschema`, reading patterns and formats as the masks do."""

from __future__ import annotations

import json
import pickle
import re
from math import inf
from typing import Any

import regex

from structured_output.checkpoints import time_limit
from structured_output.constraints.json_answer import Numeral, json_value
from structured_output.constraints.schema.assertions import pattern_of
from structured_output.constraints.schema.deep_check import DeepCheck
from structured_output.constraints.schema.document import Node, escape, shorten
from structured_output.constraints.schema.keywords import DEPENDENCIES, keywords_of
from structured_output.constraints.schema.validator_keywords import validator_class
from structured_output.errors import StructuredOutputError
from structured_output.limits import Limits

_CHECK_SECONDS = 2.0
_SECONDS_FOR_A_VALUE = 0.0005
"""A longer output gets more time."""


class UncheckedError(Exception):
    def __init__(self, cause: Exception) -> None:
        super().__init__(f"the output could not be checked against its schema: {type(cause).__name__}")


class Validator:
    def __init__(self, root: Node, limits: Limits) -> None:
        self._limits = limits
        # Bytes give the garbage collector nothing to walk.
        self._schema = pickle.dumps(_flatten(root, limits))

    def text_problem(self, text: str) -> str | None:
        """`problem`, for a JSON text."""
        try:
            return self.problem(_read(text))
        except StructuredOutputError as error:
            return str(error)
        except ValueError as failure:
            return str(UncheckedError(failure))

    def problem(self, value: Any) -> str | None:
        """As `verdict`, but a value that cannot be checked has that as its problem."""
        try:
            return self.verdict(value)
        except UncheckedError as unchecked:
            return str(unchecked)

    def verdict(self, value: Any) -> str | None:
        """Why `value` is invalid, without quoting it; None if it is valid. Raises past a bound."""
        check = DeepCheck(validator_class(self._limits)(pickle.loads(self._schema)), value)
        seconds = _CHECK_SECONDS + _SECONDS_FOR_A_VALUE * check.value_count
        if self._limits.mask_seconds == inf:
            seconds = inf  # Ranks that must agree cannot let a clock decide.
        try:
            with time_limit(seconds):
                error = check.first_error()
        except (RecursionError, TimeoutError, OverflowError, ValueError, regex.error, re.error) as failure:
            raise UncheckedError(failure) from None
        if error is None:
            return None
        reason = shorten(error.message.replace(repr(error.instance), "the value"))
        known = isinstance(error.schema, dict)
        keyword = f"{error.schema.get('$comment', '')}/{error.validator}" if known else "a false schema"
        return f"the output breaks {shorten(keyword)} at {shorten(error.json_path)}: {reason}"


def _read(text: str) -> Any:
    try:
        return json.loads(text, parse_float=Numeral)
    except RecursionError:  # Our own reader is slower, and takes any depth.
        return json_value(text, numerals=True)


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
