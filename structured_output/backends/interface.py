"""What a backend must do, and what an engine must do to be made into one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from structured_output._core import Grammar
from structured_output._core import Matcher as CoreMatcher
from structured_output.backends.matcher import Matcher
from structured_output.errors import StructuredOutputError
from structured_output.tokens.token_filter import TokenFilter
from structured_output.tokens.vocabulary import ModelVocabulary, Words


class Sized(Protocol):
    @property
    def size(self) -> int:
        """In bytes. For an engine it is an estimate."""

    def watch_size(self, on_growth: Callable[[], None]) -> None:
        """`on_growth` is called from a step, when use has made the grammar notably larger."""


class Compiled(Sized, Protocol):
    def matcher(self, token_filter: TokenFilter, *, has_budget: bool) -> Matcher | CoreMatcher: ...


class Backend(Protocol):
    def compile(self, rules: Grammar | None, text: Any, *, spells_special: bool) -> Compiled:
        """The core takes `rules`, and an engine its `text` from `printing.py`.

        With `spells_special`, a special token matches its own spelling.
        Raises UnsupportedError if it cannot be exact.
        """


class EngineError(StructuredOutputError):
    """A parser broke, and cannot be used again."""

    kind = "engine"


class DeadEndError(EngineError):
    """A parser broke because no token can come next."""


class EngineParser(Protocol):
    """An engine's own position in its grammar."""

    def consume(self, tokens: list[int]) -> None:
        """Moves past tokens that are known to be allowed."""

    def rollback(self, count: int) -> None:
        """Moves back. Later masks are as if the tokens had never been consumed."""

    def allows(self, token: int) -> bool: ...

    def mask(self) -> Words: ...

    def is_complete(self) -> bool: ...

    def copy(self) -> EngineParser: ...


class EngineGrammar(Sized, Protocol):
    def parser(self, *, isolated: bool) -> EngineParser:
        """A parser at the start. An isolated one shares nothing that another could have broken."""


class Engine(Protocol):
    def compile(self, text: Any, *, spells_special: bool) -> EngineGrammar:
        """As `Backend.compile`."""


def engine_width(vocabulary: ModelVocabulary) -> int:
    return max(vocabulary.width, vocabulary.size + 1)
