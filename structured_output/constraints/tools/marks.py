"""The fixed texts of a tool format, as terms. `replies/mark_patterns.py` reads the same templates.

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

MAX_GAP = 16
_WORD_CHAR = alt([one_of(ascii_letters + digits + "_.-"), chars([(0xA1, 0x10FFFF)])])

_TERMS = {
    "{number}": repeat(one_of(digits), 1, 9),
    "{id}": repeat(one_of(ascii_letters + digits), 9, 9),
    "{space}": optional(literal(" ")),
    "{gap}": repeat(one_of(" \t\n"), 0, MAX_GAP),
    "{blank}": repeat(one_of(UNICODE_BLANKS)),
    "{word}": repeat(_WORD_CHAR, 1),
    "{any}": ANYTHING,
}


@lru_cache(maxsize=512)
def term_of(marks: Marks, name: Term = NOTHING) -> Term:
    fields = _TERMS | {"{name}": name}
    return alt(seq(*(fields.get(piece) or literal(piece) for piece in pieces(mark))) for mark in marks)


def joined(firsts: Marks, seconds: Marks) -> Marks:
    return tuple(first + second for first in firsts for second in seconds)
