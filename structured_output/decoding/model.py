"""A model that answers in a type, a schema or a constraint: a thin layer over the decode loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike, fspath
from typing import Any, Literal, Self, TypeVar, Unpack, overload

import reasoners
from structured_output.decoding.answer import Answer, unless_refused
from structured_output.decoding.batch import Batch
from structured_output.decoding.choices import score_choices
from structured_output.decoding.lead_in import LeadIn, lead_in
from structured_output.decoding.loading import described, load_model
from structured_output.decoding.loop import DecodeLoop
from structured_output.decoding.prompts import Prompt, prompt_tokens
from structured_output.decoding.question import Options, Question
from structured_output.decoding.runner import Runner
from structured_output.decoding.values import Values
from structured_output.errors import StructuredOutputError, whole_number
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request

T = TypeVar("T")

_CONTEXT = 4  # So many of the prompt's tokens have a say in how a choice is split.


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
        num_drafts: int = 4,
        forced_tokens: Literal["off", "draft", "append"] = "draft",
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
        return Values(batch, self.manager)

    def choose(
        self,
        prompt: Prompt,
        choices: Iterable[str],
        *,
        reply_tokens: int = 0,
        raw: bool = False,
        template_options: Mapping[str, Any] | None = None,
    ) -> dict[str, float]:
        """How likely each choice is as the whole answer, most likely first. The figures add up to 1.

        With `reply_tokens`, the model replies in its own words, and they are scored where it names one.
        """
        listed = list(choices) if isinstance(choices, Iterable) and not isinstance(choices, str) else []
        if not listed or not all(isinstance(choice, str) for choice in listed):
            raise StructuredOutputError("choices must be a list of one or more strings")
        tokens = prompt_tokens(self.tokenizer, prompt, raw=raw, template_options=template_options)
        lead = None
        if whole_number("reply_tokens", reply_tokens):
            reply = Request("reply", tokens, max_tokens=reply_tokens, reasoner_kwargs=template_options)
            lead = self._lead_in(reply, listed)
        if lead is None:
            spelled = {choice: self._spelled(choice, tokens) for choice in listed}
            return score_choices(Runner(self.model), tokens, spelled, self.manager.eos_token_ids)
        tokens += self.manager._vocabulary.tokenize(lead.text, tokens[-_CONTEXT:])
        spelled = {choice: self._tokens(lead.written(choice), tokens) for choice in listed}
        return score_choices(Runner(self.model), tokens, spelled, None)

    def start(self, question: Question) -> Batch:
        """For a caller that takes the steps itself."""
        if question.thinks and self.manager.reasoner_cls is None:
            raise StructuredOutputError(
                'thinking_budget needs a reasoner, such as Model(name, reasoner="auto")'
            )
        loop = DecodeLoop(self.model, self.manager, **self._loop_options)
        return Batch(loop, self.manager, question)

    def _lead_in(self, request: Request, choices: list[str]) -> LeadIn | None:
        loop = DecodeLoop(self.model, self.manager, **self._loop_options)
        loop.add(request)
        loop.run()
        reply = self.manager._vocabulary.spellings.text(request.output_token_ids).decode(errors="ignore")
        answer = self.manager.text(request).answer.rstrip("\ufffd")
        return lead_in(reply, max(reply.rfind(answer) - 1, 0), choices) if answer else None

    def _spelled(self, choice: str, prompt: Sequence[int]) -> tuple[int, ...]:
        """As a whole answer. SentencePiece starts one with a space that is no part of it."""
        spellings = self.manager._vocabulary.spellings
        ends_in_space = spellings.text(prompt[-1:])[-1:].isspace()
        needs_space = spellings.adds_space and choice[:1].strip() and not ends_in_space
        return self._tokens(f" {choice}" if needs_space else choice, prompt)

    def _tokens(self, choice: str, before: Sequence[int]) -> tuple[int, ...]:
        try:
            return tuple(self.manager._vocabulary.tokenize(choice, before[-_CONTEXT:]))
        except UnicodeError:
            raise StructuredOutputError(f"the choice {choice!r} is not valid UTF-8") from None


def reasoner_named(name: str) -> Callable[..., Any]:
    try:
        return reasoners.get(name)
    except ValueError as error:
        raise StructuredOutputError(str(error)) from error
