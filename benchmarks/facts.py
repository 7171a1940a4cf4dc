"""Which facts an output of the extraction benchmark has right."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from structured_output.overruling import Note


def stated(text: str, key: str) -> Any:
    """The value of the first key of that name, even if the text is cut off later."""
    if found := re.search(rf'"{key}"\s*:\s*', text):
        with suppress(ValueError):
            return json.JSONDecoder().raw_decode(text, found.end())[0]
    return None


class Outcome(NamedTuple):
    right: set[str]
    """A fact is right if its own key has its value, whatever the case or number."""
    made_up: int
    """How many keys have a value where the text states none."""
    has_ended: bool
    is_wholly_right: bool
    """It has ended, with every fact of the text and no other."""
    notes: list[Note]


def judged(text: str, wanted: dict[str, Any], *, has_ended: bool, notes: list[Note]) -> Outcome:
    def plain(value: Any) -> str:
        return str(value).lower().removesuffix("s")

    equal = {key for key in wanted if plain(stated(text, key)) == plain(wanted[key])}
    right = {key for key in equal if wanted[key] is not None}
    made_up = sum(wanted[key] is None for key in wanted.keys() - equal)
    return Outcome(right, made_up, has_ended, has_ended and len(equal) == len(wanted), notes)
