"""A request's output as text: its reasoning and its answer. What may still change is held back."""

from __future__ import annotations

from codecs import utf_8_decode
from itertools import takewhile
from typing import NamedTuple

from reasoners.matcher import Boundary, Phase
from structured_output.step.gate import Gate
from structured_output.step.state import RequestState

_NO_MARKERS = ("json", "tools")
"""The kinds of constraint that cannot describe reasoning."""


class Output(NamedTuple):
    reasoning: str
    answer: str


def split_output(state: RequestState) -> Output:
    return Output(*Splitter(state).read(len(state.tokens), is_final=not state.is_running))


class _Decoder:
    """Keeps the first bytes of a character until the rest comes."""

    def __init__(self) -> None:
        self._begun = b""

    def decode(self, text: bytes, is_final: bool) -> str:
        text = self._begun + text
        decoded, used = utf_8_decode(text, "replace", is_final)
        self._begun = text[used:]
        return decoded


class Splitter:
    """Each read gives the text that is new since the last. It needs the step's lock."""

    def __init__(self, state: RequestState) -> None:
        options = state.options
        self._state = state
        constraint = options.constraint
        self._spellings = state.services.vocabulary.spellings
        kind = constraint.kind if constraint else None
        is_all_answer = options.answer_prefix_length or (options.constrain_reasoning and kind in _NO_MARKERS)
        gate = None if is_all_answer else state.gate()
        first = None if gate is None else _first_phase(state, gate)
        self._reasoning = None if gate is None or first is None else _Reasoning(state, gate, first)
        self._openers = gate.markers.patterns.after_end if gate and gate.markers else frozenset()
        # The grammar knows which whitespace is part of the answer, and where a failed one stopped.
        self._asks_grammar = state.program is not None and not (options.constrain_reasoning and gate)
        self._drops_space = self._spellings.adds_space and kind in (None, "json")
        self._keeps_needed_stop = kind == "tools"
        self._tokens: list[int] = []
        """Of the output, up to its stop token."""
        self._answer_read = 0
        """Counts the matcher's tokens if `_asks_grammar`, and otherwise `_tokens`."""
        self._carried = b""
        self._is_in_gap = False
        self._decoder = _Decoder()

    @property
    def is_past_matcher(self) -> bool:
        """Whether the matcher has given back tokens that were read."""
        return self._asks_grammar and self._state.course.depth < self._answer_read

    def read(self, end: int, *, is_final: bool) -> tuple[str, str]:
        """Up to `end` of the request's tokens. With `is_final`, nothing is held back."""
        state = self._state
        reasoning = ""
        if self._reasoning is not None or not self._asks_grammar:
            new = state.tokens[state.options.start + len(self._tokens) : end]
            stops = state.filter.stops
            self._tokens += new if stops.isdisjoint(new) else takewhile(lambda token: token not in stops, new)
        if self._reasoning is not None:
            reasoning = self._reasoning.read(self._tokens, is_final)
            if self._reasoning.boundary is not None:
                self._begin_answer(self._reasoning.boundary, self._reasoning.length)
        if self._asks_grammar:
            tokens = state.course.answer_tokens(self._answer_read)
            self._answer_read += len(tokens)
            answer = self._spellings.text(tokens + self._needed_stop() if is_final else tokens)
        else:
            answer = b"" if self._reasoning is not None else self._unconstrained_answer()
        if self._drops_space and answer:
            answer = answer.removeprefix(b" ")
            self._drops_space = False
        return reasoning, self._decoder.decode(answer, is_final)

    def _needed_stop(self) -> list[int]:
        """Once, a stop token that is the last mark of a call. Without it, the reply would not parse."""
        state = self._state
        course = self._state.course
        if not (self._keeps_needed_stop and state.is_finished and course.has_ended) or course.is_complete():
            return []
        self._keeps_needed_stop = False
        return [course.last_token]

    def _begin_answer(self, boundary: Boundary, length: int) -> None:
        self._reasoning = None
        if not self._asks_grammar:
            self._answer_read = length - boundary.takes_token
            self._carried = boundary.carried
            self._is_in_gap = boundary.after_marker

    def _unconstrained_answer(self) -> bytes:
        """After an end marker, it leaves out whitespace and one opener."""
        tokens = self._tokens[self._answer_read :]
        text = self._carried
        self._answer_read = self._answer_read + len(tokens)
        self._carried = b""
        if not self._is_in_gap:
            return text + self._spellings.text(tokens)
        first = next((token for token in tokens if self._spellings.text([token]).strip()), None)
        if first is not None and first in self._openers:
            tokens.remove(first)
            self._openers = frozenset()
        text = (text + self._spellings.text(tokens)).lstrip()
        self._is_in_gap = not text
        return text


def _first_phase(state: RequestState, gate: Gate) -> Phase | None:
    first = gate.first_phase()
    if state.record.assigned_at("reasoning_ended", False) is not None and not (first and first.thinking):
        return gate.thinking_after(state.options.prompt_length)
    return first


class _Reasoning:
    """The reasoning's text, without its markers and without whitespace at its ends."""

    def __init__(self, state: RequestState, gate: Gate, first: Phase) -> None:
        self._state = state
        self._gate = gate
        self._spellings = state.services.vocabulary.spellings
        self.boundary: Boundary | None = None
        """How the answer begins, once it has."""
        self.length = 0
        """How many tokens have been found to be reasoning or its markers."""
        self._phase = first
        self._settled = 0
        """How many tokens are surely no part of an end marker."""
        self._settled_phase = first
        self._given = 0
        self._given_phase = first
        self._decoder = _Decoder()
        self._blanks: list[str] | None = None
        """The whitespace that waits for more reasoning. None until there has been some."""

    def read(self, tokens: list[int], is_final: bool) -> str:
        """`tokens` are the whole output so far."""
        self._follow(tokens)
        if is_final and self.boundary is None:
            if self._state.options.constrain_reasoning or not self._phase.thinking:
                self.boundary = Boundary()
                self.length = 0  # It was all an answer.
                return ""
            self.boundary = Boundary()
        markers = self._gate.markers
        end = self._settled if self.boundary is None else self.length
        new = tokens[self._given : end]
        if markers is None or (self._given and self.boundary is None):
            text = self._spellings.text(new)
        elif self.boundary is None and markers.may_open(new):
            return ""
        else:
            text = markers.reasoning_in(self._given_phase, new, is_first=not self._given)
        self._given = end
        self._given_phase = self._settled_phase
        return self._stripped(self._decoder.decode(text, self.boundary is not None))

    def _follow(self, tokens: list[int]) -> None:
        state = self._state
        start = self._state.options.prompt_length
        ended_at = state.record.assigned_at("reasoning_ended", True) if state.record.assignments else None
        if ended_at is not None and not state.options.constrain_reasoning:
            last = state.course.reasoning_end_token_index
            self.length = max((ended_at if last is None else last + 1) - start, self._given)
            self.boundary = Boundary()
            return
        for at in range(self.length, len(tokens)):
            outcome = self._gate.step(self._phase, start + at, (tokens[at],))
            self.length = at + 1
            if isinstance(outcome, Boundary):
                self.boundary = outcome
                return
            self._phase = outcome
            if outcome.thinking and not outcome.tail:
                self._settled = at + 1
                self._settled_phase = outcome

    def _stripped(self, text: str) -> str:
        text = text.lstrip() if self._blanks is None else text
        settled = text.rstrip()
        if not settled:
            if self._blanks is not None:
                self._blanks.append(text)
            return ""
        waiting = self._blanks or ()
        self._blanks = [text[len(settled) :]]
        return "".join(waiting) + settled
