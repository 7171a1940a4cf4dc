"""Tells the client that `finish_within_budget` steered an answer.

The scheduler passes on a request's `stop_reason`, which chat, completions and `vllm.LLM` show as it is.
These wrappers keep it from being lost elsewhere.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

STEERED = "steered"


def process_with_steering(
    process_outputs: Callable[..., Any], processor: Any, outputs: list[Any], *args: Any, **kwargs: Any
) -> Any:
    """Wraps `OutputProcessor.process_outputs`, which would put a stop string in the place of the mark."""
    names = {output.request_id for output in outputs if output.stop_reason == STEERED}
    states = [processor.request_states[name] for name in names if name in processor.request_states]
    for state in states:
        state._new_completion_output = partial(_steered_output, state._new_completion_output)
    try:
        return process_outputs(processor, outputs, *args, **kwargs)
    finally:
        for state in states:
            del state._new_completion_output


def _steered_output(new_output: Callable[..., Any], token_ids: Any, finish_reason: Any, _: Any) -> Any:
    return new_output(token_ids, finish_reason, STEERED)


def anthropic_stop_reason(
    convert: Callable[..., Any], finish_reason: Any, stop_reason: Any, *args: Any, **kwargs: Any
) -> Any:
    """Wraps the function that gives Anthropic's `stop_reason` and `stop_sequence`. The mark is the latter."""
    if stop_reason != STEERED:
        return convert(finish_reason, stop_reason, *args, **kwargs)
    reason, _ = convert(finish_reason, None, *args, **kwargs)
    return reason, STEERED


def note_steering(append_output: Callable[..., Any], context: Any, output: Any) -> Any:
    """Wraps `append_output` in each context of /v1/responses."""
    if any(choice.stop_reason == STEERED for choice in getattr(output, "outputs", ())):
        context.is_steered = True
    return append_output(context, output)


async def response_with_steering(
    respond: Callable[..., Any],
    serving: Any,
    request: Any,
    sampling_params: Any,
    results: Any,
    context: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Wraps `OpenAIServingResponses.responses_full_generator`, which also makes a stream's last event."""
    response = await respond(serving, request, sampling_params, results, context, *args, **kwargs)
    if getattr(context, "is_steered", False):
        response.stop_reason = STEERED
    return response
