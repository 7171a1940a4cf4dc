"""The ids that calls get when the model writes none."""

from __future__ import annotations

import os
from itertools import count
from secrets import randbelow
from string import ascii_letters, digits

_SYMBOLS = digits + ascii_letters
_LENGTH = 9  # Mistral takes nine letters and digits, and no other form.
_ID_COUNT = len(_SYMBOLS) ** _LENGTH
# It shares no factor with the count, so steps of this size visit every id before they repeat one.
_STEP = 8_366_379_594_239_801

_numbers = count()


def _start_anywhere() -> None:
    global _numbers
    _numbers = count(randbelow(_ID_COUNT), _STEP)


_start_anywhere()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_anywhere)


class CallIds:
    """Those of one reply. Whoever reads that reply with this object gets the same ones."""

    def __init__(self) -> None:
        self._made: dict[int, str] = {}

    def at(self, index: int) -> str:
        if index not in self._made:
            self._made[index] = _new_id()
        return self._made[index]


def _new_id() -> str:
    number = next(_numbers)
    symbols = []
    for _ in range(_LENGTH):
        number, last = divmod(number, len(_SYMBOLS))
        symbols.append(_SYMBOLS[last])
    return "".join(symbols)
