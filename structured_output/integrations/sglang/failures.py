"""Hooks for the end of a request. Neither runs in a step where no request ends."""

from __future__ import annotations

import sys
from http import HTTPStatus
from typing import Any

from sglang.srt.managers.req_types import FINISH_ABORT, FINISH_LENGTH

from structured_output.errors import StructuredOutputError
from structured_output.integrations.sglang.grammar import SglangGrammar


def blame_the_request(_: None, abort: Any, *args: Any, **kwargs: Any) -> None:
    """Follows `FINISH_ABORT.__init__`, which SGLang calls while it handles the error of `accept_token`.

    It gives each a 500. Clients repeat a request after that, and would pay for the output again.
    """
    error = sys.exception()
    if isinstance(error, StructuredOutputError) and error.kind != "engine":
        abort.status_code, abort.err_type = HTTPStatus.BAD_REQUEST, "BadRequestError"


def check_stopped_output(_: None, request: Any) -> None:
    """Follows the last call by which SGLang ends a request at a stop, which may be a string or a pattern."""
    grammar = getattr(request.grammar, "grammar", request.grammar)
    if not isinstance(grammar, SglangGrammar) or isinstance(request.finished_reason, FINISH_LENGTH):
        return
    try:
        grammar.check_at_stop(surplus=len(request.output_ids) - request.finished_len)
    except StructuredOutputError as error:
        request.finished_reason = FINISH_ABORT(
            f"Structured output failed: {error}", HTTPStatus.INTERNAL_SERVER_ERROR, "InternalServerError"
        )
