"""The one reasoner that serves every format. It holds no state: a `Phase` is the position."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

from reasoners.formats import Format
from reasoners.patterns import LEAD_LENGTH, Expected, patterns_for
from reasoners.prompt import Block, last_block
from reasoners.tokenizers import spellings_of


class Phase(NamedTuple):
    thinking: bool
    """False while the model may still either open a block or begin the answer."""
    tail: str = ""
    """The latest symbols, if they may be the beginning of a marker."""
    length: int = 0
    """Reasoning tokens so far."""
    lead: str = ""
    """Stands for the text before `tail`, as far as it shows whether a tag would be a word in a sentence."""


class Boundary(NamedTuple):
    """The answer begins. It is `carried`, then the latest token if `takes_token`, then what follows."""

    carried: bytes = b""
    takes_token: bool = False
    after_marker: bool = False


class MarkerReasoner:
    def __init__(
        self,
        format: Format,
        /,
        tokenizer: Any,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        **switches: Any,
    ) -> None:
        self.format = format
        self._spellings = spellings_of(tokenizer)
        self.patterns = patterns_for(self._spellings, format, Expected.CALLS)
        self._alphabet = self.patterns.alphabet
        settings = {**(chat_template_kwargs or {}), **switches}
        given = [settings[name] for name in format.switches if settings.get(name) is not None]
        self._switched_off = bool(given) and not any(given)

    def before(self, expected: Expected) -> MarkerReasoner:
        """The same reasoner, for a request with this kind of answer."""
        twin = copy(self)
        twin.patterns = patterns_for(self._spellings, self.format, expected)
        return twin

    def is_reasoning_end(self, input_ids: Sequence[int]) -> bool:
        """True if the last turn of `input_ids` is past its reasoning, or thinking is switched off."""
        block = last_block(input_ids, self.patterns)
        return self._switched_off if block is Block.NONE else block is not Block.OPEN

    def is_reasoning_end_streaming(self, input_ids: Sequence[int], delta_ids: Sequence[int]) -> bool:
        delta = list(delta_ids)
        phase: Phase | Boundary = self.thinking_after(input_ids, max(len(input_ids) - len(delta), 0))
        for token in delta:
            if isinstance(phase, Phase):
                phase = self.step(phase, token)
        return isinstance(phase, Boundary)

    def first_phase(self, prompt: Sequence[int]) -> Phase | None:
        """Where the end of `prompt` leaves the model; None if the answer comes next."""
        block = last_block(prompt, self.patterns)
        if block is Block.OPEN:
            return self.thinking_after(prompt, len(prompt))
        return None if block is Block.CLOSED or self._switched_off else Phase(thinking=False)

    def thinking_after(self, tokens: Sequence[int], end: int) -> Phase:
        """The phase inside a block, after `tokens[:end]`."""
        recent = self._alphabet.write(tokens[max(end - self.patterns.memory - LEAD_LENGTH, 0) : end])
        start = max((found.end() for found in self.patterns.ending.finditer(recent)), default=0)
        return self._thinking("", recent[start:], 0)

    def step(self, phase: Phase, token: int) -> Phase | Boundary:
        text, starts = phase.tail + self._alphabet.write([token]), self.patterns.starts
        if phase.thinking:
            return self._end_in(phase, text) or self._thinking(phase.lead, text, phase.length + 1)
        if text.startswith(starts):
            return self._end_in(phase, text) or self._thinking(phase.lead, text, 0)
        if text != phase.tail and any(start.startswith(text) for start in starts):
            return Phase(False, text)
        return self.skip(phase)

    def skip(self, phase: Phase) -> Boundary:
        """The next token opens no block, so what looked like part of a start marker was the answer."""
        return Boundary(self._alphabet.to_bytes(phase.tail), takes_token=True)

    def may_open(self, tokens: Sequence[int]) -> bool:
        """Whether `tokens` are at most a start marker."""
        text = self._alphabet.write(tokens)
        return any(start.startswith(text) for start in self.patterns.starts)

    def reasoning_in(self, phase: Phase, tokens: Sequence[int], *, is_first: bool = True) -> bytes:
        """The reasoning in the `tokens` that follow `phase`. Only the first may hold a start marker."""
        before = phase.lead + phase.tail
        text = before + self._alphabet.write(tokens)
        if not (phase.thinking or text.startswith(self.patterns.starts)):
            return b""
        found = self.patterns.ending.search(text, len(phase.lead))
        text = text[len(before) : found.start() if found else None]
        opener = max(filter(text.startswith, self.patterns.starts if is_first else ()), key=len, default="")
        return self._alphabet.to_bytes(self.patterns.without_closing(text.removeprefix(opener)))

    def _thinking(self, lead: str, text: str, length: int) -> Phase:
        tail = self.patterns.tail_of(text)
        return Phase(True, tail, length, self.patterns.lead_of(lead + text[: len(text) - len(tail)]))

    def _end_in(self, phase: Phase, text: str) -> Boundary | None:
        """`text` is the phase's tail and then the latest token."""
        text, token_start = phase.lead + text, len(phase.lead) + len(phase.tail)
        found, to_bytes = self.patterns.ending.search(text, len(phase.lead)), self._alphabet.to_bytes
        if found is None:
            return None
        if found["explicit"]:
            return Boundary(to_bytes(text[found.end() :]), after_marker=True)
        if found.start() > token_start:
            return Boundary(to_bytes(text[found.start() :]))
        return Boundary(to_bytes(text[found.start() : token_start]), takes_token=True)
