"""Follows a text through an outline with the core's recogniser, and tells which rules it is in.

The recogniser knows no names, so each rule of interest gets two additions. A mark at its end stays on the
stack for as long as the text is inside the rule. A probe is one more alternative, which no real text holds:
the rule can start wherever its probe is taken.
"""

from __future__ import annotations

from functools import cache

from structured_output._core import REFUSED, START, Recogniser
from structured_output.checkpoints import checkpoint
from structured_output.language.freezing import as_bytes, freeze
from structured_output.language.rules import Mark, Rule, Symbol, reachable
from structured_output.language.terms import Term, literal
from structured_output.testing.outline import LIMITS, Outline

Ways = dict[int, list[tuple[int, int]]]
"""Each position that one character can lead to, with the ranges of those characters."""

_END_OF_TERM = 0


class Follower:
    """Changes the rules of `outline` that have names or stand for values."""

    def __init__(self, outline: Outline) -> None:
        if outline.names:
            _mark_terms(outline.root)
        watched = [rule for rule in (*outline.names, *outline.values) if rule.options]
        self._labels = {rule: label for label, rule in enumerate(watched, _END_OF_TERM + 1)}
        self._rules = dict(zip(self._labels.values(), watched, strict=True))
        for rule, label in self._labels.items():
            rule.options = [*((*option, Mark(label)) for option in rule.options), (literal(_probe(label)),)]
        self._recogniser = Recogniser(freeze(outline.root), LIMITS.max_work)
        self._tails = cache(self._find_tails)

    def positions(self, text: str) -> list[int]:
        """The position at each offset of `text`, its end included."""
        found = [START]
        for char in text:
            checkpoint()
            found.append(self._recogniser.after(found[-1], char.encode()))
        return found

    def is_complete(self, position: int) -> bool:
        return self._recogniser.is_complete(position)

    def is_between_parts(self, position: int) -> bool:
        """Whether the text, a rule or one of a grammar's terms can end here."""
        return self.is_complete(position) or any(ends for _, ends in self._recogniser.open_marks(position))

    def open_rules(self, position: int) -> list[tuple[Rule, bool]]:
        """The rules that have begun, innermost first, and whether each can end here."""
        marks = self._recogniser.open_marks(position)
        return [(self._rules[label], ends) for label, ends in marks if label != _END_OF_TERM]

    def can_start(self, rule: Rule, position: int) -> bool:
        checkpoint()
        label = self._labels.get(rule)
        return label is not None and self._recogniser.after(position, as_bytes(_probe(label))) != REFUSED

    def ways(self, position: int) -> Ways:
        found: Ways = {}
        for byte in self._recogniser.next_bytes(position):
            # In UTF-8, the first byte tells how many follow, and has the highest bits of the code point.
            count = (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0)
            base = (byte & (0x3F >> count if count else 0x7F)) << 6 * count
            for low, high, target in self._tails(self._recogniser.after(position, bytes([byte])), count):
                if not 0xD800 <= base + low < 0xE000:  # Not a probe.
                    found.setdefault(target, []).append((base + low, base + high))
        return found

    def _find_tails(self, position: int, count: int) -> list[tuple[int, int, int]]:
        """The ranges of values that the last `count` bytes of a character can have, and where each leads."""
        if count == 0:
            return [(0, 0, position)]
        checkpoint()
        tails: list[tuple[int, int, int]] = []
        for byte in self._recogniser.next_bytes(position):
            base = (byte & 0x3F) << 6 * (count - 1)
            for low, high, target in self._tails(self._recogniser.after(position, bytes([byte])), count - 1):
                goes_on = tails and tails[-1][1:] == (base + low - 1, target)
                tails.append((tails.pop()[0] if goes_on else base + low, base + high, target))
        return tails


def _probe(label: int) -> str:
    return f"\ud800{label}\ud801"


def _mark_terms(root: Rule) -> None:
    mark = Mark(_END_OF_TERM)

    def marked(symbol: Symbol) -> tuple[Symbol, ...]:
        return (symbol, mark) if isinstance(symbol, Term) else (symbol,)

    for rule in reachable(root):
        rule.options = [
            tuple(part for symbol in option for part in marked(symbol)) for option in rule.options
        ]
