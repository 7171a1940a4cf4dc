"""Pydantic's schema for a type, mended to allow what Pydantic writes, and only what it reads."""

from __future__ import annotations

import json
import re
import warnings
import zoneinfo
from functools import partial
from typing import Any

from pydantic import ByteSize, EncodedBytes, EncodedStr, ValidationError
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import SchemaValidator, core_schema

from structured_output.constraints.python_types import patterns, times
from structured_output.constraints.python_types.keys import key_schema
from structured_output.constraints.python_types.limits import (
    flag_bits,
    limit_of,
    members_of,
    with_limit_inside,
)
from structured_output.constraints.python_types.shown import ShownGenerator, generated
from structured_output.constraints.schema.pydantic_keyword import PYDANTIC

_BOUNDS = ("le", "lt", "ge", "gt")
_LENGTHS = ("min_length", "max_length")
_MAPPINGS = ("dict", "frozendict", "ordered-dict", "counter")
_KEYS_WITH_MANY_SPELLINGS = ("float", "decimal", "fraction", "uuid", "datetime", "time", "timedelta")
_HASHABLE = ["string", "number", "boolean", "null"]


def pydantic_schema(kind: Any, *, closed: bool) -> JsonSchemaValue:
    return generated(kind, _ClosingGenerator if closed else _Generator)


class _Generator(ShownGenerator):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._core_definitions: dict[str, Any] = {}

    def definitions_schema(self, schema: Any) -> JsonSchemaValue:
        self._core_definitions |= {definition["ref"]: definition for definition in schema["definitions"]}
        return super().definitions_schema(schema)

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        """Some types name their format only after their own method here has run."""
        result = super().generate_inner(with_limit_inside(schema, self._core_definitions))
        if schema["type"] in _MAPPINGS and "keys_schema" in schema:
            return self._with_keys(result, schema["keys_schema"])
        name = result.get("format")
        if name == "zoneinfo":
            return result | {"enum": sorted(zoneinfo.available_timezones())}
        if name == "regex" and schema["type"] == "function-plain":
            return result | {PYDANTIC: {"type": "regex", "spelling": r"[\s\S]*"}}
        if name in ("base64", "base64url"):
            result = _with_decoded_limits(result, schema)
        if name in (
            "ipv6network",
            "ipvanynetwork",
        ):  # No pattern of a modest size holds the host's bits to zero.
            result = result | {PYDANTIC: {"type": name}}
        if isinstance(name, str) and name in patterns.OF_FORMAT and "pattern" not in result:
            return _matching(result, patterns.OF_FORMAT[name])
        return result

    def decimal_schema(self, schema: Any) -> JsonSchemaValue:
        """Pydantic writes a string, and a model mostly a number."""
        limits = {
            name: str(schema[name]) for name in (*_BOUNDS, "multiple_of") if schema.get(name) is not None
        }
        limits |= _given(schema, "max_digits", "decimal_places")
        return {
            "anyOf": [
                {"type": kind, PYDANTIC: {"type": "decimal", **limits}} for kind in ("number", "string")
            ]
        }

    def fraction_schema(self, schema: Any) -> JsonSchemaValue:
        bounds = {name: str(bound) for name, bound in _given(schema, *_BOUNDS).items()}
        as_decimals = {name: repr(float(schema[name])) for name in bounds}
        number = {"type": ["number", "string"], PYDANTIC: {"type": "decimal", **as_decimals}}
        ratio = _string(patterns.RATIO)
        return {"anyOf": [number, _spare(ratio, "fraction", **bounds) if bounds else ratio]}

    def complex_schema(self, schema: Any) -> JsonSchemaValue:
        return _string(patterns.COMPLEX)

    def enum_schema(self, schema: Any) -> JsonSchemaValue:
        if (members := members_of(schema)) is not None:
            return super().enum_schema(schema | {"members": members})
        bits = flag_bits(schema["cls"])
        result: JsonSchemaValue = {"type": "integer", "minimum": 0, "maximum": bits}
        has_gaps = bits.bit_count() < bits.bit_length()
        return result | {PYDANTIC: {"type": "int", "bits": bits}} if has_gaps else result

    def chain_schema(self, schema: Any) -> JsonSchemaValue:
        """Pydantic checks a pattern on a union, an enum or a `Literal` in a later step."""
        result = super().chain_schema(schema)
        first, *later = schema["steps"]
        strings = [step["schema"] for step in later if step.get("schema", {}).get("type") == "str"]
        if len(strings) < len(later) or (first["type"].startswith("function") and not limit_of(first)):
            return result
        return result | {"allOf": [*result.get("allOf", ()), *map(self.generate_inner, strings)]}

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        result = super().str_schema(schema)
        if (pattern := schema.get("pattern")) is not None:
            if schema.get("regex_engine", self._config.regex_engine) == "python-re":
                pattern = re.compile(pattern)
            flags = {"flags": pattern.flags} if isinstance(pattern, re.Pattern) else {}
            result[PYDANTIC] = {"type": "str", "pattern": result["pattern"], **flags}
        strips = schema.get("strip_whitespace", self._config.str_strip_whitespace)
        if strips and (result.get("minLength") or "pattern" in result):  # These see the stripped text.
            result = _matching(result, patterns.STRIPPED)
        return _matching(result, patterns.ASCII) if schema.get("ascii_only") else result

    def bytes_schema(self, schema: Any) -> JsonSchemaValue:
        """Pydantic's format tells how bytes are written, not how they are read. Its lengths count bytes."""
        lengths, encoding = _given(schema, *_LENGTHS), self._config.val_json_bytes
        result: JsonSchemaValue = {"type": "string", "format": "binary"}
        if encoding == "utf8":
            if not lengths:
                return result
            in_ascii = _matching(super().bytes_schema(schema) | result, patterns.ASCII)
            at_most = {"maxLength": lengths["max_length"]} if "max_length" in lengths else {}
            return {"anyOf": [in_ascii, _spare(result | at_most, "bytes", **lengths)]}
        result = result | {"format": "base64url"} if encoding == "base64" else _matching(result, patterns.HEX)
        return result | {PYDANTIC: {"type": "bytes", "encoding": encoding, **lengths}} if lengths else result

    def json_schema(self, schema: Any) -> JsonSchemaValue:
        return super().json_schema(schema) | {PYDANTIC: {"type": "json"}}

    def date_schema(self, schema: Any) -> JsonSchemaValue:
        return self._or_as_number(times.date_schema(schema), schema)

    def datetime_schema(self, schema: Any) -> JsonSchemaValue:
        is_strict = schema.get("strict", self._config.strict)
        return self._or_as_number(times.datetime_schema(schema, is_strict=is_strict), schema)

    def time_schema(self, schema: Any) -> JsonSchemaValue:
        return self._or_as_number(times.time_schema(schema), schema)

    def timedelta_schema(self, schema: Any) -> JsonSchemaValue:
        return self._or_as_number(times.timedelta_schema(schema), schema)

    def url_schema(self, schema: Any) -> JsonSchemaValue:
        spelling = partial(
            patterns.url,
            schema.get("allowed_schemes"),
            needs_host=bool(schema.get("host_required")),
            has_many_hosts=False,
        )
        international = _spare(_string(spelling(any_host=True)), "url")
        usual = _string(spelling(any_host=False))
        return super().url_schema(schema) | {
            "anyOf": [usual, international],
            PYDANTIC: {"spelling": r"[\s\S]*"},
        }

    def multi_host_url_schema(self, schema: Any) -> JsonSchemaValue:
        spelling = patterns.url(
            schema.get("allowed_schemes"),
            needs_host=bool(schema.get("host_required")),
            has_many_hosts=True,
            any_host=False,
        )
        return super().multi_host_url_schema(schema) | {PYDANTIC: {"spelling": spelling}}

    def set_schema(self, schema: Any) -> JsonSchemaValue:
        return _of_hashables(super().set_schema(schema))

    def frozenset_schema(self, schema: Any) -> JsonSchemaValue:
        return _of_hashables(super().frozenset_schema(schema))

    def function_after_schema(self, schema: Any) -> JsonSchemaValue:
        result = super().function_after_schema(schema)
        if getattr(schema["function"]["function"], "__self__", None) is not ByteSize:
            return result
        units = "|".join(ByteSize.byte_sizes)
        return {"anyOf": [_string(rf"\d+(?:\.\d+)? ?(?i:{units})?"), {"type": "integer", "minimum": 0}]}

    def tagged_union_schema(self, schema: Any) -> JsonSchemaValue:
        """The tag picks the member, so its default is never used."""
        result = super().tagged_union_schema(schema)
        if name := result.get("discriminator", {}).get("propertyName"):
            members = map(self._resolved, result["oneOf"])
            if any("properties" in member and name not in member.get("required", ()) for member in members):
                result["required"] = [name]
        return result

    def _or_as_number(self, text: JsonSchemaValue, schema: Any) -> JsonSchemaValue:
        config = self._config.config_dict
        is_seconds = schema["type"] == "timedelta" and config.get("ser_json_timedelta") == "float"
        if is_seconds or config.get("ser_json_temporal") == "seconds":
            return {"anyOf": [text, times.as_number(schema)]}
        return text

    def _with_keys(self, mapping: JsonSchemaValue, keys: Any) -> JsonSchemaValue:
        """Pydantic's schema says nothing of keys that are not strings, and takes a pattern as optional."""
        value = self.generate_inner(keys)
        names = key_schema(value, self._resolved, partial(self._reads_key, keys))
        if names == {}:
            return mapping
        result = {keyword: each for keyword, each in mapping.items() if keyword != "patternProperties"}
        for values in mapping.get("patternProperties", {}).values():
            result["additionalProperties"] = values
        if names is None:
            warnings.warn(
                f"Pydantic reads no key of the schema {json.dumps(self._resolved(value))[:200]} from JSON, "
                "so that mapping stays empty; use str, int or an IntEnum for its keys",
                stacklevel=2,
            )
        if keys["type"] in _KEYS_WITH_MANY_SPELLINGS:
            result[PYDANTIC] = {"type": keys["type"], "as_keys": True}
        return result | {"propertyNames": names or False}

    def _reads_key(self, keys: Any, key: str) -> bool:
        mapping = core_schema.definitions_schema(
            core_schema.dict_schema(keys), list(self._core_definitions.values())
        )
        try:
            SchemaValidator(mapping).validate_json(json.dumps({key: None}))
        except ValidationError:
            return False
        return True

    def _resolved(self, member: JsonSchemaValue) -> JsonSchemaValue:
        try:
            return self.resolve_ref_schema(member)
        except RuntimeError:  # It is still being written, because it holds this union.
            return {"properties": {}}


class _ClosingGenerator(_Generator):
    """Pydantic ignores an unknown key, so a misspelt one would lose its value in silence."""

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        return _closed(super().model_schema(schema))

    def dataclass_schema(self, schema: Any) -> JsonSchemaValue:
        return _closed(super().dataclass_schema(schema))

    def typed_dict_schema(self, schema: Any) -> JsonSchemaValue:
        return _closed(super().typed_dict_schema(schema))


def _closed(schema: JsonSchemaValue) -> JsonSchemaValue:
    """A type that keeps extra keys has already said so in `additionalProperties`."""
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)
    return schema


def _given(schema: Any, *names: str) -> dict[str, Any]:
    return {name: schema[name] for name in names if schema.get(name) is not None}


def _spare(schema: JsonSchemaValue, kind: str, **limits: Any) -> JsonSchemaValue:
    return schema | {PYDANTIC: {"type": kind, **limits, "is_spare": True}}


def _with_decoded_limits(result: JsonSchemaValue, schema: Any) -> JsonSchemaValue:
    """The lengths of `Base64Str` and `Base64Bytes` count what is decoded, and a str must be UTF-8."""
    lengths: dict[str, Any] = {}
    while limit := limit_of(schema):
        lengths |= limit.keywords
        schema = schema["schema"]
    decoder = getattr(schema["function"]["function"], "__self__", None) if "function" in schema else None
    if not (isinstance(decoder, EncodedStr) or (isinstance(decoder, EncodedBytes) and lengths)):
        return result
    kind = f"{result['format']}-{'str' if isinstance(decoder, EncodedStr) else 'bytes'}"
    kept = {keyword: value for keyword, value in result.items() if keyword not in ("minLength", "maxLength")}
    return kept | {PYDANTIC: {"type": kind, **lengths}}


def _string(pattern: str) -> JsonSchemaValue:
    return _matching({"type": "string"}, pattern)


def _matching(schema: JsonSchemaValue, pattern: str) -> JsonSchemaValue:
    whole = {"pattern": f"^{pattern}$"}
    return schema | ({"allOf": [*schema.get("allOf", ()), whole]} if "pattern" in schema else whole)


def _of_hashables(schema: JsonSchemaValue) -> JsonSchemaValue:
    return schema if schema.get("items") else schema | {"items": {"type": _HASHABLE}}
