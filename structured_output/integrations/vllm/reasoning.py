"""Asks one of vLLM's reasoning parsers where the answer begins.

vLLM's front end splits the response with the same parser. A boundary from any other source could differ
from it, and then the content that the client gets would not be the text that was constrained.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple


class Split(NamedTuple):
    """How a step's tokens divide between reasoning and answer."""

    reasoning: int
    """How many are sampled under reasoning, the one that ends it included."""
    answer_start: int
    """One less if that last one, such as the start of a tool call, is also the answer's first."""


ALL_ANSWER = Split(0, 0)


def find_split(parser: Any, history: Sequence[int], length: int, tokens: list[int]) -> Split | None:
    """None if the reasoning goes on after `tokens`, which follow `history[:length]`."""
    from vllm.v1.token_buffer import TokenIdsView

    if not tokens:
        return None
    end = parser.find_reasoning_end(tokens)
    if end is not None:
        return Split(end.offset + 1, end.offset + 1 - end.implicit) if end.offset < len(tokens) else None
    appended = len(history) - length
    for count, token in enumerate(tokens, 1):
        so_far = TokenIdsView(history, tokens[appended:count])
        for _ in range(appended - count):
            so_far.pop()
        if parser.is_reasoning_end_streaming(so_far, (token,)):
            return Split(count, count)
    return None


def possible_answers(parser: Any, tokenizer: Any, output: list[int]) -> list[list[int]]:
    """For an output whose reasoning never ended: its content as the parser sees it, and all of it."""
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest

    text = tokenizer.decode(output, skip_special_tokens=False)
    parts = None
    with suppress(NotImplementedError):  # Some parsers leave the split to another class.
        parts = parser.extract_reasoning(text, ChatCompletionRequest(messages=[]))
    content = parts and parts[1]
    return [tokenizer.encode(content.strip(), add_special_tokens=False), output] if content else [output]
