"""Python's types and Pydantic's objects as JSON."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NewType, get_origin

from structured_output.errors import StructuredOutputError


def is_type(value: Any) -> bool:
    is_alias = hasattr(value, "__value__")
    return isinstance(value, type | NewType) or get_origin(value) is not None or is_alias


def dumped(value: Any) -> Any:
    """The fields of a Pydantic object; anything else as it is."""
    is_model = hasattr(value, "model_dump") and not isinstance(value, type)
    return value.model_dump(by_alias=True) if is_model else value


def schema_of(value: Any, *, closed: bool) -> Any:
    """The JSON schema of a type; a schema as it is. Raises TypeError.

    With `closed`, a type's objects take no other keys, unless the type keeps them.
    """
    if isinstance(value, dict | bool | list | int | float):
        return value
    if isinstance(value, Mapping):
        return dict(value)
    if not is_type(value):
        raise TypeError(f"a {type(value).__name__} is neither JSON nor a type")
    from structured_output.constraints.python_types.generator import pydantic_schema

    return pydantic_schema(value, closed=closed)


def shown_schema_of(kind: Any) -> dict[str, Any]:
    """The schema of a type, for a model to read. Raises TypeError."""
    from structured_output.constraints.python_types.shown import ShownGenerator, generated

    return generated(kind, ShownGenerator)


def instance_of(kind: Any, text: str) -> Any:
    """The instance that a JSON text stands for. The type's own validators run, and may refuse it."""
    from pydantic import ValidationError

    from structured_output.constraints.python_types.instances import builder_of

    try:
        return builder_of(kind).build(text)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = "".join(f"/{part}" for part in first["loc"]) or "the root"
        raise StructuredOutputError(
            f"the output is not a valid {error.title} at {place}: {first['msg']}", kind="invalid_output"
        ) from error
