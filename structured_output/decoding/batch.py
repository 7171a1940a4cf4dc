"""The prompts of one call on their way through the decode loop."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from structured_output.asking.answer import Answer, answer_of, refused
from structured_output.asking.prompts import Prompt
from structured_output.asking.starting import check_start
from structured_output.asking.values import Steps
from structured_output.decoding.choosing import chosen_after
from structured_output.decoding.generation import Generation
from structured_output.decoding.loop import DecodeLoop
from structured_output.decoding.question import Question
from structured_output.decoding.replies import Replier
from structured_output.errors import StructuredOutputError
from structured_output.manager import StructuredOutputManager
from structured_output.overruling import notes_on


class PromptBatch:
    """A prompt starts when a place is free. A bad one fails alone, and a fault of `question` raises.

    Most prompts go straight to the masks. One that wants a short answer first gets a free reply, and is then
    scored if it has a list of choices, or else goes to the masks with that reply.
    """

    def __init__(
        self,
        loop: DecodeLoop,
        manager: StructuredOutputManager,
        question: Question,
        new_replier: Callable[[], Replier],
    ) -> None:
        self.statistics = loop.statistics
        self.running: dict[Generation, int] = {}
        """Those under the masks, each with its prompt's key."""
        self._loop, self._manager, self._question = loop, manager, question
        self._new_replier = new_replier
        self._replier: Replier | None = None
        self._waiting: deque[tuple[int, Prompt, Question]] = deque()
        self._is_checked = False

    def add(self, key: int, prompt: Prompt, own_question: Question | None = None) -> None:
        self._waiting.append((key, prompt, own_question or self._question))

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._size)

    @property
    def _size(self) -> int:
        return len(self.running) + (len(self._replier.running) if self._replier else 0)

    def __iter__(self) -> Iterator[tuple[int, Answer[Any]]]:
        while self.busy:
            yield from self.step()

    def step(self) -> list[tuple[int, Answer[Any]]]:
        """Takes a step for each running prompt. Returns the finished answers, with their prompts' keys."""
        finished: list[tuple[int, Answer[Any]]] = []
        while self._waiting and self._size < self._loop.max_batch:
            key, prompt, question = self._waiting.popleft()
            try:
                tokens = question.tokens(self._manager.tokenizer, prompt)
                self._start(key, tokens, question)
            except StructuredOutputError as error:
                finished.append((key, refused(error)))
                continue
            if question.constraint is self._question.constraint and not question.is_scored:
                self._check_once(question, tokens)
        for key, reply in self._replier.step() if self._replier else ():
            try:
                if reply.question.is_scored:
                    finished.append((key, chosen_after(self._loop.model, reply)))
                else:
                    self._constrain(key, reply.cued(" "), reply.question)
            except StructuredOutputError as error:
                finished.append((key, refused(error)))
        for generation in self._loop.step():
            request, reason = generation.request, generation.finish_reason or "error"
            notes = notes_on(self._manager, request, generation.bans)
            finished.append((self.running.pop(generation), answer_of(self._manager, request, reason, notes)))
        return finished

    def steps(self) -> Steps:
        """For a batch of one prompt."""
        while not (finished := self.step()):
            # None is running while the model still replies freely.
            yield from [generation.request for generation in self.running]
        [(_, answer)] = finished
        yield answer

    def _start(self, key: int, tokens: list[int], question: Question) -> None:
        if question.replies_first(self._manager):
            self._replier = self._replier or self._new_replier()
            self._replier.add(key, tokens, question)
        else:
            self._constrain(key, tokens, question)

    def _constrain(self, key: int, tokens: list[int], question: Question) -> None:
        request = question.request(str(key), tokens, self._loop.context_length)
        self.running[self._loop.add(request, question.sampling)] = key

    def _check_once(self, question: Question, tokens: list[int]) -> None:
        if not self._is_checked:
            self._is_checked = True
            request = question.request("check", tokens, self._loop.context_length)
            check_start(self._manager, request)
            self._manager.release(request)
