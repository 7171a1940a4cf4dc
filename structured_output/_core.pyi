"""The C++ core in native/. docs/core.md explains it. Any thread may call anything here."""

from collections.abc import Sequence
from enum import IntEnum
from typing import final

from structured_output.errors import StructuredOutputError

ENDLESS: int
"""Stands for no upper bound, or for no ending."""
LONGEST: int
"""The largest finite count or length."""
REFUSED: int
START: int
"""The two positions that every `Recogniser` has."""

class LimitError(StructuredOutputError):
    """One token took too much work, or recursion went too deep. The call has changed nothing."""

class Kind(IntEnum):
    """Of an entry in frozen rules."""

    TEXT = 0
    CHARS = 1
    SEQ = 2
    ALT = 3
    REPEAT = 4
    BOTH = 5
    THEN = 6
    EITHER = 7
    LOOP = 8
    RULE = 9
    MEMBERS = 10
    MARK = 11
    TOKENS = 12
    PART = 13

@final
class Grammar:
    """Frozen rules, in the format of native/grammar.h. Raises ValueError if they are malformed."""

    def __init__(self, words: bytes, parts: Sequence[Grammar]) -> None: ...
    @property
    def size(self) -> int:
        """In bytes."""

    @property
    def words(self) -> bytes: ...
    @property
    def parts(self) -> list[Grammar]: ...

def ints_of(tokens: object, /) -> list[int]:
    """A new list of plain ints. Raises TypeError unless `tokens` is an iterable of integers."""

def freeze(root: object) -> Grammar:
    """`root` is a settled `Rule`. The result gives the garbage collector no work."""

@final
class TokenFilter:
    def __init__(
        self, text_row: bytes, stops: Sequence[int], final_stops: Sequence[int], named_stops: Sequence[int]
    ) -> None: ...

@final
class Core:
    """All that the requests on one vocabulary share. A row has `words` words of 32 bits."""

    def __init__(
        self, tokens: Sequence[bytes], words: int, max_bytes: int, max_work: int, mask_seconds: float
    ) -> None: ...
    def matcher(self, grammar: Grammar, token_filter: TokenFilter) -> Matcher: ...
    def trim(self) -> None:
        """Keeps `max_bytes` exactly. Between these calls, a bound under 4 MiB may be passed up to that."""

    def close(self) -> None:
        """Frees the cache, and sets `max_bytes` to 0."""

    @property
    def cached_bytes(self) -> int: ...
    @property
    def rows_built(self) -> int: ...

@final
class Matcher:
    """See `Matcher` in `backends/matcher.py`."""

    def accept(self, tokens: list[int], /) -> int: ...
    def count_allowed(self, tokens: list[int], /) -> int: ...
    def rollback(self, count: int, /) -> None: ...
    def release(self) -> None: ...
    def row(self) -> bytes: ...
    def rows(self, draft: list[int], /) -> list[bytes]: ...
    def row_within(self, left: int, /) -> bytes | None: ...
    def tokens_to_end(self) -> int: ...
    def is_complete(self) -> bool: ...
    def copy(self) -> Matcher: ...
    def tokens(self, start: int, /) -> list[int]: ...
    @property
    def depth(self) -> int: ...
    @property
    def has_ended(self) -> bool: ...

@final
class Recogniser:
    """Follows one text, with no vocabulary. Equal positions are the same number. It frees nothing."""

    def __init__(self, grammar: Grammar, max_work: int) -> None: ...
    def after(self, position: int, text: bytes, /) -> int:
        """REFUSED if no text of the grammar goes on that way."""

    def either(self, one: int, other: int, /) -> int: ...
    def is_complete(self, position: int, /) -> bool: ...
    def next_bytes(self, position: int, /) -> list[int]: ...
    def open_marks(self, position: int, /) -> list[tuple[int, bool]]:
        """The labels ahead in the rules that have begun, nearest first, and if each needs no more text."""
