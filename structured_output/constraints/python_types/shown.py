"""A type's schema as a model is shown it: Pydantic's own, without the long patterns that masks need."""

from __future__ import annotations

import json
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from structured_output.constraints.python_types.alias_paths import with_alias_paths


def generated(kind: Any, generator: type[GenerateJsonSchema]) -> JsonSchemaValue:
    """Raises TypeError if the type has no schema."""
    try:
        return TypeAdapter(kind).json_schema(schema_generator=generator)
    except PydanticUserError as error:
        raise TypeError(str(error)) from None


class ShownGenerator(GenerateJsonSchema):
    def default_schema(self, schema: Any) -> JsonSchemaValue:
        result = super().default_schema(schema)
        try:
            json.dumps(result.get("default"), allow_nan=False)
        except ValueError:
            del result["default"]  # JSON has no infinity, and a default constrains nothing.
        return result

    def model_fields_schema(self, schema: Any) -> JsonSchemaValue:
        return self._with_alias_paths(super().model_fields_schema(schema), schema["fields"].items())

    def typed_dict_schema(self, schema: Any) -> JsonSchemaValue:
        return self._with_alias_paths(super().typed_dict_schema(schema), schema["fields"].items())

    def dataclass_args_schema(self, schema: Any) -> JsonSchemaValue:
        fields = [(field["name"], field) for field in schema["fields"]]
        return self._with_alias_paths(super().dataclass_args_schema(schema), fields)

    def _with_alias_paths(self, result: JsonSchemaValue, fields: Any) -> JsonSchemaValue:
        return result if self._config.validate_by_name else with_alias_paths(result, fields)
