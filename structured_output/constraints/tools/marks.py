"""The fixed texts of a tool format. One template gives a term for the masks and a pattern for the reader.

A template is literal text with these fields:

- `{number}` and `{id}`: the number, or the nine letters and digits, that a model gives its call.
- `{name}`: the tool's name once more.
- `{space}`: one space or none.
- `{blank}`, `{word}` and `{any}`: any whitespace, a plain name, any text. They are for what is ruled out.
"""

from __future__ import annotations

from functools import lru_cache
from string import ascii_letters, digits

from structured_output.constraints.tags.markup import UNICODE_BLANKS, pieces
from structured_output.constraints.tags.readers.cursor import Pattern, any_of, filled, run_of
from structured_output.language.terms import ANYTHING, Term, alt, literal, one_of, optional, repeat, seq

Marks = tuple[str, ...]
"""Templates, of which any one will do."""

WORD_CHAR = "[A-Za-z0-9_.-]"

_FIELDS = {
    "{number}": (repeat(one_of(digits), 1, 9), run_of("[0-9]", 1).named("number")),
    "{id}": (repeat(one_of(ascii_letters + digits), 9, 9), run_of("[A-Za-z0-9]", 1).named("id")),
    "{space}": (optional(literal(" ")), run_of(" ", 0, 1)),
    "{blank}": (repeat(one_of(UNICODE_BLANKS)), run_of(f"[{UNICODE_BLANKS}]")),
    "{word}": (repeat(one_of(ascii_letters + digits + "_.-"), 1), run_of(WORD_CHAR, 1)),
    "{any}": (ANYTHING, run_of("(?s:.)")),
}
_TERMS = {field: term for field, (term, _) in _FIELDS.items()}
_PATTERNS = {field: pattern for field, (_, pattern) in _FIELDS.items()}


@lru_cache(maxsize=512)
def term_of(marks: Marks, name: str = "") -> Term:
    fields = _TERMS | {"{name}": literal(name)}
    return alt(seq(*(fields.get(piece) or literal(piece) for piece in pieces(mark))) for mark in marks)


def pattern_of(marks: Marks, name: Pattern | None = None) -> Pattern:
    """It tries the longest mark first."""
    fields = _PATTERNS if name is None else _PATTERNS | {"{name}": name}
    return any_of(filled(mark, fields) for mark in sorted(marks, key=len, reverse=True))


def joined(firsts: Marks, seconds: Marks) -> Marks:
    return tuple(first + second for first in firsts for second in seconds)
