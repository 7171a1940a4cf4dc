"""The `vllm.general_plugins` entry point. vLLM calls it in each of its processes."""

from __future__ import annotations

import os
from collections.abc import Callable
from copy import copy
from typing import Any

from structured_output.errors import StructuredOutputError
from structured_output.integrations.vllm.failures import update_with_causes
from structured_output.integrations.vllm.manager import TESTED_VERSION, VllmStructuredOutputManager
from structured_output.integrations.vllm.options import constraint_for, request_options

SWITCH = "STRUCTURED_OUTPUT_VLLM"
_RAY_COPIES = "VLLM_RAY_EXTRA_ENV_VARS_TO_COPY"


def register() -> None:
    """Puts this library in the place of vLLM's manager, if the switch is on."""
    value = os.environ.get(SWITCH, "").lower()
    if value in ("", "0", "false"):
        return
    if value not in ("1", "true"):
        raise StructuredOutputError(f"{SWITCH} must be 1 or 0, not {value!r}")

    import vllm
    from vllm.v1.core.sched.scheduler import Scheduler
    from vllm.v1.engine import core

    from structured_output.integrations.vllm import metrics

    replacements = [
        (core, "StructuredOutputManager", VllmStructuredOutputManager),
        (vllm.SamplingParams, "_validate_structured_outputs", _validate),
    ]
    wrappers: list[tuple[Any, str, Callable[..., Any]]] = [
        (Scheduler, "update_from_output", update_with_causes)
    ]
    if (routes := _metrics_routes()) is not None:
        wrappers.append((routes, "get_prometheus_registry", metrics.registry_with_reports))
        wrappers.append((routes, "attach_router", metrics.attach_with_refresh))
    for owner, name, _ in (*replacements, *wrappers):
        if not hasattr(owner, name):
            raise StructuredOutputError(
                f"vLLM {vllm.__version__} has no {owner.__name__}.{name} to replace; structured-output has "
                f"been tested with vLLM {TESTED_VERSION} only. Install that, or unset {SWITCH}."
            )
    for owner, name, replacement in replacements:
        setattr(owner, name, replacement)
    for owner, name, wrapper in wrappers:
        _wrap(owner, name, wrapper)
    setattr(core.EngineCore, metrics.ENGINE_CALL, metrics.engine_report)
    _have_ray_copy_the_switch()


def _metrics_routes() -> Any:
    """None where the server's packages are missing, which `vllm.LLM` can do without."""
    try:
        from vllm.entrypoints.serve.instrumentator import metrics
    except ImportError:
        return None
    return metrics


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` gets vLLM's function, and then that function's arguments."""
    original = getattr(owner, name)

    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    if original.__module__ != __name__:  # vLLM may load a plugin twice.
        setattr(owner, name, wrapped)


def _have_ray_copy_the_switch() -> None:
    names = [name.strip() for name in os.environ.get(_RAY_COPIES, "").split(",") if name.strip()]
    os.environ[_RAY_COPIES] = ",".join(dict.fromkeys([*names, SWITCH]))


def _validate(sampling_params: Any, model_config: Any, config: Any, tokenizer: Any) -> None:
    """Refuses only a wrong call. Whether a constraint can be served is for the compile to say."""
    from vllm.exceptions import VLLMValidationError

    if config is None or sampling_params.structured_outputs is None:
        return
    if model_config.is_diffusion:
        raise VLLMValidationError("structured output needs a model that writes from left to right")
    if tokenizer is None:
        raise VLLMValidationError("structured output needs a tokenizer, but skip_tokenizer_init is set")
    params = copy(sampling_params.structured_outputs)
    try:
        constraint = constraint_for(params, request_options(sampling_params.extra_args))
    except StructuredOutputError as error:
        raise VLLMValidationError(str(error)) from None
    if params.json is not None:
        # Text always reaches the engine's process; a deep dict or a huge integer does not.
        params.json = constraint.source
    # An engine core that was started without the switch would crash on a request that names no backend.
    params._backend_was_auto = config.backend == "auto"
    params._backend = "xgrammar" if params._backend_was_auto else config.backend
    sampling_params.structured_outputs = params
