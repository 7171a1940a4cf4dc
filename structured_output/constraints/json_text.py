"""Parses a constraint's JSON text within the limits."""

from __future__ import annotations

import json
import math
import re
from contextlib import suppress
from itertools import accumulate
from typing import Any

from structured_output.errors import StructuredOutputError
from structured_output.limits import Limits

TOO_DEEP = "is nested too deeply for Python to write it as JSON, whatever max_nesting allows"
"""The error that a constraint stores in the place of such a value's text. `parse_json` raises it."""

_NOT_BRACKETS = re.compile(r'(?:"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[^"\[\]{}]++)++', re.DOTALL)


def parse_json(text: str, what: str, limits: Limits) -> Any:
    if text == TOO_DEEP:
        raise StructuredOutputError(f"the {what} {TOO_DEEP}", kind="limit")
    if text.count("{") + text.count("[") > limits.max_nesting:
        depths = accumulate(1 if char in "{[" else -1 for char in _NOT_BRACKETS.sub("", text))
        limits.check("max_nesting", max(depths, default=0), f"the nesting of the {what}")
    try:
        return _decoder.decode(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        problem = f"{error.msg} at line {error.lineno}, column {error.colno}"
    except ValueError as error:
        problem = str(error)[:100]
    raise StructuredOutputError(f"the {what} is not valid JSON: {problem}")


def parse_json_at(text: str, offset: int, what: str, limits: Limits) -> Any:
    """The value that starts at `offset` and may be followed by other text."""
    end = len(text)
    with suppress(ValueError, RecursionError):  # `parse_json` says what is wrong.
        end = _decoder.raw_decode(text, offset)[1]
    return parse_json(text[offset:end], what, limits)


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return value


def _whole(text: str) -> int:
    _finite(text)
    return int(text)


_decoder = json.JSONDecoder(parse_float=_finite, parse_int=_whole, parse_constant=_finite)
