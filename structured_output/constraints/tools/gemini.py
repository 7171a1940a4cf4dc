"""Gemini's `parameters` are a protocol buffer that only looks like JSON Schema."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_RENAMED = {"ref": "$ref", "defs": "$defs"}
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


def camel_cased(fields: Mapping[Any, Any]) -> dict[str, Any]:
    """Without nulls. Gemini takes each field in two spellings, such as `any_of` and `anyOf`."""
    return {
        re.sub("_([a-z])", lambda found: found[1].upper(), str(name)): value
        for name, value in fields.items()
        if value is not None
    }


def as_json_schema(schema: Any) -> Any:
    if not isinstance(schema, Mapping):
        return schema
    result = {_RENAMED.get(name, name): value for name, value in camel_cased(schema).items()}
    if "const" in schema:
        result["const"] = schema["const"]
    for keyword, value in result.items():
        if keyword in ("properties", "$defs") and isinstance(value, Mapping):
            result[keyword] = {name: as_json_schema(each) for name, each in value.items()}
        elif keyword in ("items", "additionalProperties"):
            result[keyword] = as_json_schema(value)
        elif keyword == "anyOf" and isinstance(value, list):
            result[keyword] = list(map(as_json_schema, value))
        elif keyword in _COUNTS:
            result[keyword] = _from_text(value)
        elif keyword == "$ref" and isinstance(value, str):
            result[keyword] = re.sub("^#/defs/", "#/$defs/", value)
    _read_type(result)
    _read_order(result)
    return _or_null(result) if result.pop("nullable", False) is True else result


def _from_text(value: Any) -> Any:
    """JSON carries the buffer's 64-bit integers as strings, and every value of an enum too."""
    with suppress(TypeError, ValueError):
        return json.loads(value)
    return value


def _read_type(schema: dict[str, Any]) -> None:
    if not isinstance(schema.get("type"), str):
        return
    schema["type"] = kind = schema["type"].lower()
    if kind == "type_unspecified":
        del schema["type"]
    elif kind in ("integer", "number", "boolean") and isinstance(schema.get("enum"), list):
        schema["enum"] = list(map(_from_text, schema["enum"]))


def _read_order(schema: dict[str, Any]) -> None:
    match schema:
        case {"propertyOrdering": [*order], "properties": {**properties}}:
            first = {name: properties[name] for name in order if isinstance(name, str) and name in properties}
            schema["properties"] = first | properties
            del schema["propertyOrdering"]


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    """Unlike OpenAPI's, Gemini's `nullable` also holds beside an enum or alternatives."""
    if "$ref" in schema:
        schema["anyOf"] = [{"$ref": schema.pop("$ref")}]
    if isinstance(schema.get("type"), str) and schema["type"] != "null":
        schema["type"] = [schema["type"], "null"]
    for keyword, null in [("enum", None), ("anyOf", {"type": "null"})]:
        if isinstance(schema.get(keyword), list):
            schema[keyword] = [*schema[keyword], null]
    return schema
