"""The options of the engine and of one request, and the constraint that they make."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import fields
from difflib import get_close_matches
from typing import Any, NamedTuple

from structured_output.constraint import Constraint
from structured_output.errors import StructuredOutputError, whole_number
from structured_output.integrations.stock.meaning import like_stock
from structured_output.integrations.vllm.stock_backend import AutoChoice
from structured_output.limits import Limits

SECTION = "structured_output"

_LEAST = {"cache_bytes": 0, "shared_mask_bytes": 0, "compile_threads": 1}
_FLAGS = (
    "finish_within_budget",
    "require_all",
    "strict",
    "closed_objects",
    "infer_types",
    "whole_patterns",
    "lenient",
)
_FOR_A_REQUEST = ("finish_within_budget", "key_order", "require_all", "strict")
_OF_A_SCHEMA = ("closed_objects", "infer_types", "whole_patterns", "max_whitespace", "max_digits")
_FOR_THE_ENGINE = ("limits", "lenient", *_LEAST, *_OF_A_SCHEMA, *_FOR_A_REQUEST)
_OF_THE_ADAPTER = ("finish_within_budget", "lenient")
_PROMISES = ("finish_within_budget", "require_all", "strict")
"""The options that ask for something which vLLM's own backends cannot do."""
# `vllm_xargs` also serves other plugins, so only a name this close to a request's option counts as misspelt.
_LIKENESS = 0.87


class EngineOptions(NamedTuple):
    manager: dict[str, Any]
    """Arguments of `StructuredOutputManager`."""
    defaults: dict[str, Any]
    """The options that every request starts from."""
    chosen_limits: frozenset[str]
    """The names of the limits that were given."""


def engine_options(additional_config: Any) -> EngineOptions:
    """Raises for any option that is unknown or out of range, so that the engine does not start with it."""
    section = additional_config.get(SECTION, {}) if isinstance(additional_config, Mapping) else {}
    given = _known(section, _FOR_THE_ENGINE, SECTION)
    manager: dict[str, Any] = {
        name: whole_number(name, given.pop(name), least) for name, least in _LEAST.items() if name in given
    }
    limit_names = [field.name for field in fields(Limits)]
    limits = _known(given.pop("limits", {}), limit_names, f"{SECTION}.limits")
    manager["limits"] = Limits(**limits)
    defaults = _with_flags(given)
    Constraint(json_object=True, **_of_a_constraint(defaults))
    return EngineOptions(manager, defaults, frozenset(limits))


def tokenizer_of(model_config: Any) -> Any:
    from vllm.tokenizers import cached_tokenizer_from_config

    if model_config.skip_tokenizer_init:
        raise StructuredOutputError("structured output needs a tokenizer, but skip_tokenizer_init is set")
    return cached_tokenizer_from_config(model_config=model_config)


def request_options(extra_args: Mapping[str, Any] | None) -> dict[str, Any]:
    """Those of a request's `vllm_xargs` that are ours."""
    given = {}
    for name, value in (extra_args or {}).items():
        if name in _FOR_A_REQUEST:
            given[name] = value
        elif name in (SECTION, *_FOR_THE_ENGINE) or get_close_matches(
            str(name), _FOR_A_REQUEST, 1, _LIKENESS
        ):
            raise StructuredOutputError(
                f"unknown option {name!r} in vllm_xargs; a request takes {', '.join(_FOR_A_REQUEST)}"
            )
    return _with_flags(given)


def options_for(sampling_params: Any, config: Any, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """All of a request's options. `config` is the engine's `StructuredOutputsConfig`."""
    params = sampling_params.structured_outputs
    options = dict(defaults)
    # xgrammar leaves a tag's whitespace free, so that a tool call can be written as the model learnt it.
    keeps_whitespace = params.structural_tag is not None and config.backend != "guidance"
    if params.disable_any_whitespace or (config.disable_any_whitespace and not keeps_whitespace):
        options["max_whitespace"] = 0
    if params.disable_additional_properties or config.disable_additional_properties:
        options["closed_objects"] = True
    return options | request_options(sampling_params.extra_args)


def may_fall_back(options: Mapping[str, Any]) -> bool:
    return options.get("lenient", True) and not any(options.get(name) for name in _PROMISES)


def written_constraint(params: Any, options: Mapping[str, Any]) -> Constraint:
    """`params` is a request's `StructuredOutputsParams`."""
    return Constraint(
        json=params.json,
        json_object=bool(params.json_object),
        regex=params.regex,
        choice=params.choice,
        grammar=params.grammar,
        structural_tag=params.structural_tag,
        **_of_a_constraint(options),
    )


def served_constraint(params: Any, options: Mapping[str, Any], config: Any, auto: AutoChoice) -> Constraint:
    """The written constraint, as the backend that vLLM would choose reads it."""
    written = written_constraint(params, options)
    backend = auto.backend_for(written) if config.backend == "auto" else config.backend
    is_lenient = options.get("lenient", True) and not written.strict
    return like_stock(backend, written, _of_a_constraint(options), is_lenient=is_lenient)


def _known(given: Any, names: Collection[str], where: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise StructuredOutputError(f"{where} in additional_config must be an object, not {given!r}")
    for name in given:
        if name not in names:
            raise StructuredOutputError(f"unknown option {name!r} in {where}; use {', '.join(names)}")
    return dict(given)


def _with_flags(options: dict[str, Any]) -> dict[str, Any]:
    """`vllm_xargs` has no booleans, so a flag may also be 1 or 0."""
    for name in options.keys() & _FLAGS:
        if options[name] not in (True, False):
            raise StructuredOutputError(f"{name} must be true, false, 1 or 0, not {options[name]!r}")
        options[name] = bool(options[name])
    return options


def _of_a_constraint(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in _OF_THE_ADAPTER}
