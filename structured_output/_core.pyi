"""The C++ core in native/. docs/core.md explains it. Any thread may call anything here."""

from collections.abc import Iterable, Sequence
from enum import Enum, IntEnum
from typing import Any, final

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
    """Frozen rules, in the format of native/terms/frozen.h. Raises ValueError if they are malformed."""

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
    """Stands at one place in a grammar. A row that allows nothing is `b""`."""

    def accept(self, tokens: list[int], /) -> int: ...
    def count_allowed(self, tokens: list[int], /) -> int: ...
    def rollback(self, count: int, /) -> None: ...
    def release(self) -> None: ...
    def row(self) -> bytes: ...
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

def mask_logits(logits: object, rows: Sequence[bytes | None], banned: int, restores: bool, /) -> None:
    """Writes the bits `banned` where a row bans a column. With `restores`, a dead row gets zeros."""

def write_rows(buffer: object, rows: Sequence[bytes | None], words: int, /) -> None:
    """Into a caller's int32 array. None leaves a row as it is."""

# The step, from native/step/. Its calls need the manager's lock, or a course that no other thread has.

@final
class Indents:
    def __init__(self, found: Sequence[tuple[int, int, int]], /) -> None:
        """In order, each token with the width of its whitespace, and the token after that or -1."""

@final
class TokenRules:
    def __init__(
        self,
        token_filter: TokenFilter,
        indents: Indents,
        width: int,
        allowed: bytes,
        only_stops: bytes,
        everything: bytes,
        every_token: bytes,
    ) -> None: ...

@final
class Boundary:
    """How an answer begins. See native/step/phase.h for this class and the next two."""

    def __init__(
        self,
        carried: Sequence[int] = (),
        takes_token: bool = False,
        has_gap: bool = False,
        blanks: int = 0,
        gap_openers: Sequence[int] = (),
    ) -> None: ...

@final
class Phase:
    def __init__(
        self,
        number: int,
        is_thinking: bool,
        enders: Sequence[tuple[int, Boundary]],
        openers: Sequence[int] = (),
        skip: Boundary = ...,
        closer: int | None = None,
        closing_length: int = 0,
        opening_length: int = 0,
    ) -> None: ...
    @property
    def is_thinking(self) -> bool: ...
    def may_end_at(self, token: int, /) -> bool: ...
    def remember(self, token: int, edge: Edge, /) -> None: ...

@final
class Edge:
    """It does not keep a phase alive. The table that both belong to does."""

    def __init__(self, target: Phase | Boundary, /) -> None: ...

class Outcome(Enum):
    RUNNING = 0
    FINISHED = 1
    FAILED = 2

class Event(Enum):
    """What reading has come upon."""

    NOTHING = 0
    REFUSED = 1
    STOPPED = 2
    OUT_OF_BUDGET = 3

@final
class Course:
    """Where one request stands. native/step/course.h describes each call, and trail.h each attribute."""

    read: int
    outcome: Outcome
    is_stale: bool
    gate: object
    reasoning_ended: bool | None
    reasoning_end_token_index: int | None

    def __init__(
        self,
        core: Core,
        tokens: list[int],
        start: int,
        matcher: object,
        rules: TokenRules,
        needs_answer: bool,
        last_length: int | None,
        reserve: int,
        thinking_budget: int | None,
        gap_room: int | None,
    ) -> None: ...
    def fork(self, tokens: list[int], /) -> Course: ...
    def restart(self, fresh: Course, /) -> None: ...
    def set_phase(self, gate: object, phase: Phase | None, thought: int) -> None: ...
    def advance(self, end: int, /) -> Event: ...
    def is_out_of_budget(self) -> bool: ...
    def read_prompt(self, end: int, /) -> Event: ...
    def read_reasoning(self) -> Event: ...
    def finish(self, end: int, /) -> bool: ...
    def go_back(self, length: int, /) -> bool: ...
    def pass_over(self, length: int, /) -> None: ...
    def undo_stop(self) -> None: ...
    def give(self, tokens: list[int], /) -> Event: ...
    def take_back(self, count: int, /) -> None: ...
    def count_in_answer(self, tokens: list[int], /) -> int: ...
    def row_after(self, tokens: list[int], /) -> bytes | None: ...
    def answer_row_after(self, tokens: list[int], /) -> bytes | None: ...
    def answer_tokens(self, start: int, /) -> list[int]: ...
    def is_complete(self) -> bool: ...
    def release(self) -> None: ...
    @property
    def phase(self) -> Phase | None: ...
    @property
    def gate_number(self) -> int: ...
    @property
    def last_token(self) -> int: ...
    @property
    def depth(self) -> int: ...
    @property
    def answered(self) -> int: ...
    @property
    def has_ended(self) -> bool: ...
    @property
    def has_no_answer(self) -> bool: ...
    @property
    def has_drifted(self) -> bool: ...
    @property
    def is_steered(self) -> bool: ...

class Batch:
    """The calls of a step. See native/step/batch.h, and step/batch.py for the methods that it calls."""

    def __init__(self, core: Core, keeps_spaces_whole: bool, /) -> None: ...
    def rows(
        self, requests: Iterable[Any], drafts: dict[str, Any], last_only: bool, /
    ) -> tuple[list[bytes], dict[str, int], list[str]]: ...
    def fill(self, request: object, buffer: object, row: object, draft: object, /) -> int: ...
    def validate(self, request: object, draft: object, /) -> list[int]: ...
    def validate_all(self, requests: Iterable[Any], drafts: dict[str, Any], /) -> dict[str, Any]: ...
    def validate_tree(self, request: object, tree: object, /) -> list[int]: ...
    def propose(
        self, requests: Iterable[Any], count: int, least_chance: float, /
    ) -> dict[str, list[int]]: ...
    def advance(self, request: object, /) -> bool: ...
    def advance_all(self, requests: Iterable[Any], /) -> list[Any]: ...
    @property
    def draft_tokens(self) -> int: ...
    @property
    def draft_tokens_refused(self) -> int: ...
    @property
    def drafts_proposed(self) -> int: ...
    @property
    def drafts_accepted(self) -> int: ...
