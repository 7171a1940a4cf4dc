"""The fixed texts of a tool format. One template gives a term for the masks and a pattern for the reader.

A template is literal text with these fields:

- `{number}` and `{id}`: the number, or the nine letters and digits, that a model gives its call.
- `{name}`: the tool's name once more. In what is ruled out, the name of any listed tool.
- `{space}`: one space or none.
- `{gap}`: a little whitespace, such as a newline and an indent.
- `{blank}`, `{word}` and `{any}`: any whitespace, a plain name, any text. They are for what is ruled out.
"""

from __future__ import annotations

from functools import lru_cache
from string import ascii_letters, digits

from structured_output.constraints.tags.markup import UNICODE_BLANKS, pieces
from structured_output.constraints.tags.readers.cursor import Pattern, any_of, filled, run_of
from structured_output.language.terms import (
    ANYTHING,
    NOTHING,
    Term,
    alt,
    chars,
    literal,
    one_of,
    optional,
    repeat,
    seq,
)

Marks = tuple[str, ...]
"""Templates, of which any one will do."""

_MAX_GAP = 16
_WORD_CHAR = alt([one_of(ascii_letters + digits + "_.-"), chars([(0xA1, 0x10FFFF)])])

_FIELDS = {
    "{number}": (repeat(one_of(digits), 1, 9), run_of("[0-9]", 1).named("number")),
    "{id}": (repeat(one_of(ascii_letters + digits), 9, 9), run_of("[A-Za-z0-9]", 1).named("id")),
    "{space}": (optional(literal(" ")), run_of(" ", 0, 1)),
    "{gap}": (repeat(one_of(" \t\n"), 0, _MAX_GAP), run_of(r"[ \t\n]", 0, _MAX_GAP)),
    "{blank}": (repeat(one_of(UNICODE_BLANKS)), run_of(f"[{UNICODE_BLANKS}]")),
    "{word}": (repeat(_WORD_CHAR, 1), run_of(r"[A-Za-z0-9_.\xa1-\U0010ffff-]", 1)),
    "{any}": (ANYTHING, run_of("(?s:.)")),
}
_TERMS = {field: term for field, (term, _) in _FIELDS.items()}
_PATTERNS = {field: pattern for field, (_, pattern) in _FIELDS.items()}


@lru_cache(maxsize=512)
def term_of(marks: Marks, name: Term = NOTHING) -> Term:
    fields = _TERMS | {"{name}": name}
    return alt(seq(*(fields.get(piece) or literal(piece) for piece in pieces(mark))) for mark in marks)


def pattern_of(marks: Marks, name: Pattern | None = None) -> Pattern:
    """It tries the longest mark first."""
    fields = _PATTERNS if name is None else _PATTERNS | {"{name}": name}
    return any_of(filled(mark, fields) for mark in sorted(marks, key=len, reverse=True))


def joined(firsts: Marks, seconds: Marks) -> Marks:
    return tuple(first + second for first in firsts for second in seconds)
