"""Lets a model reply in its own words before it has to give a short answer.

A model that wants to say "A spider has 8 legs" has no good digit to begin with. After that sentence, it has.
"""

from __future__ import annotations

from codecs import getincrementaldecoder
from itertools import accumulate, takewhile

from structured_output.decoding.generation import Generation
from structured_output.decoding.loop import DecodeLoop
from structured_output.decoding.question import Question
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request

_CUE = "\n\nAnswer:"
_CONTEXT = 4  # So many tokens before a text have a say in how it is split.


class FreeReply:
    """A free output so far. It is cut to `reply_tokens` after the thinking, as drafts may overshoot."""

    def __init__(self, manager: StructuredOutputManager, generation: Generation, question: Question) -> None:
        self.manager, self.generation, self.question = manager, generation, question
        output = generation.request.output_token_ids
        tokens = list(takewhile(lambda token: token not in manager.eos_token_ids, output))
        decoder, spell = getincrementaldecoder("utf-8")("replace"), manager.model_vocabulary.spellings.text
        pieces = [decoder.decode(spell([token])) for token in tokens]
        ends = list(accumulate(map(len, pieces)))

        self.reasoning, said = manager.text(generation.request)
        said = said.rstrip("\ufffd")
        self.start = max("".join(pieces).rfind(said), 0) if manager.reasoner_cls is not None else 0
        """Where the thinking ends in `text`."""
        size = sum(0 < end <= self.start for end in ends) + question.reply_tokens
        self.is_full = bool(said) and len(tokens) >= size
        self.is_cut_in_thought = generation.finish_reason == "length" and bool(self.reasoning) and not said
        self.text = "".join(pieces[:size])
        self._tokens, self._pieces = tokens[:size], pieces[:size]

    @property
    def said(self) -> str:
        """What follows the thinking."""
        return self.text[self.start :]

    def up_to(self, position: int, ending: str = "") -> list[int]:
        """The prompt, `text[:position]` and `ending`, in the model's own tokens as far as they go."""
        count = length = 0
        for index, piece in enumerate(self._pieces):
            if length + len(piece) > position:
                break
            if piece:  # Otherwise the token holds only the first bytes of a character.
                count, length = index + 1, length + len(piece)
        tokens = self.generation.request.prompt_token_ids + self._tokens[:count]
        return tokens + self.tokenize(self.text[length:position] + ending, tokens)

    def cued(self, space: str = "") -> list[int]:
        """The prompt and the whole reply, and then a call for the bare answer."""
        return self.up_to(len(self.text.rstrip()), _CUE + space)

    def tokenize(self, text: str, before: list[int]) -> list[int]:
        return self.manager.model_vocabulary.tokenize(text, before[-_CONTEXT:])


class Replier:
    """With `may_think` false, a model that opens a thinking block has it closed at once."""

    def __init__(self, manager: StructuredOutputManager, loop: DecodeLoop, *, may_think: bool) -> None:
        self._manager, self._loop, self._may_think = manager, loop, may_think
        self.running: dict[Generation, tuple[int, Question]] = {}
        """Each with its prompt's key."""

    def add(self, key: int, prompt: list[int], question: Question) -> None:
        room = self._loop.context_length - len(prompt)
        limit = max(room // 2, 1)  # The rest is for the answer.
        budget = None if self._manager.reasoner_cls is None else 0
        if self._may_think:
            limit, budget = question.max_tokens(room), question.options.get("thinking_budget")
            if budget is None and question.options.get("finish_within_budget"):
                budget = max(limit - question.reply_tokens, 0)
        switches = question.options.get("template_options")
        request = Request(
            str(key), prompt, max_tokens=limit, thinking_budget=budget, reasoner_kwargs=switches
        )
        generation = self._loop.add(request, question.sampling)
        if self._manager.reasoner_cls is None and not question.reply_tokens:
            generation.finish_reason = "stop"
        self.running[generation] = key, question

    def step(self) -> list[tuple[int, FreeReply]]:
        finished = []
        for generation in self._loop.step():
            key, question = self.running.pop(generation)
            finished.append((key, FreeReply(self._manager, generation, question)))
        for generation, (_, question) in self.running.items():
            reply = FreeReply(self._manager, generation, question)
            if reply.is_full or question.mentions.read(reply.said).is_settled:
                generation.finish_reason = "stop"
        return finished
