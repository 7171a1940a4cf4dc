"""The prompts of one call on their way through the decode loop."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Iterator
from typing import Any

from structured_output.decoding.answer import Answer, answer_of, refused
from structured_output.decoding.generation import Generation
from structured_output.decoding.loop import DecodeLoop
from structured_output.decoding.prompts import Prompt
from structured_output.decoding.question import Question
from structured_output.errors import StructuredOutputError
from structured_output.manager import StructuredOutputManager
from structured_output.overruling import notes_on
from structured_output.step.request import Request


class Batch:
    """A prompt starts when a place is free. A bad one fails alone, and a fault of `question` raises."""

    def __init__(self, loop: DecodeLoop, manager: StructuredOutputManager, question: Question) -> None:
        self.statistics = loop.statistics
        self.running: dict[Generation, int] = {}
        """Each with its prompt's key."""
        self._loop, self._manager, self._question = loop, manager, question
        self._waiting: deque[tuple[int, Prompt, Question]] = deque()
        self._is_checked = False

    def add(self, key: int, prompt: Prompt, own_question: Question | None = None) -> None:
        self._waiting.append((key, prompt, own_question or self._question))

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self.running)

    def __iter__(self) -> Iterator[tuple[int, Answer[Any]]]:
        while self.busy:
            yield from self.step()

    def step(self) -> list[tuple[int, Answer[Any]]]:
        """At most one forward pass. Returns the answers that it finished, each with its prompt's key."""
        finished: list[tuple[int, Answer[Any]]] = []
        while self._waiting and len(self.running) < self._loop.max_batch:
            key, prompt, question = self._waiting.popleft()
            try:
                request = question.request(str(key), self._manager.tokenizer, prompt)
                self.running[self._loop.add(request, question.sampling)] = key
            except StructuredOutputError as error:
                finished.append((key, refused(error)))
                continue
            if question.constraint is self._question.constraint and not self._is_checked:
                check_start(self._manager, request)
                self._is_checked = True
        for generation in self._loop.step():
            request, reason = generation.request, generation.finish_reason or "error"
            notes = notes_on(self._manager, request, generation.bans)
            finished.append((self.running.pop(generation), answer_of(self._manager, request, reason, notes)))
        return finished


def check_start(manager: StructuredOutputManager, request: Request) -> None:
    """Raises for a request that cannot write its first token."""
    manager.grammar_init(request)
    manager.wait(request)
    manager.masks([request])  # A wrong reasoner, or a budget that no answer fits, shows at the first row.
    if request.error is not None:
        raise request.error
    if request.unenforced:
        warnings.warn(f"the masks do not enforce {', '.join(request.unenforced)}", stacklevel=2)
