"""The `vllm.general_plugins` entry point. vLLM calls it in each of its processes."""

from __future__ import annotations

import os
from collections.abc import Callable
from copy import copy
from functools import wraps
from typing import Any

from structured_output.errors import StructuredOutputError
from structured_output.integrations.vllm import steering
from structured_output.integrations.vllm.failures import process_with_failures, update_with_causes
from structured_output.integrations.vllm.manager import SUPPORTED_RANGE, VllmStructuredOutputManager
from structured_output.integrations.vllm.options import request_options, written_constraint
from structured_output.integrations.vllm.responses import pass_error_on, stream_with_failure

SWITCH = "STRUCTURED_OUTPUT_VLLM"
SPECULATIVE_METHODS = {
    "structured_output": "Alone",
    "structured_output_eagle": "BesideEagle",
    "structured_output_eagle3": "BesideEagle3",
}
_RAY_COPIES = "VLLM_RAY_EXTRA_ENV_VARS_TO_COPY"

_Seam = tuple[Any, str, Callable[..., Any]]
"""A class or module of vLLM, the name of a function there, and our wrapper for that function."""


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
    from vllm.v1.engine.output_processor import OutputProcessor, RequestState
    from vllm.v1.worker.worker_base import WorkerBase

    from structured_output.integrations.vllm import metrics

    seams: list[_Seam] = [
        (vllm.SamplingParams, "_validate_structured_outputs", _validate),
        (Scheduler, "update_from_output", update_with_causes),
        (OutputProcessor, "process_outputs", process_with_failures),
        (OutputProcessor, "process_outputs", steering.process_with_steering),
    ]
    if (routes := _metrics_routes()) is not None:
        seams.append((routes, "attach_router", _prepare_server))
    _check_seam(core, "StructuredOutputManager")
    _check_seam(RequestState, "_new_completion_output")
    _wrap_all(seams)
    core.StructuredOutputManager = VllmStructuredOutputManager
    setattr(core.EngineCore, metrics.ENGINE_CALL, metrics.engine_report)
    setattr(WorkerBase, metrics.WORKER_CALL, metrics.worker_report)
    _offer_drafts()
    _have_ray_copy_the_switch()


def _offer_drafts() -> None:
    try:
        from vllm.v1.worker.gpu.spec_decode.speculator_config import register_speculative_method
    except ImportError:
        return  # An older vLLM has no such hook, and refuses these methods by name.
    for name, config in SPECULATIVE_METHODS.items():
        register_speculative_method(name, f"{__package__}.drafts.methods.{config}")


def _metrics_routes() -> Any:
    """None where the server's packages are missing, which `vllm.LLM` can do without."""
    try:
        from vllm.entrypoints.serve.instrumentator import metrics
    except ImportError:
        return None
    return metrics


def _prepare_server(attach_metrics: Callable[[Any], None], app: Any) -> None:
    """Runs in each API server as it is built. No other process should pay for these imports."""
    from vllm.entrypoints.anthropic import serving as anthropic
    from vllm.entrypoints.openai.responses import context
    from vllm.entrypoints.openai.responses.serving import OpenAIServingResponses

    from structured_output.integrations.vllm import metrics

    contexts = context.SimpleContext, context.ParsableContext, context.HarmonyContext
    seams: list[_Seam] = [
        (OpenAIServingResponses, "responses_stream_generator", stream_with_failure),
        (OpenAIServingResponses, "_convert_generation_error_to_streaming_response", pass_error_on),
        (OpenAIServingResponses, "responses_full_generator", steering.response_with_steering),
        *((owner, "append_output", steering.note_steering) for owner in contexts),
        (anthropic, "_to_anthropic_stop_reason", steering.anthropic_stop_reason),
    ]
    _wrap_all(seams)
    metrics.add_route(app)
    attach_metrics(app)


def _check_seam(owner: Any, name: str) -> None:
    import vllm

    if not hasattr(owner, name):
        raise StructuredOutputError(
            f"vLLM {vllm.__version__} has no {owner.__name__}.{name} to replace; structured-output "
            f"supports vLLM {SUPPORTED_RANGE}. Install one of those, or unset {SWITCH}."
        )


def _wrap_all(seams: list[_Seam]) -> None:
    """Changes nothing if a seam is missing."""
    for owner, name, _ in seams:
        _check_seam(owner, name)
    for seam in seams:
        _wrap(*seam)


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` gets vLLM's function, and then that function's arguments."""
    original = getattr(owner, name)
    applied = getattr(original, "structured_output_wrappers", ())
    if wrapper in applied:
        return  # vLLM may load a plugin twice.

    @wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    vars(wrapped)["structured_output_wrappers"] = (*applied, wrapper)
    setattr(owner, name, wrapped)


def _have_ray_copy_the_switch() -> None:
    names = [name.strip() for name in os.environ.get(_RAY_COPIES, "").split(",") if name.strip()]
    os.environ[_RAY_COPIES] = ",".join(dict.fromkeys([*names, SWITCH]))


def _validate(
    _: Callable[..., Any], sampling_params: Any, model_config: Any, config: Any, tokenizer: Any
) -> None:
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
        constraint = written_constraint(params, request_options(sampling_params.extra_args))
    except StructuredOutputError as error:
        raise VLLMValidationError(str(error)) from None
    if params.json is not None:
        # Text always reaches the engine's process; a deep dict or a huge integer does not.
        params.json = constraint.source
    # An engine core that was started without the switch would crash on a request that names no backend.
    params._backend_was_auto = config.backend == "auto"
    params._backend = "xgrammar" if params._backend_was_auto else config.backend
    sampling_params.structured_outputs = params
