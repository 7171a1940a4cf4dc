"""What an engine must do. Stop tokens, range checks and special tokens are handled above it.

An engine sees no real stop token. It is given one more id, past the vocabulary, as its own EOS.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from structured_output.errors import StructuredOutputError
from structured_output.language.members import Layout
from structured_output.language.rules import Rule, Symbol
from structured_output.language.terms import Term
from structured_output.tokens.vocabulary import Vocabulary, Words


class Rules(NamedTuple):
    root: Rule
    is_json: bool = False
    """Whether the whole output is one JSON value."""


class Lark(NamedTuple):
    text: str


class NativeTag(NamedTuple):
    """A structural tag for xgrammar to read, with the rules that replace some of its formats."""

    tag: dict[str, Any]
    parts: list[tuple[dict[str, Any], Rule]]


Source = Rules | Lark | NativeTag


class Fitted(NamedTuple):
    symbol: Symbol
    is_counted: bool
    """False if the limits on the number of keys had to be left to the final check."""


class Abilities(Protocol):
    """What a constraint's reader asks, so that it writes only what the engine can take."""

    name: str

    def can_match(self, term: Term) -> bool: ...

    def tells_apart(self, repeated: Term, last: Term) -> bool:
        """Whether any number of `repeated` and then `last` are read as such, whatever follows them."""

    def fit_members(self, layout: Layout) -> Fitted:
        """A symbol for the members, with as much of their freedom as the engine can track."""


class EngineError(StructuredOutputError):
    """A matcher broke, and cannot be used again."""

    kind = "engine"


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
    has_cheap_masks: bool
    """False if some masks cost so much that even one request gains by sharing them with itself."""

    @property
    def size(self) -> int:
        """An estimate in bytes."""

    def watch_size(self, on_growth: Callable[[], None]) -> None:
        """`on_growth` is called from a step, when use has made the grammar notably larger."""

    def matcher(self, *, isolated: bool = False) -> Matcher:
        """A matcher at the start. An isolated one shares nothing that another could have broken."""


class Backend(Protocol):
    name: str

    def stop_threads(self) -> None:
        """They start again if they are needed."""

    def abilities(self, *, last_resort: bool) -> Abilities: ...

    def compile(self, source: Source, *, spells_special: bool, last_resort: bool) -> Compiled:
        """With `spells_special`, a special token matches its own spelling.

        Raises UnsupportedError if it cannot be exact. Unless it is the `last_resort`, this and the abilities
        raise SecondBestError where another engine may do better.
        """

    def consume(self, matchers: Sequence[Any], tokens: Sequence[list[int]]) -> None:
        """Moves each matcher past its tokens, which are known to be allowed."""

    def fill(self, matchers: Sequence[Any], drafts: Sequence[list[int]]) -> Words:
        """For each matcher, its mask and then the mask after each of its drafts, which are all allowed.

        The matchers are different objects, and do not move. A mask that the engine leaves out is empty.
        """


def engine_width(vocabulary: Vocabulary) -> int:
    return max(vocabulary.width, vocabulary.size + 1)
