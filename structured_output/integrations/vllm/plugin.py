"""The `vllm.general_plugins` entry point. vLLM calls it in each of its processes."""

from __future__ import annotations

import os
from copy import copy
from typing import Any

from structured_output.errors import StructuredOutputError
from structured_output.integrations.vllm.manager import TESTED_VERSION, VllmStructuredOutputManager
from structured_output.integrations.vllm.options import constraint_for

SWITCH = "STRUCTURED_OUTPUT_VLLM"


def register() -> None:
    """Replaces vLLM's manager and its front end's check, if the switch is on."""
    value = os.environ.get(SWITCH, "").lower()
    if value in ("", "0", "false"):
        return
    if value not in ("1", "true"):
        raise StructuredOutputError(f"{SWITCH} must be 1 or 0, not {value!r}")

    import vllm
    from vllm.v1.engine import core

    replacements = [
        (core, "StructuredOutputManager", VllmStructuredOutputManager),
        (vllm.SamplingParams, "_validate_structured_outputs", _validate),
    ]
    for owner, name, _ in replacements:
        if not hasattr(owner, name):
            raise StructuredOutputError(
                f"vLLM {vllm.__version__} has no {owner.__name__}.{name} to replace; structured-output has "
                f"been tested with vLLM {TESTED_VERSION} only. Install that, or unset {SWITCH}."
            )
    for owner, name, replacement in replacements:
        setattr(owner, name, replacement)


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
        constraint = constraint_for(params, config)
    except StructuredOutputError as error:
        raise VLLMValidationError(str(error)) from None
    if params.json is not None:
        # Text always reaches the engine's process; a deep dict or a huge integer does not.
        params.json = constraint.source
    # An engine core that was started without the switch would crash on a request that names no backend.
    params._backend_was_auto = config.backend == "auto"
    params._backend = "xgrammar" if params._backend_was_auto else config.backend
    sampling_params.structured_outputs = params
