"""Makes up a text from rules, with the choices that a person would make.

Objects get their declared keys, free text gets words, and a value gets a familiar example if one fits.
The text may miss the rules where they intersect, so the caller checks it.
"""

from __future__ import annotations

import random
import re
from string import ascii_letters, digits
from uuid import UUID

from structured_output.language.members import Members, length_of
from structured_output.language.rules import Loop, Rule, Symbol
from structured_output.language.search import shortest_text
from structured_output.language.terms import NOTHING, Alt, Both, Chars, Repeat, Seq, Term, Text

_WORDS = (
    *("amber", "apple", "bridge", "cedar", "cloud", "copper", "garden", "harbor", "island", "lemon"),
    *("maple", "meadow", "north", "ocean", "paper", "river", "silver", "stone", "tiger", "winter"),
)
_FORMATTED = (
    *("{date}", "{date}T{time}", "{time}", "P{n}D", "{word}@example.com", "https://example.com/{word}"),
    *("192.0.2.{n}", "2001:db8::{n}", "{uuid}"),
)
# Stands for whitespace that may be left out, until its neighbours are known. No rule holds a surrogate.
_GAP = "\ud800"
_USEFUL_GAP = re.compile(rf"(?<=[,:]){_GAP}+(?!\s)|(?<=\w){_GAP}+(?=\w)")
_MAX_DEPTH = 24
_MAX_ROUNDS = 3
_TRIES = 8
_USUAL_LENGTH = 14


def readable_text(root: Rule, rng: random.Random, size: int) -> str:
    """After about `size` characters it takes the shortest way to the end."""
    return _spaced(_Author(rng, size).symbol(root, 0))


def _spaced(text: str) -> str:
    return _USEFUL_GAP.sub(" ", text).replace(_GAP, "")


class _Author:
    def __init__(self, rng: random.Random, size: int) -> None:
        self._rng, self._room = rng, size

    def symbol(self, symbol: Symbol, depth: int) -> str:
        is_hurried = self._room <= 0 or depth > _MAX_DEPTH
        if isinstance(symbol, Term):
            text = self._example(symbol) or self._term(symbol)
            self._room -= len(text)
            return text
        if isinstance(symbol, Members):
            return self._members(symbol, depth)
        if isinstance(symbol, Loop):
            rounds = symbol.low if is_hurried else self._rounds(symbol.low, symbol.high)
            return self._sequence((symbol.body,) * rounds, depth)
        options = symbol.options
        if is_hurried or self._rng.random() < depth / _MAX_DEPTH / 2:
            options = [option for option in options if length_of(option) == symbol.shortest] or options
        return self._sequence(self._rng.choice(options), depth + 1)

    def _sequence(self, symbols: tuple[Symbol, ...], depth: int) -> str:
        return "".join([self.symbol(symbol, depth) for symbol in symbols])

    def _members(self, members: Members, depth: int) -> str:
        """The required keys, and most of the other named ones, in the order in which they are declared."""
        texts: list[str] = []
        for index, key in enumerate(members.layout.keys):
            is_wanted = not key.repeats and self._room > 0 and self._rng.random() < 0.7 - depth / _MAX_DEPTH
            if members.may_take(index) and (key.is_required or is_wanted):
                separator = (members.layout.separator,) if texts else ()
                texts.append(self._sequence((*separator, *key.symbols), depth))
                members = members.after(index)
        return "".join(texts) + self._sequence(members.ending() or (), depth)

    def _rounds(self, low: int, high: float) -> int:
        return self._rng.randint(low, int(min(high, max(low, _MAX_ROUNDS - 1) + 1)))

    def _example(self, term: Term) -> str | None:
        """A familiar JSON string or number, if `term` has one among its many texts."""
        if isinstance(term, Text) or (
            isinstance(term, Alt) and isinstance(self._rng.choice(term.options), Text)
        ):
            return None
        if term.matches("word") or term.matches("007"):  # Free text, or a code made of digits.
            return None
        examples = [f"{self._rng.uniform(0, top):.{places}f}" for top in (100, 10, 1) for places in (2, 0)]
        if (inside := term.after('"')) is not NOTHING:
            values = [self._words(self._rng.randint(1, 2)), self._words(1)]
            if inside.after(" ") is NOTHING:
                values += self._formatted()
            examples = [f'"{value}"' for value in values]
        return next(filter(term.matches, examples), None)

    def _formatted(self) -> list[str]:
        rng = self._rng
        fields = {
            "word": self._words(1),
            "n": rng.randint(1, 99),
            "date": f"{rng.randint(1990, 2030)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
            "time": f"{rng.randrange(24):02}:{rng.randrange(60):02}:00Z",
            "uuid": UUID(int=rng.getrandbits(128), version=4),
        }
        return [template.format(**fields) for template in _FORMATTED]

    def _term(self, term: Term) -> str:
        match term:
            case Text(text=text):
                return text
            case Chars():
                return self._character(term)
            case Seq(parts=parts):
                return "".join(map(self._term, parts))
            case Alt(options=options):
                return self._term(self._rng.choice(options))
            case Repeat():
                return self._repeat(term)
            case Both(include=include):
                texts = (_spaced(self._term(self._rng.choice(include))) for _ in range(_TRIES))
                return next(filter(term.matches, texts), None) or shortest_text(term) or ""
        return ""

    def _repeat(self, term: Repeat) -> str:
        item = term.item
        if term.nullable and item.matches(" ") and not item.matches("a"):
            return _GAP
        if term.high >= 4 and item.matches("a") and item.matches("z"):
            words = self._words(max(term.low, self._rng.randint(1, 2)))
            words = words if item.matches(" ") else words.replace(" ", "")
            return words[: int(min(term.high, max(term.low, _USUAL_LENGTH)))]
        rounds = term.low if self._room <= 0 else self._rounds(term.low, term.high)
        self._room -= rounds
        return "".join([self._term(item) for _ in range(rounds)])

    def _words(self, count: int) -> str:
        return " ".join(self._rng.choices(_WORDS, k=count))

    def _character(self, term: Chars) -> str:
        if term.matches(" ") and not term.matches("a"):
            return " "
        for alphabet in (ascii_letters + digits, map(chr, range(0x20, 0x7F))):
            if fitting := [char for char in alphabet if term.matches(char)]:
                return self._rng.choice(fitting)
        return chr(self._rng.randint(*self._rng.choice(term.ranges)))
