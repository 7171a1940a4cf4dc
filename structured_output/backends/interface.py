"""What an engine must do. Stop tokens, range checks and special tokens are handled above it.

An engine sees no real stop token. It is given one more id, past the vocabulary, as its own EOS.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from structured_output.errors import StructuredOutputError
from structured_output.language.rules import Rule
from structured_output.language.terms import Term
from structured_output.tokens.vocabulary import Vocabulary, Words


class Lark(NamedTuple):
    text: str


class NativeTag(NamedTuple):
    """A structural tag for xgrammar to read, with the rules that replace some of its formats."""

    tag: dict[str, Any]
    parts: list[tuple[dict[str, Any], Rule]]


Source = Rule | Lark | NativeTag


class EngineError(StructuredOutputError):
    """A matcher broke, and cannot be used again."""


class DeadEndError(EngineError):
    """A matcher broke because no token can come next."""


class Matcher(Protocol):
    def consume(self, tokens: list[int]) -> None:
        """Moves past tokens that are known to be allowed."""

    def rollback(self, count: int) -> None:
        """Moves back. Later masks are as if the tokens had never been consumed."""

    def count_allowed(self, tokens: list[int]) -> int:
        """How many of `tokens` could be consumed. Changes nothing."""

    def is_complete(self) -> bool:
        """Changes nothing."""

    def is_sound(self) -> bool:
        """False once the matcher is broken: its masks then look like a normal end."""

    def error(self) -> EngineError:
        """What broke it."""

    def copy(self) -> Matcher:
        """An independent matcher at the same position."""


class Compiled(Protocol):
    size: int
    """An estimate in bytes."""
    has_cheap_masks: bool
    """False if some masks cost so much that even one request gains by sharing them with itself."""

    def matcher(self, *, isolated: bool = False) -> Matcher:
        """A matcher at the start. An isolated one shares nothing that another could have broken."""


class Backend(Protocol):
    name: str

    def stop_threads(self) -> None:
        """They start again if they are needed."""

    def can_match(self, term: Term) -> bool:
        """Whether `compile` can take this term."""

    def compile(self, source: Source, *, spells_special: bool, last_resort: bool) -> Compiled:
        """With `spells_special`, a special token matches its own spelling.

        Raises UnsupportedError if it cannot be exact or, unless it is the `last_resort`, fast.
        """

    def consume(self, moves: Sequence[tuple[Any, int]]) -> None:
        """Moves each matcher past its token, which is known to be allowed."""

    def fill(self, matchers: Sequence[Any]) -> Words:
        """The mask of each matcher, all different objects. Their positions do not change."""

    def fill_windows(self, matchers: Sequence[Any], drafts: Sequence[list[int]]) -> Words:
        """For each matcher, its mask and then the mask after each of its drafts, which are all allowed."""


def engine_width(vocabulary: Vocabulary) -> int:
    return max(vocabulary.width, vocabulary.size + 1)
