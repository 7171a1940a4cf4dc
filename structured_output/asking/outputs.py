"""From what a caller wants back, a type, a schema or a constraint, to the constraint."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict

from structured_output.constraint import Constraint, KeyOrder
from structured_output.constraints.python_types import is_type
from structured_output.errors import StructuredOutputError

AS_A_TYPE: dict[str, Any] = {"closed_objects": True, "infer_types": True}
"""How a plain schema is read here. Left open, it lets a model put its facts under keys that nobody reads."""


class SchemaOptions(TypedDict, total=False):
    strict: bool
    closed_objects: bool | None
    key_order: KeyOrder
    require_all: bool
    infer_types: bool
    whole_patterns: bool
    max_whitespace: int
    separators: tuple[str, str] | None
    max_digits: int


def check_names(options: Mapping[str, Any], group: Any) -> None:
    """`group` is the TypedDict of all the options."""
    if unknown := sorted(options.keys() - group.__optional_keys__):
        known = ", ".join(sorted(group.__optional_keys__))
        raise StructuredOutputError(f"unknown option {unknown[0]!r}; the options are {known}")


def among(options: Mapping[str, Any], group: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in group.__optional_keys__}


def constraint_for(output: Any, options: Mapping[str, Any]) -> Constraint | None:
    """Of `options`, it reads the `SchemaOptions`."""
    given = among(options, SchemaOptions)
    if output is None or isinstance(output, Constraint):
        if given:
            raise StructuredOutputError(
                f"{next(iter(given))} goes with a type or a schema; a Constraint has its own options"
            )
        return output
    if is_type(output):
        return Constraint(json=output, **given)
    if isinstance(output, Mapping) or (isinstance(output, str) and output.lstrip().startswith("{")):
        return Constraint(json=output, **AS_A_TYPE | given)
    raise StructuredOutputError(
        f"the output must be a type, a schema or a Constraint, not a {type(output).__name__}; "
        "for a regex pass Constraint(regex=...), "
        "and for a list of choices Constraint(choice=...), or call choose on a Model"
    )
