"""Pydantic's schema for a type, narrowed where it allows output that Pydantic could not parse back."""

from __future__ import annotations

import json
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

_DECIMAL = r"^-?\d+(\.\d+)?$"
_DECIMAL_LIMITS = ("le", "lt", "ge", "gt", "multiple_of", "max_digits", "decimal_places")
_DAY = r"(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_LEAP_YEAR = r"\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00"
_DATE = rf"(?!0000)(\d{{4}}-({_DAY})|({_LEAP_YEAR})-02-29)"
_NAIVE_DATETIME = rf"^{_DATE}T([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{{1,6}})?$"


def pydantic_schema(kind: Any, *, closed: bool) -> JsonSchemaValue:
    try:
        return TypeAdapter(kind).json_schema(schema_generator=_ClosingGenerator if closed else _Generator)
    except PydanticUserError as error:
        raise TypeError(str(error)) from None


class _Generator(GenerateJsonSchema):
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
        return {"anyOf": [number, {"type": "string", "pattern": _DECIMAL}]}

    def datetime_schema(self, schema: Any) -> JsonSchemaValue:
        if schema.get("tz_constraint") == "naive":  # The format `date-time` demands a zone.
            return {"type": "string", "pattern": _NAIVE_DATETIME}
        return super().datetime_schema(schema)

    def tagged_union_schema(self, schema: Any) -> JsonSchemaValue:
        """The tag picks the member, so its default is never used."""
        result = super().tagged_union_schema(schema)
        if name := result.get("discriminator", {}).get("propertyName"):
            members = map(self._resolved, result["oneOf"])
            if any("properties" in member and name not in member.get("required", ()) for member in members):
                result["required"] = [name]
        return result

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
