"""What has happened to a request that its tokens do not show. With them, it is all that a move carries."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from reasoners.formats import Format
from reasoners.matcher import MarkerReasoner
from structured_output.errors import StructuredOutputError
from structured_output.tokens.vocabulary import ModelVocabulary


class Assignment(NamedTuple):
    """The caller has set `reasoning_ended` or `reasoning_end_token_index`."""

    length: int
    name: str
    value: Any


class _PackedReasoner(NamedTuple):
    """A built-in reasoner without its tables of the vocabulary."""

    format: Format
    is_switched_off: bool


@dataclass
class Record:
    """Each length counts the request's tokens, with its prompt, at the time of the event."""

    reasoner: Any = None
    """One that the caller assigned."""
    assignments: tuple[Assignment, ...] = ()
    finished_at: int | None = None
    """Set by `manager.finish`, which appends no token."""
    failed_at: int = 0
    error: StructuredOutputError | None = None
    # These are set for a move.
    read_until: int = 0
    tokenizer: bytes | None = None
    had_reasoner: bool = False

    def cut_at(self, length: int) -> Record:
        """Without what happened after the request had `length` tokens."""
        kept = replace(self, assignments=tuple(each for each in self.assignments if each.length <= length))
        if self.finished_at is not None and self.finished_at > length:
            kept.finished_at = None
        if self.failed_at > length:
            kept.failed_at, kept.error = 0, None
        return kept

    def assigned(self, name: str) -> Any:
        """What the caller set `name` to last, or None."""
        return next((each.value for each in reversed(self.assignments) if each.name == name), None)

    def assigned_at(self, name: str, value: Any) -> int | None:
        """When the caller set `name`, if what it set last was `value`."""
        last = next((each for each in reversed(self.assignments) if each.name == name), None)
        return last.length if last is not None and last.value == value else None

    def packed(self, vocabulary: ModelVocabulary | None) -> Record:
        """For a move from a manager with `vocabulary`, if the request has one yet."""
        packed = replace(self, tokenizer=vocabulary.fingerprint if vocabulary else self.tokenizer)
        if isinstance(self.reasoner, MarkerReasoner):
            packed.reasoner = _PackedReasoner(self.reasoner.format, self.reasoner.is_reasoning_end([]))
        return packed

    def arrive(self, vocabulary: ModelVocabulary, reasoner_cls: Any) -> None:
        """Raises if the request has moved here, and cannot go on."""
        if self.tokenizer is not None and self.tokenizer != vocabulary.fingerprint:
            raise StructuredOutputError("the request was started by a manager with a different tokenizer")
        if self.had_reasoner and reasoner_cls is None and self.reasoner is None:
            raise StructuredOutputError("the request was started with a reasoner_cls; this manager has none")
        if isinstance(self.reasoner, _PackedReasoner):
            format, is_switched_off = self.reasoner
            switches = dict.fromkeys(format.switches, not is_switched_off)
            self.reasoner = MarkerReasoner(format, vocabulary.tokenizer, switches)
