"""vLLM's options as a constraint."""

from __future__ import annotations

from typing import Any

from structured_output.constraints.constraint import Constraint


def constraint_for(params: Any, config: Any) -> Constraint:
    """`params` is a request's `StructuredOutputsParams`, and `config` the engine's."""
    options: dict[str, Any] = {}
    if params.disable_any_whitespace or config.disable_any_whitespace:
        options["max_whitespace"] = 0
    # Closing the objects of "any object" would leave only {}.
    if not params.json_object:
        options["closed_objects"] = (
            params.disable_additional_properties or config.disable_additional_properties
        )
    return Constraint(
        json=params.json,
        json_object=bool(params.json_object),
        regex=params.regex,
        choice=params.choice,
        grammar=params.grammar,
        structural_tag=params.structural_tag,
        **options,
    )
