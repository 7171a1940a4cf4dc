"""What a model says before it names a choice, such as "The capital of France is"."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

_SHORTEST_INFLECTED = 4


class LeadIn(NamedTuple):
    text: str
    space: str
    """Between the text and the choice. Tokenizers join it to the word after it."""
    is_capitalized: bool

    def written(self, choice: str) -> str:
        """The choice as it would stand here."""
        choice = choice.strip()
        return self.space + (choice[:1].upper() + choice[1:] if self.is_capitalized else choice)


def lead_in(reply: str, start: int, choices: Collection[str]) -> LeadIn | None:
    """Up to the first choice that the reply names after `start`, in any case. A long one may be inflected."""
    names = [name for choice in choices if (name := choice.strip())]
    patterns = [re.escape(name) + r"[^\W\d]{0,2}" * (len(name) >= _SHORTEST_INFLECTED) for name in names]
    found = re.compile(rf"( ?)(?<!\w)({'|'.join(patterns)})(?!\w)", re.IGNORECASE).search(reply, start)
    if found is None or not names:
        return None
    return LeadIn(reply[: found.start()], found[1], found[2][0].isupper())
