"""The keyword `x-pydantic`, with which the schema of a Python type says what JSON Schema cannot.

| Field | Meaning |
|---|---|
| `type`, and limits such as `ge` | Pydantic reads the value as that. Masks enforce `decimal` and `str`. |
| `pattern`, `flags` | For `str`: the pattern in Pydantic's dialect. It has flags if it was compiled. |
| `spelling` | A regex that takes the place of the `format` beside it |
| `as_keys` | The value is an object, and no two of its keys are the same as that type. |
| `is_spare` | An alternative that masks cannot enforce, beside one that they can. `strict` leaves it out. |

So `{"type": "decimal", "max_digits": 6}` is a `Decimal` of up to six digits. The final check asks Pydantic.
The keyword names only the types below, so no user's code runs.
"""

from __future__ import annotations

import datetime
import decimal
import fractions
import ipaddress
import json
import re
import sys
import uuid
from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial
from typing import Annotated, Any

from structured_output.constraints.json_answer import Numeral

PYDANTIC = "x-pydantic"
_BOUNDS = ("ge", "gt", "le", "lt", "multiple_of")
_COUNTS = ("max_digits", "decimal_places", "min_length", "max_length")
_MAX_POWER = 999

Reader = Callable[[Any], str | None]
"""Gives the reason why Pydantic would not read a JSON value, or None."""


def reader_for(keyword: Mapping[str, Any]) -> Reader:
    """Raises ValueError if the keyword is malformed."""
    from pydantic_core import SchemaError

    try:
        return _reader(json.dumps(keyword))
    except (LookupError, TypeError, SchemaError, re.error) as error:
        raise ValueError(f"{type(error).__name__}: {error}") from None


def _compiled_pattern(keyword: Mapping[str, Any]) -> str | re.Pattern[str]:
    """As Pydantic takes it: a string for Rust's engine, and a compiled pattern for Python's."""
    source: str = keyword["pattern"]
    return re.compile(source, keyword["flags"]) if "flags" in keyword else source


@lru_cache(maxsize=256)
def _reader(keyword_text: str) -> Reader:
    from pydantic import ConfigDict, TypeAdapter

    keyword = json.loads(keyword_text)
    if type(keyword.get("spelling", "")) is not str or type(keyword.get("bits", 0)) is not int:
        raise ValueError("spelling must be a string, and bits a whole number")
    if "pattern" in keyword and keyword.get("type") != "str":
        raise ValueError("only a str has a pattern")
    if "type" not in keyword:
        return lambda value: None
    config = ConfigDict(val_json_bytes=keyword.get("encoding", "utf8"))
    adapter: TypeAdapter[Any] = TypeAdapter(_annotation(keyword), config=config)
    return partial(_repeated_key, adapter) if keyword.get("as_keys") else partial(_problem, adapter, keyword)


def _problem(adapter: Any, keyword: Mapping[str, Any], value: Any) -> str | None:
    from pydantic import ValidationError

    if isinstance(value, float) and keyword["type"] in ("decimal", "fraction"):
        if not isinstance(value, Numeral):
            return None  # Its digits are lost. `parse` has the text, and checks that.
        value = value.text
    try:
        parsed = adapter.validate_json(json.dumps(value))
    except ValidationError as error:
        return error.errors(include_input=False)[0]["msg"]
    if keyword["type"] == "int" and parsed & ~keyword.get("bits", -1):
        return "the value has a bit that the flag lacks"
    return None


def _repeated_key(adapter: Any, mapping: Any) -> str | None:
    """Two spellings of one key, such as "1.0" and "1.00", would lose a value."""
    spellings: dict[Any, str] = {}
    for key in mapping if isinstance(mapping, dict) else ():
        try:
            first = spellings.setdefault(adapter.validate_json(json.dumps(key)), key)
        except (ValueError, TypeError):
            continue  # `propertyNames` reports it.
        if first != key:
            return f"the keys {json.dumps(first)} and {json.dumps(key)} are the same"
    return None


def _annotation(keyword: Mapping[str, Any]) -> Any:
    from pydantic import Field, TypeAdapter

    kind = _types()[keyword["type"]]
    limits = {name: TypeAdapter(kind).validate_python(keyword[name]) for name in _BOUNDS if name in keyword}
    for name, bound in limits.items():
        if isinstance(bound, decimal.Decimal) and abs(bound.adjusted()) > _MAX_POWER:
            raise ValueError(f"{name} is too far from 1")
    if "multiple_of" in limits and not limits["multiple_of"] > 0:
        raise ValueError("multiple_of must be above 0")
    for name in keyword.keys() & _COUNTS:
        most = sys.maxsize if name.endswith("length") else _MAX_POWER
        if type(keyword[name]) is not int or not 0 <= keyword[name] <= most:
            raise ValueError(f"{name} must be a whole number from 0 to {most}")
        limits[name] = keyword[name]
    if keyword["type"] == "str":
        limits["pattern"] = _compiled_pattern(keyword)
    return Annotated[kind, Field(**limits)]


@cache
def _types() -> dict[str, Any]:
    import pydantic

    return {
        "str": str,
        "int": int,
        "float": float,
        "bytes": bytes,
        "decimal": decimal.Decimal,
        "fraction": fractions.Fraction,
        "date": datetime.date,
        "datetime": datetime.datetime,
        "time": datetime.time,
        "timedelta": datetime.timedelta,
        "uuid": uuid.UUID,
        "url": pydantic.AnyUrl,
        "json": pydantic.Json,
        "regex": re.Pattern,
        "ipv6network": ipaddress.IPv6Network,
        "ipvanynetwork": pydantic.IPvAnyNetwork,
        "base64-bytes": pydantic.Base64Bytes,
        "base64-str": pydantic.Base64Str,
        "base64url-bytes": pydantic.Base64UrlBytes,
        "base64url-str": pydantic.Base64UrlStr,
    }
