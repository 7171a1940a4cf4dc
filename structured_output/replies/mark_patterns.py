"""The templates of `constraints/tools/marks.py`, as patterns that find those marks in a reply."""

from __future__ import annotations

from structured_output.constraints.tags.markup import UNICODE_BLANKS
from structured_output.constraints.tools.marks import MAX_GAP, Marks
from structured_output.replies.cursor import PartialPattern, any_of, filled, run_of

_PATTERNS = {
    "{number}": run_of("[0-9]", 1).named("number"),
    "{id}": run_of("[A-Za-z0-9]", 1).named("id"),
    "{space}": run_of(" ", 0, 1),
    "{gap}": run_of(r"[ \t\n]", 0, MAX_GAP),
    "{blank}": run_of(f"[{UNICODE_BLANKS}]"),
    "{word}": run_of(r"[A-Za-z0-9_.\xa1-\U0010ffff-]", 1),
    "{any}": run_of("(?s:.)"),
}


def pattern_of(marks: Marks, name: PartialPattern | None = None) -> PartialPattern:
    """It tries the longest mark first."""
    fields = _PATTERNS if name is None else _PATTERNS | {"{name}": name}
    return any_of(filled(mark, fields) for mark in sorted(marks, key=len, reverse=True))
