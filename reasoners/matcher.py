"""The one reasoner that serves every format. It holds no state: a `Phase` is the position."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from reasoners.alphabet import alphabet_for
from reasoners.formats import Format
from reasoners.spellings import spellings_of

_TURN_HEADER = re.compile(r"\s*(?:\w{1,16}:?\s*)?")


class Phase(NamedTuple):
    thinking: bool
    """False while the model may still either open a block or begin the answer."""
    tail: str = ""
    """The latest symbols, which a marker may have begun in."""
    length: int = 0
    """Reasoning tokens so far."""


class Boundary(NamedTuple):
    """The answer begins. It is `carried`, then the latest token if `takes_token`, then what follows."""

    carried: bytes = b""
    takes_token: bool = False
    after_marker: bool = False


class MarkerReasoner:
    def __init__(
        self,
        format: Format,
        tokenizer: Any,
        chat_template_kwargs: dict[str, Any] | None = None,
        **switches: Any,
    ) -> None:
        self.format = format
        self.alphabet = alphabet_for(spellings_of(tokenizer), format)
        settings = (chat_template_kwargs or {}) | switches
        given = [settings[name] for name in format.switches if settings.get(name) is not None]
        self._switched_off = bool(given) and not any(given)

    def is_reasoning_end(self, input_ids: Sequence[int]) -> bool:
        """True if the last turn of `input_ids` is past its reasoning, or thinking is switched off."""
        turn, _ = self._last_turn(input_ids)
        marker = _last(self.alphabet.any_marker, turn)
        return (
            self._switched_off
            if marker is None
            else bool(marker["end"] or self.alphabet.ending.search(turn, marker.start()))
        )

    def is_reasoning_end_streaming(self, input_ids: Sequence[int], delta_ids: Sequence[int]) -> bool:
        delta = list(delta_ids)
        phase: Phase | Boundary = self.thinking_after(input_ids, len(input_ids) - len(delta))
        for token in delta:
            if isinstance(phase, Phase):
                phase = self.step(phase, token)
        return isinstance(phase, Boundary)

    def first_phase(self, prompt: Sequence[int]) -> Phase | None:
        """Where the end of `prompt` leaves the model; None if the answer comes next."""
        turn, is_whole = self._last_turn(prompt)
        marker = _last(self.alphabet.any_marker, turn)
        if marker is not None:
            before, after = turn[: marker.start()], turn[marker.end() :].strip()
            if marker["end"]:
                opener = _last(self.alphabet.any_marker, before)
                began_turn = is_whole and _TURN_HEADER.fullmatch(
                    before[: opener.start()] if opener else before
                )
                if began_turn or after in ("", *(self.alphabet.write([t]) for t in self.alphabet.after_end)):
                    return None
            elif not after or _TURN_HEADER.fullmatch(
                before if is_whole and "\n" in before.strip() else before.rpartition("\n")[2]
            ):
                return self.thinking_after(prompt, len(prompt))
        return None if self._switched_off else Phase(thinking=False)

    def thinking_after(self, tokens: Sequence[int], end: int) -> Phase:
        """The phase inside a block, after `tokens[:end]`."""
        recent = self.alphabet.write(tokens[max(end - self.alphabet.memory, 0) : max(end, 0)])
        ended = _last(self.alphabet.ending, recent)
        return Phase(True, self._recent(recent[ended.end() :] if ended else recent))

    def step(self, phase: Phase, token: int) -> Phase | Boundary:
        text = phase.tail + self.alphabet.write([token])
        if not phase.thinking:
            if any(map(text.startswith, self.alphabet.starts)):
                return Phase(True, self._recent(text))
            if text != phase.tail and any(start.startswith(text) for start in self.alphabet.starts):
                return Phase(False, text)
            return Boundary(self.alphabet.to_bytes(phase.tail), takes_token=True)
        found = self.alphabet.ending.search(text)
        if found is None:
            return Phase(True, self._recent(text), phase.length + 1)
        if found["explicit"]:
            return Boundary(self.alphabet.to_bytes(text[found.end() :]).lstrip(), after_marker=True)
        if found.start() > len(phase.tail):
            return Boundary(self.alphabet.to_bytes(text[found.start() :]))
        return Boundary(self.alphabet.to_bytes(phase.tail[found.start() :]), takes_token=True)

    def opening_tokens(self, phase: Phase) -> list[int]:
        """The tokens that begin or continue a start marker."""
        rests = [start[len(phase.tail) :] for start in self.alphabet.starts if start.startswith(phase.tail)]
        return [
            t for rest in rests for t in (*self.alphabet.prefixes_of(rest), *self.alphabet.completing(rest))
        ]

    def implicit_end_tokens(self, phase: Phase) -> list[int]:
        """The tokens that would complete an implicit end."""
        rests = (rest for marker in self.alphabet.implicit_ends for rest in _rests(marker, phase.tail))
        return [token for rest in rests for token in self.alphabet.completing(rest)]

    def closing_token(self, phase: Phase) -> int:
        """The next token of the end marker."""
        return self.alphabet.prefixes_of(_rests(self.alphabet.closing, phase.tail)[-1])[0]

    def inside_markers(self, tokens: Sequence[int], boundary: Boundary) -> bytes:
        """The text of the reasoning in `tokens`, which end at `boundary`."""
        text = self.alphabet.write(tokens)
        for start in self.alphabet.starts:
            text = text.removeprefix(start)
        if not boundary.after_marker:
            return self.alphabet.to_bytes(text).removesuffix(boundary.carried)
        # The marker may have begun in the prompt.
        ends = (
            text.rfind(self.alphabet.closing),
            *(found.start() for found in self.alphabet.ending.finditer(text)),
        )
        return self.alphabet.to_bytes(text[: min((end for end in ends if end >= 0), default=0)])

    def _recent(self, text: str) -> str:
        return text[-self.alphabet.memory :] if self.alphabet.memory else ""

    def _last_turn(self, tokens: Sequence[int]) -> tuple[str, bool]:
        """The text after the last control token, and whether there is such a token."""
        start = len(tokens)
        while start and tokens[start - 1] not in self.alphabet.turn_tokens:
            start -= 1
        return self.alphabet.write(tokens[start:]), start > 0


def _last(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    return max(pattern.finditer(text), key=re.Match.start, default=None)


def _rests(marker: str, tail: str) -> list[str]:
    """What is left of `marker` for each way that `tail` may have begun it, the most advanced last."""
    return [marker[size:] for size in range(min(len(marker), len(tail) + 1)) if tail.endswith(marker[:size])]
