"""Pydantic's schema for a type, narrowed where it allows output that Pydantic could not parse back."""

from __future__ import annotations

import json
import warnings
import zoneinfo
from datetime import date, timedelta
from functools import partial
from typing import Any

from pydantic import ByteSize, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import SchemaValidator, core_schema

from structured_output.constraints import pydantic_patterns as patterns
from structured_output.constraints.pydantic_keys import key_schema

_BOUNDS = ("le", "lt", "ge", "gt")
_DECIMAL_LIMITS = (*_BOUNDS, "multiple_of", "max_digits", "decimal_places")
_MAPPINGS = ("dict", "frozendict", "ordered-dict", "counter")
_HASHABLE = ["string", "number", "boolean", "null"]
_DAY = timedelta(days=1)


def pydantic_schema(kind: Any, *, closed: bool) -> JsonSchemaValue:
    try:
        return TypeAdapter(kind).json_schema(schema_generator=_ClosingGenerator if closed else _Generator)
    except PydanticUserError as error:
        raise TypeError(str(error)) from None


class _Generator(GenerateJsonSchema):
    _core_definitions: tuple[Any, ...] = ()

    def definitions_schema(self, schema: Any) -> JsonSchemaValue:
        self._core_definitions += tuple(schema["definitions"])
        return super().definitions_schema(schema)

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        """Some types name their format only after their own method here has run."""
        result = super().generate_inner(schema)
        name = result.get("format")
        if schema["type"] in _MAPPINGS and "keys_schema" in schema:
            return self._with_keys(result, schema["keys_schema"])
        if name == "zoneinfo":
            return result | {"enum": sorted(zoneinfo.available_timezones())}
        if isinstance(name, str) and name in patterns.OF_FORMAT and "pattern" not in result:
            return _matching(result, patterns.OF_FORMAT[name])
        return result

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        result = super().default_schema(schema)
        try:
            json.dumps(result.get("default"), allow_nan=False)
        except ValueError:
            del result["default"]  # JSON has no infinity, and a default constrains nothing.
        return result

    def decimal_schema(self, schema: Any) -> JsonSchemaValue:
        """Pydantic offers a number or a string, and only the number carries the bounds."""
        number, *_ = super().decimal_schema(schema).get("anyOf", [{"type": "number"}])
        places, digits = schema.get("decimal_places"), schema.get("max_digits")
        if digits is not None:
            places = places or 0
            bound = 10 ** max(digits - places, 0)
            number = {"allOf": [number, {"exclusiveMinimum": -bound, "exclusiveMaximum": bound}]}
        if places is not None:
            number = {"allOf": [number, {"multipleOf": float(f"1e-{places}")}]}
        if any(schema.get(name) is not None for name in _DECIMAL_LIMITS):
            return dict(number)
        return {"anyOf": [number, _string(patterns.DECIMAL)]}

    def fraction_schema(self, schema: Any) -> JsonSchemaValue:
        number: JsonSchemaValue = super().fraction_schema(schema)["anyOf"][0]
        if any(schema.get(name) is not None for name in _BOUNDS):
            return number
        return {"anyOf": [number, _string(patterns.FRACTION)]}

    def complex_schema(self, schema: Any) -> JsonSchemaValue:
        return _string(patterns.COMPLEX)

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        result = super().str_schema(schema)
        strips = schema.get("strip_whitespace", self._config.str_strip_whitespace)
        if strips and (result.get("minLength") or "pattern" in result):  # These see the stripped text.
            result = _matching(result, patterns.STRIPPED)
        return _matching(result, patterns.ASCII) if schema.get("ascii_only") else result

    def bytes_schema(self, schema: Any) -> JsonSchemaValue:
        """Pydantic's format tells how bytes are written, not how they are read."""
        result = super().bytes_schema(schema) | {"format": "binary"}
        if self._config.val_json_bytes == "base64":
            return result | {"format": "base64url"}
        if self._config.val_json_bytes == "hex":
            return _matching(result, patterns.HEX)
        return _matching(result, patterns.ASCII) if "maxLength" in result else result

    def date_schema(self, schema: Any) -> JsonSchemaValue:
        result = super().date_schema(schema)
        bounds = {name: schema[name] for name in _BOUNDS if type(schema.get(name)) is date}
        if not bounds:
            return result
        first = max(bounds.get("ge", date.min), bounds["gt"] + _DAY if "gt" in bounds else date.min)
        last = min(bounds.get("le", date.max), bounds["lt"] - _DAY if "lt" in bounds else date.max)
        return _matching(result, patterns.dates(first, last))

    def timedelta_schema(self, schema: Any) -> JsonSchemaValue:
        return _matching({"type": "string", "format": "duration"}, patterns.SHORT_DURATION)

    def url_schema(self, schema: Any) -> JsonSchemaValue:
        pattern = patterns.url(schema.get("allowed_schemes"), needs_host=bool(schema.get("host_required")))
        return _matching(super().url_schema(schema), pattern)

    def multi_host_url_schema(self, schema: Any) -> JsonSchemaValue:
        return self.url_schema(schema)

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

    def datetime_schema(self, schema: Any) -> JsonSchemaValue:
        if schema.get("tz_constraint") == "naive":  # The format `date-time` demands a zone.
            return _string(patterns.NAIVE_DATETIME)
        return super().datetime_schema(schema)

    def tagged_union_schema(self, schema: Any) -> JsonSchemaValue:
        """The tag picks the member, so its default is never used."""
        result = super().tagged_union_schema(schema)
        if name := result.get("discriminator", {}).get("propertyName"):
            members = map(self._resolved, result["oneOf"])
            if any("properties" in member and name not in member.get("required", ()) for member in members):
                result["required"] = [name]
        return result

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
        return result | {"propertyNames": names or False}

    def _reads_key(self, keys: Any, key: str) -> bool:
        mapping = core_schema.definitions_schema(core_schema.dict_schema(keys), list(self._core_definitions))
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


def _string(pattern: str) -> JsonSchemaValue:
    return _matching({"type": "string"}, pattern)


def _matching(schema: JsonSchemaValue, pattern: str) -> JsonSchemaValue:
    whole = {"pattern": f"^{pattern}$"}
    return schema | ({"allOf": [*schema.get("allOf", ()), whole]} if "pattern" in schema else whole)


def _of_hashables(schema: JsonSchemaValue) -> JsonSchemaValue:
    return schema if schema.get("items") else schema | {"items": {"type": _HASHABLE}}
