"""What is asked of each prompt in a call: the constraint, and how to sample."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, TypedDict

from structured_output.asking.choice_list import choices_of
from structured_output.asking.form import form_of, is_number_or_regex
from structured_output.asking.outputs import SchemaOptions, among, check_names, constraint_for
from structured_output.asking.prompts import Prompt, prompt_tokens, tools_of
from structured_output.decoding.mentions import MentionFinder
from structured_output.decoding.sampler import Sampling
from structured_output.errors import whole_number
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request

REPLY_TOKENS = 40


class _SamplingOptions(TypedDict, total=False):
    temperature: float
    top_k: int
    top_p: float
    seed: int | None


class Options(_SamplingOptions, SchemaOptions, total=False):
    describe: bool
    score_choices: bool
    reply_tokens: int
    max_tokens: int | None
    finish_within_budget: bool
    thinking_budget: int | None
    raw: bool
    template_options: Mapping[str, Any]


class Question:
    def __init__(self, output: Any, options: Options) -> None:
        check_names(options, Options)
        self.options = options
        self.constraint = constraint_for(output, options)
        self.sampling = Sampling(**among(options, _SamplingOptions))
        self.thinks = options.get("thinking_budget") is not None
        self.choices = choices_of(self.constraint)
        self.is_scored = self.choices is not None and options.get("score_choices", True)
        has_one_answer = self.choices is not None and len(self.choices) == 1
        reply_tokens = options.get("reply_tokens", 0 if has_one_answer else REPLY_TOKENS)
        self.reply_tokens = whole_number("reply_tokens", reply_tokens)
        self._form = form_of(self.constraint, self.choices) if options.get("describe", True) else ""
        self._is_short = self.choices is None and is_number_or_regex(self.constraint)
        self._tools = tools_of(self.constraint)
        self._request("", [], options.get("max_tokens"), False)  # A wrong option is the call's fault.

    @cached_property
    def mentions(self) -> MentionFinder:
        return MentionFinder(self.choices or {})

    def replies_first(self, manager: StructuredOutputManager) -> bool:
        """Under masks, that takes a turn of the model's own. One that has thought has had its say."""
        if self.is_scored:
            return True
        is_begun = (self.options.get("template_options") or {}).get("continue_final_message")
        has_turn = manager.tokenizer.chat_template and not (self.options.get("raw") or is_begun)
        return bool(self._is_short and self.reply_tokens and has_turn) and manager.reasoner_cls is None

    def tokens(self, tokenizer: Any, prompt: Prompt) -> list[int]:
        return prompt_tokens(
            tokenizer,
            prompt,
            raw=self.options.get("raw", False),
            form=self._form,
            tools=self._tools,
            template_options=self.options.get("template_options"),
        )

    def max_tokens(self, room: int) -> int:
        """`room` is what the prompt leaves of the context. A prompt that leaves none is refused later."""
        return max(min(self.options.get("max_tokens") or room, room), 1)

    def request(self, request_id: str, tokens: list[int], context_length: int) -> Request:
        if self.options.get("finish_within_budget"):
            return self._request(request_id, tokens, self.max_tokens(context_length - len(tokens)), True)
        return self._request(request_id, tokens, self.options.get("max_tokens"), False)

    def _request(self, request_id: str, tokens: list[int], max_tokens: int | None, steers: bool) -> Request:
        return Request(
            request_id,
            tokens,
            self.constraint,
            thinking_budget=self.options.get("thinking_budget"),
            max_tokens=max_tokens,
            finish_within_budget=steers,
            reasoner_kwargs=self.options.get("template_options"),
        )
