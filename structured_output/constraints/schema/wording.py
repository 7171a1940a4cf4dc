"""The parts that messages about a schema share."""

from __future__ import annotations

import json
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from structured_output.constraints.schema.document import shorten


def shown(value: Any) -> str:
    """`value` as JSON, kept short."""
    return shorten(json.dumps(value, ensure_ascii=False))


def listed(items: list[str], word: str, *, most: int = 8) -> str:
    """`a, b or c`."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items) or "nothing"


def likely(name: str, candidates: Iterable[str], *, closeness: float = 0.75) -> str | None:
    """The candidate that `name` is probably a misspelling of."""
    by_letters = {_letters(candidate): candidate for candidate in candidates}
    close = get_close_matches(_letters(name), by_letters, 1, closeness)
    return by_letters[close[0]] if close else None


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name[:100].lower()))
