"""Lets one of vLLM's reasoning parsers tell the manager where the answer begins.

vLLM's front end splits the response with the same parser. A boundary from any other source could differ
from it, and then the content that the client gets would not be the text that was constrained.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import reasoners
from structured_output.errors import StructuredOutputError
from structured_output.step.gate import TokenwiseReasoner

# This parser splits a response, but never reports an end. Our reasoner has the same markers.
_SILENT_PARSERS = {"GraniteReasoningParser": "granite"}


class ParserContext(NamedTuple):
    """What a parser needs of one request."""

    prompt: Sequence[int]
    history: Sequence[int]
    """It has the prompt, and grows with the output."""
    unseen: int
    arguments: dict[str, Any]


class ParserReasoner(TokenwiseReasoner):
    """The manager may lack the prompt, so the parser is shown the whole `history`."""

    def __init__(self, parser: Any, context: ParserContext) -> None:
        from vllm.reasoning.basic_parsers import BaseThinkingReasoningParser
        from vllm.v1.token_buffer import TokenIdsView

        self._parser, self._view = parser, TokenIdsView
        self._history = context.history
        self.implicit_end_token_ids: frozenset[int] = parser.implicit_reasoning_end_token_ids
        self.unseen = context.unseen
        """How many of the request's tokens the manager was not given."""
        self.memo_key = type(parser), repr(context.arguments)
        self._looks_for_one_token = (
            type(parser).is_reasoning_end_streaming is BaseThinkingReasoningParser.is_reasoning_end_streaming
        )

    def needs_no_context(self, token: int) -> bool:
        """vLLM gives `find_reasoning_end` no context, and it declines wherever it would need some."""
        return self._looks_for_one_token or self._parser.find_reasoning_end([token]) is not None

    def is_reasoning_end(self, input_ids: Sequence[int]) -> bool:
        return False  # It is made only for a request that starts in its reasoning.

    def is_reasoning_end_streaming(self, input_ids: Sequence[int], delta_ids: Sequence[int]) -> bool:
        end = self._parser.find_reasoning_end(delta_ids)
        if end is not None:
            return bool(end.offset < len(delta_ids))
        known = len(self._history) - self.unseen
        so_far = self._view(self._history, input_ids[known:])
        for _ in range(known - len(input_ids)):
            so_far.pop()
        return bool(self._parser.is_reasoning_end_streaming(so_far, delta_ids))

    def possible_answers(self, tokenizer: Any, output: list[int]) -> list[list[int]]:
        """For an output whose reasoning never ended: its content as the parser sees it, and all of it."""
        from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest

        text = tokenizer.decode(output, skip_special_tokens=False)
        parts = None
        with suppress(NotImplementedError):  # Some parsers leave the split to another class.
            parts = self._parser.extract_reasoning(text, ChatCompletionRequest(messages=[]))
        content = parts and parts[1]
        return [tokenizer.encode(content.strip(), add_special_tokens=False), output] if content else [output]


def parser_class(config: Any) -> Any:
    """None if the constraint holds from the first token. `config` is a `StructuredOutputsConfig`."""
    from vllm.reasoning import ReasoningParserManager

    if config.reasoning_parser_plugin:
        ReasoningParserManager.import_reasoning_parser(config.reasoning_parser_plugin)
    if not config.reasoning_parser or config.enable_in_reasoning:
        return None
    return ReasoningParserManager.get_reasoning_parser(config.reasoning_parser)


def reasoner_for(parser_cls: Any, tokenizer: Any, context: ParserContext, has_ended: bool | None) -> Any:
    """None if the answer comes first. `has_ended` is what the front end made of the prompt, if anything."""
    if parser_cls is None or has_ended:
        return None
    if family := _SILENT_PARSERS.get(parser_cls.__name__):
        return reasoners.get(family)(tokenizer=tokenizer)
    try:
        parser = parser_cls(tokenizer=tokenizer, **context.arguments)
        if has_ended is None and parser.is_reasoning_end(context.prompt):
            return None
        return ParserReasoner(parser, context)
    except Exception as error:
        raise parser_error(error) from error


def parser_error(error: Exception) -> StructuredOutputError:
    problem = f"the reasoning parser raised {type(error).__name__}: {str(error)[:300]}"
    return StructuredOutputError(problem, kind="engine")
