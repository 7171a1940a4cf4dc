"""The `vllm.general_plugins` entry point. vLLM calls it in each of its processes."""

from __future__ import annotations

import os
from collections.abc import Callable
from copy import copy
from typing import Any

from structured_output.errors import StructuredOutputError
from structured_output.integrations.vllm.failures import process_with_failures, update_with_causes
from structured_output.integrations.vllm.manager import TESTED_VERSION, VllmStructuredOutputManager
from structured_output.integrations.vllm.options import constraint_for, request_options
from structured_output.integrations.vllm.responses import pass_error_on, stream_with_failure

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
    from vllm.v1.engine.output_processor import OutputProcessor

    from structured_output.integrations.vllm import metrics

    replacements = [
        (core, "StructuredOutputManager", VllmStructuredOutputManager),
        (vllm.SamplingParams, "_validate_structured_outputs", _validate),
    ]
    wrappers: list[tuple[Any, str, Callable[..., Any]]] = [
        (Scheduler, "update_from_output", update_with_causes),
        (OutputProcessor, "process_outputs", process_with_failures),
    ]
    if (routes := _metrics_routes()) is not None:
        wrappers.append((routes, "attach_router", _prepare_server))
    for owner, name, _ in (*replacements, *wrappers):
        _check_seam(owner, name)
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


def _prepare_server(attach_metrics: Callable[[Any], None], app: Any) -> None:
    """Runs in each API server as it is built. No other process should pay for these imports."""
    from vllm.entrypoints.openai.responses.serving import OpenAIServingResponses

    from structured_output.integrations.vllm import metrics

    wrappers: dict[str, Callable[..., Any]] = {
        "responses_stream_generator": stream_with_failure,
        "_convert_generation_error_to_streaming_response": pass_error_on,
    }
    for name, wrapper in wrappers.items():
        _check_seam(OpenAIServingResponses, name)
        _wrap(OpenAIServingResponses, name, wrapper)
    metrics.add_route(app)
    attach_metrics(app)


def _check_seam(owner: Any, name: str) -> None:
    import vllm

    if not hasattr(owner, name):
        raise StructuredOutputError(
            f"vLLM {vllm.__version__} has no {owner.__name__}.{name} to replace; structured-output has "
            f"been tested with vLLM {TESTED_VERSION} only. Install that, or unset {SWITCH}."
        )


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
