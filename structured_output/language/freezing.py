"""Writes settled rules as the flat list of numbers that the core reads. native/grammar.h has the format."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Sequence
from math import inf

from structured_output._core import ENDLESS, LONGEST, Grammar, Kind
from structured_output.language.members import Layout, Members, Symbols
from structured_output.language.rules import Frozen, Loop, Mark, Rule, Symbol
from structured_output.language.terms import BLANK, NOTHING, Alt, Both, Chars, Repeat, Seq, Term, Text, seq
from structured_output.pacing import checkpoint

MAX_NEEDS = 32
"""The most bits in a layout's `needs`."""


def freeze(root: Rule) -> Grammar:
    """The result holds no Python object, so it gives the garbage collector no work."""
    return _Freezer().freeze(root)


def as_bytes(text: str) -> bytes:
    """A lone surrogate is never part of real text, so rules may use one as a placeholder."""
    return text.encode(errors="surrogatepass")


class _Freezer:
    def __init__(self) -> None:
        self._words: list[int] = []
        self._count = 0
        self._entries: dict[Symbol, int] = {}
        self._parts: list[Grammar] = []
        self._unwritten: list[tuple[Rule, int]] = []
        """Rules, each with the place in `_words` that names its body."""

    def freeze(self, root: Rule) -> Grammar:
        start = self._entry(root)
        for rule, place in self._unwritten:
            checkpoint()
            options = [self._sequence(option) for option in rule.options]
            self._words[place] = options[0] if len(options) == 1 else self._add(Kind.EITHER, (), options)
        self._add(Kind.THEN, (), [start])
        return Grammar(array("I", self._words).tobytes(), self._parts)

    def _add(self, kind: Kind, numbers: Sequence[int], parts: Sequence[int]) -> int:
        self._words += (kind, len(numbers), len(parts), *numbers, *parts)
        self._count += 1
        return self._count - 1

    def _sequence(self, symbols: Symbols) -> int:
        parts = self._all(symbols)
        return parts[0] if len(parts) == 1 else self._add(Kind.THEN, (), parts)

    def _all(self, symbols: Iterable[Symbol]) -> list[int]:
        entries = self._entries
        return [entries[symbol] if symbol in entries else self._entry(symbol) for symbol in symbols]

    def _entry(self, symbol: Symbol) -> int:
        entries = self._entries
        if symbol in entries:
            return entries[symbol]
        if not isinstance(symbol, Term):
            return entries.setdefault(symbol, self._other(symbol))
        # Without recursion, since a term may be deeper than Python's stack allows here.
        pending = [symbol]
        while pending:
            kind, numbers, parts = _contents(term := pending[-1])
            if unwritten := [part for part in parts if part not in entries]:
                checkpoint()
                pending += unwritten
            elif pending.pop() not in entries:
                entries[term] = self._add(kind, numbers, [entries[part] for part in parts])
        return entries[symbol]

    def _other(self, symbol: Rule | Loop | Members) -> int:
        if isinstance(symbol, Members):
            return self._members(symbol.layout)
        if isinstance(symbol, Loop):
            return self._add(Kind.LOOP, _counts(symbol.low, symbol.high), [self._entry(symbol.body)])
        if isinstance(symbol, Mark):
            return self._add(Kind.MARK, [symbol.label], ())
        if isinstance(symbol, Frozen):
            self._parts.append(symbol.grammar)
            return self._add(Kind.PART, [len(self._parts) - 1], ())
        if symbol.shortest == inf:
            return self._entry(NOTHING)
        entry = self._add(Kind.RULE, (_length(symbol.shortest), 0), ())
        self._unwritten.append((symbol, len(self._words) - 1))
        return entry

    def _members(self, layout: Layout) -> int:
        numbers = [*_counts(layout.least_extras, max(layout.most_extras, 0)), layout.needs, len(layout.keys)]
        parts = [self._entry(layout.separator), *map(self._sequence, (layout.close, layout.close_empty))]
        openings = []
        for index, (key, awaited) in enumerate(zip(layout.keys, layout.waits_for, strict=True)):
            waits_for = ENDLESS if awaited is None else awaited
            numbers += (key.is_required, key.repeats, key.meets, waits_for, _length(key.shortest))
            for lead, text, tail in map(_split_at_text, _ways_to_write(key.symbols)):
                openings.append((self._entry(lead), as_bytes(text), index, self._sequence(tail)))
        for lead_entry, spelled, index, tail_entry in sorted(openings):
            numbers += (index, len(spelled), *spelled)
            parts += (lead_entry, tail_entry)
        return self._add(Kind.MEMBERS, numbers, parts)


def _contents(term: Term) -> tuple[Kind, Sequence[int], Sequence[Term]]:
    if type(term) is Text:
        return Kind.TEXT, as_bytes(term.text), ()
    if type(term) is Seq:
        return Kind.SEQ, (), term.parts
    if type(term) is Chars:
        return Kind.CHARS, [point for pair in term.ranges for point in pair], ()
    if type(term) is Repeat:
        return Kind.REPEAT, _counts(term.low, term.high), (term.item,)
    if type(term) is Alt:
        return Kind.ALT, (), term.options
    if type(term) is Both:
        return Kind.BOTH, (), (term.exclude, *term.include)
    return Kind.SEQ if term is BLANK else Kind.ALT, (), ()


def _ways_to_write(member: Symbols) -> Iterator[Symbols]:
    """Opens a rule at the start of a member, so that the key's name shows."""
    first = member[0]
    if type(first) is Rule and all(option and isinstance(option[0], Term) for option in first.options):
        yield from ((*option, *member[1:]) for option in first.options)
    else:
        yield member


def _split_at_text(symbols: Symbols) -> tuple[Term, str, Symbols]:
    """Any space before the first fixed text, that text, and all that follows it."""
    first, rest = symbols[0], symbols[1:]
    if type(first) is Text:
        return BLANK, first.text, rest
    if type(first) is not Seq:
        return BLANK, "", symbols
    parts = list(first.parts)
    lead = parts.pop(0) if parts[0].nullable else BLANK
    text = ""
    while parts and type(part := parts[0]) is Text:
        text += part.text
        del parts[0]
    return lead, text, (seq(*parts), *rest)


def _counts(low: int, high: float) -> tuple[int, int]:
    """No output is long enough to tell a larger count from these."""
    return _length(low), ENDLESS if high > LONGEST else int(high)


def _length(length: float) -> int:
    return int(min(length, LONGEST))
