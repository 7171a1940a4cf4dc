"""Brings the cause of a failure from the scheduler to the client.

The scheduler learns only that `accept_tokens` said no, but it passes on the request's `stop_reason`.
`vllm.LLM` shows that field, and a server shows only an output's `error`, so a cause goes into both.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from structured_output.errors import StructuredOutputError

_FAILED = "Structured output failed: "
_ENGINE_FAILED = "The structured output engine failed: "


def stop_reason_for(error: StructuredOutputError) -> str:
    return f"{_ENGINE_FAILED if error.kind == 'engine' else _FAILED}{error}"


def update_with_causes(update_from_output: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Wraps `Scheduler.update_from_output`."""
    batches = update_from_output(*args, **kwargs)
    for batch in batches.values():
        for output in batch.outputs:
            if output.finish_reason is not None and output.finish_reason.name == "ERROR":
                _show_cause(output)
    return batches


def process_with_failures(
    process_outputs: Callable[..., Any], processor: Any, outputs: list[Any], *args: Any, **kwargs: Any
) -> Any:
    """Wraps the front end's `OutputProcessor.process_outputs`.

    That takes an `error` to mean that nothing was run, and skips the request's statistics and its LoRA
    count. So the client is told here, and the output goes on without its `error`.
    """
    for output in outputs:
        if output.error is not None and output.error.message.startswith((_FAILED, _ENGINE_FAILED)):
            state = processor.request_states.get(output.request_id)
            if state is not None:
                state.detokenizer.stop = []  # A stop string would make a success of it.
                if state.queue is not None:
                    state.queue.put(output.error.to_exception())
            output.error = None
    return process_outputs(processor, outputs, *args, **kwargs)


def _show_cause(output: Any) -> None:
    from vllm.outputs import RequestError

    reason = str(output.stop_reason)
    if output.error is not None:
        output.stop_reason = output.error.message
    elif reason.startswith(_FAILED):
        # This code gives a 400. Clients repeat a request after a 500, and would pay for the output again.
        output.error = RequestError("validation_error", reason)
    elif reason.startswith(_ENGINE_FAILED):
        output.error = RequestError("structured_output_error", reason)
