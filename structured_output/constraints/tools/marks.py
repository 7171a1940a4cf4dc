"""The fixed texts of a tool format. One template gives a term for the masks and a regex for the parser.

A template is literal text with these fields:

- `{number}`: the number that a model gives its call.
- `{space}`: one space or none.
- `{blank}` and `{any}`: any whitespace, and any text. They are for texts that are ruled out.
"""

from __future__ import annotations

import re
from functools import lru_cache

from structured_output.constraints.tags.markup import pieces
from structured_output.language.terms import ANYTHING, Term, alt, literal, one_of, optional, repeat, seq

Marks = tuple[str, ...]
"""Templates, of which any one will do."""

_BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001))))
_FIELDS = {
    "{number}": (repeat(one_of("0123456789"), 1, 9), "[0-9]+"),
    "{space}": (optional(literal(" ")), " ?"),
    "{blank}": (repeat(one_of(_BLANKS)), r"\s*"),
    "{any}": (ANYTHING, "(?s:.*?)"),
}


@lru_cache(maxsize=512)
def term_of(marks: Marks) -> Term:
    return alt(
        seq(*(_FIELDS[piece][0] if piece in _FIELDS else literal(piece) for piece in pieces(mark)))
        for mark in marks
    )


def regex_of(marks: Marks) -> str:
    """A group that tries the longest mark first, and never matches if there is none."""
    options = [
        "".join(_FIELDS[piece][1] if piece in _FIELDS else re.escape(piece) for piece in pieces(mark))
        for mark in sorted(marks, key=len, reverse=True)
    ]
    return f"(?:{'|'.join(options or ['(?!)'])})"


def joined(firsts: Marks, seconds: Marks) -> Marks:
    return tuple(first + second for first in firsts for second in seconds)
