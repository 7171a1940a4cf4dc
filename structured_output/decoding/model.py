"""A model that answers in a type, a schema or a constraint: a thin layer over the decode loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from os import PathLike, fspath
from typing import Any, Literal, Self, TypeVar, Unpack, overload

import reasoners
from structured_output.asking.answer import Answer, unless_refused
from structured_output.asking.prompts import Prompt
from structured_output.asking.starting import reasoner_named
from structured_output.asking.values import Values
from structured_output.constraint import Constraint
from structured_output.decoding.batch import PromptBatch
from structured_output.decoding.loading import described, load_model
from structured_output.decoding.loop import MOST_DRAFTS, DecodeLoop, Statistics
from structured_output.decoding.question import Options, Question
from structured_output.decoding.replies import Replier
from structured_output.errors import StructuredOutputError, whole_number
from structured_output.manager import StructuredOutputManager

T = TypeVar("T")


class Model:
    """Takes a hub id or a directory, or a transformers model and its tokenizer."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any = None,
        *,
        device: str | None = None,
        reasoner: str | Callable[..., Any] | None = None,
        backend: str = "auto",
        batch_size: int = 8,
        num_drafts: int = MOST_DRAFTS,
        forced_tokens: Literal["off", "draft", "append"] = "off",
    ) -> None:
        reasoner_cls = reasoner_named(reasoner) if isinstance(reasoner, str) else reasoner
        if isinstance(model, str | PathLike):
            loaded = load_model(fspath(model), device or "cpu")
            loaded = loaded if tokenizer is None else loaded._replace(tokenizer=tokenizer)
        elif tokenizer is None or not hasattr(model, "generation_config"):
            raise StructuredOutputError("pass a model's name, or a transformers model and its tokenizer")
        else:
            loaded = described(model if device is None else model.to(device), tokenizer)
        self.model, self.tokenizer = loaded.model, loaded.tokenizer
        self.manager = StructuredOutputManager(
            self.tokenizer, loaded.vocab_size, backend, reasoner_cls, eos_token_ids=loaded.eos_token_ids
        )
        self._closing_manager: StructuredOutputManager | None = None
        """Closes the thinking block in a free reply, for a model that thinks and was given no reasoner."""
        self._loop_options: dict[str, Any] = {
            "max_batch": whole_number("batch_size", batch_size, 1),
            "num_drafts": num_drafts,
            "forced_tokens": forced_tokens,
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.manager.close()
        if self._closing_manager is not None:
            self._closing_manager.close()

    @overload
    def ask(self, prompt: Prompt, output: None = None, **options: Unpack[Options]) -> Answer[str]: ...
    @overload
    def ask(self, prompt: Prompt, output: type[T], **options: Unpack[Options]) -> Answer[T]: ...
    @overload
    def ask(self, prompt: Prompt, output: object, **options: Unpack[Options]) -> Answer[Any]: ...

    def ask(self, prompt: Prompt, output: object = None, **options: Unpack[Options]) -> Answer[Any]:
        """`output` is a type, a JSON schema or a `Constraint`. None asks for free text."""
        [answer] = self.ask_all([prompt], output, **options)
        return unless_refused(answer)

    @overload
    def ask_all(
        self, prompts: Iterable[Prompt], output: None = None, **options: Unpack[Options]
    ) -> list[Answer[str]]: ...
    @overload
    def ask_all(
        self, prompts: Iterable[Prompt], output: type[T], **options: Unpack[Options]
    ) -> list[Answer[T]]: ...
    @overload
    def ask_all(
        self, prompts: Iterable[Prompt], output: object, **options: Unpack[Options]
    ) -> list[Answer[Any]]: ...

    def ask_all(
        self, prompts: Iterable[Prompt], output: object = None, **options: Unpack[Options]
    ) -> list[Answer[Any]]:
        """One answer for each prompt, in their order, from one continuous batch. A bad prompt fails alone."""
        if isinstance(prompts, str | Mapping) or not isinstance(prompts, Iterable):
            raise StructuredOutputError(f"expected a list of prompts, not a {type(prompts).__name__}")
        batch = self.start(Question(output, options))
        for index, prompt in enumerate(prompts):
            batch.add(index, prompt)
        answers = dict(batch)
        return [answers[index] for index in range(len(answers))]

    def stream(self, prompt: Prompt, output: object = None, **options: Unpack[Options]) -> Values:
        """The value as it grows. Only the last is checked, and is an instance if `output` is a type."""
        batch = self.start(Question(output, options))
        batch.add(0, prompt)
        return Values(batch.steps(), self.manager)

    def choose(self, prompt: Prompt, choices: Iterable[str], **options: Unpack[Options]) -> dict[str, float]:
        """How likely each choice is as the answer, most likely first. The figures add up to 1."""
        listed = list(choices) if isinstance(choices, Iterable) and not isinstance(choices, str) else []
        if not listed or not all(isinstance(choice, str) for choice in listed):
            raise StructuredOutputError("choices must be a list of one or more strings")
        if not options.get("score_choices", True):
            raise StructuredOutputError("choose always scores; for masks, ask with Constraint(choice=...)")
        answer = self.ask(prompt, Constraint(choice=listed), **options)
        if answer.error is not None:
            raise answer.error
        return answer.probabilities

    def start(self, question: Question) -> PromptBatch:
        """For a caller that takes the steps itself."""
        if question.thinks and self.manager.reasoner_cls is None:
            raise StructuredOutputError(
                'thinking_budget needs a reasoner, such as Model(name, reasoner="auto")'
            )
        if question.options.get("reply_tokens") and not question.replies_first(self.manager):
            raise StructuredOutputError(
                "reply_tokens (--reply-tokens) needs choices that are scored; "
                "or a number or a regex, with a chat template and no reasoner"
            )
        loop = DecodeLoop(self.model, self.manager, **self._loop_options)
        return PromptBatch(loop, self.manager, question, partial(self._new_replier, loop.statistics))

    def _new_replier(self, statistics: Statistics) -> Replier:
        may_think = self.manager.reasoner_cls is not None
        if not may_think and self._closing_manager is None and _has_thinking_markers(self.tokenizer):
            self._closing_manager = StructuredOutputManager(
                self.tokenizer,
                self.manager.vocab_size,
                reasoner_cls=reasoners.get("auto"),
                eos_token_ids=self.manager.eos_token_ids,
            )
        manager = self.manager if may_think else self._closing_manager or self.manager
        loop = DecodeLoop(self.model, manager, **self._loop_options)
        loop.statistics = statistics
        return Replier(manager, loop, may_think=may_think)


def _has_thinking_markers(tokenizer: Any) -> bool:
    try:
        reasoners.detect(tokenizer)
    except ValueError:
        return False
    return True
