"""Ends a failed stream of /v1/responses with error events. vLLM would drop the connection."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any, NoReturn

from pydantic import BaseModel


class _Event(BaseModel, extra="allow"):
    """vLLM's own list of events has none for a failure."""

    type: str
    sequence_number: int


async def stream_with_failure(stream: Callable[..., Any], *args: Any, **kwargs: Any) -> AsyncGenerator[Any]:
    """Wraps `OpenAIServingResponses.responses_stream_generator`."""
    from vllm.exceptions import GenerationError, VLLMValidationError

    created, count = None, 0
    try:
        async with aclosing(stream(*args, **kwargs)) as events:
            async for event in events:
                created, count = created or event, count + 1
                yield event
    except (GenerationError, VLLMValidationError) as error:
        if created is None:
            raise
        for event in _failure_events(error, created.response, count):
            yield event


def pass_error_on(convert: Callable[..., Any], serving: Any, error: Exception) -> NoReturn:
    """Wraps the method by which that stream would report a `GenerationError`. It gives no valid event."""
    raise error


def _failure_events(cause: Exception, response: Any, count: int) -> list[_Event]:
    from vllm.entrypoints.serve.exception_handling.error_response import create_error_response

    info = create_error_response(cause).error
    error = {"code": "server_error" if info.code >= 500 else "invalid_prompt", "message": info.message}
    failed = response.model_dump(mode="json", by_alias=True) | {"status": "failed", "error": error}
    events: list[dict[str, Any]] = [
        # OpenAI's client raises only for an event that has the key `error`.
        {"type": "error", **error, "param": None, "error": info.model_dump()},
        {"type": "response.failed", "response": failed},
    ]
    return [_Event(**event, sequence_number=number) for number, event in enumerate(events, count)]
