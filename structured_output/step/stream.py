"""A request's output, piece by piece."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from structured_output.constraint import reply_reader_for
from structured_output.errors import StructuredOutputError
from structured_output.replies.call_ids import CallIds
from structured_output.replies.reply_reader import ReplyReader, WrittenCall
from structured_output.step.handle import Handle
from structured_output.step.output import Splitter, split_output
from structured_output.step.state import RequestState


@dataclass(slots=True)
class CallDelta:
    index: int
    """The call's place in the reply."""
    id: str | None
    name: str | None
    """Like `id`, it is None after a call's first delta."""
    arguments: str
    """A piece of JSON text."""


@dataclass(slots=True)
class Delta:
    """It is false if nothing is new."""

    reasoning: str = ""
    content: str = ""
    calls: list[CallDelta] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.reasoning or self.content or self.calls)


class Stream:
    """One thread at a time may read it. That need not be the thread of the steps."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._splitter: Splitter | None = None
        self._reader: ReplyReader | None = None
        self._ids = CallIds()
        self._seen: list[int] = []
        """The tokens that have been read, without the prompt."""
        self._cuts_seen = self._calls_seen = 0

    def read(self) -> Delta:
        """What is new since the last read. Raises if tokens that it has read were taken back."""
        state = self._handle.state or self._handle.poll()
        if state is None:
            return Delta()
        with state.services.lock:
            reasoning, answer = self._new_text(state)
            is_final = state.is_finished
        if self._reader is None:
            return Delta(reasoning, answer)
        # Under masks, only a reply that will fail its final check can be malformed. Its request says why.
        if answer or is_final:
            with suppress(StructuredOutputError):
                self._reader.read(answer, is_final=is_final)
        return self._delta(reasoning, self._reader)

    def parse(self, *, partial: bool = False) -> Any:
        """What `Constraint.parse` makes of the request's answer. Calls have this stream's ids."""
        state = self._handle.state or self._handle.poll()
        if state is None:
            raise StructuredOutputError("the request is still compiling, so it has no answer to parse")
        with state.services.lock:
            answer = split_output(state).answer
        constraint = state.options.constraint
        return answer if constraint is None else constraint._parse(answer, self._ids, partial=partial)

    def _new_text(self, state: RequestState) -> tuple[str, str]:
        tokens = state.tokens
        options = state.options
        if len(tokens.cuts) > self._cuts_seen:
            self._check_cuts(state)
        end = state.course.read if options.has_rows and not state.course.has_drifted else len(tokens)
        if self._splitter is None:
            # Until the first token, a caller may still assign a reasoner.
            if end == options.start and not state.is_finished:
                return "", ""
            self._splitter = Splitter(state)
            if options.constraint is not None and state.program is not None:
                self._reader = reply_reader_for(options.constraint, self._ids)
        if self._splitter.is_past_matcher:
            raise _taken_back()
        self._seen += tokens[options.start + len(self._seen) : end]
        return self._splitter.read(end, is_final=state.is_finished)

    def _check_cuts(self, state: RequestState) -> None:
        tokens = state.tokens
        start = state.options.start
        kept = max(min(tokens.cuts[self._cuts_seen :]), start)
        if tokens[kept : start + len(self._seen)] != self._seen[kept - start :]:
            raise _taken_back()
        self._cuts_seen = len(tokens.cuts)

    def _delta(self, reasoning: str, reader: ReplyReader) -> Delta:
        """With one entry for each call that has something new."""
        content: list[str] = []
        arguments: dict[WrittenCall, list[str]] = {}
        for call, piece in reader.pieces:
            (content if call is None else arguments.setdefault(call, [])).append(piece)
        reader.pieces.clear()
        calls = []
        for call, pieces in arguments.items():
            if call.index == self._calls_seen:
                self._calls_seen += 1
                calls.append(CallDelta(call.index, call.id, call.tool.name, "".join(pieces)))
            elif text := "".join(pieces):
                calls.append(CallDelta(call.index, None, None, text))
        return Delta(reasoning, "".join(content), calls)


def _taken_back() -> StructuredOutputError:
    return StructuredOutputError("tokens that this stream has read were rolled back; start a new stream")
