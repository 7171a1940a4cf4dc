"""Regular languages over code points, with intersection, difference and derivatives.

Build terms only with the functions here. They simplify and intern, so two terms that are the same
object are the same language, and a term that is built twice is one object. Searches count on that to
take the same course in every process.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from math import inf
from operator import attrgetter
from os.path import commonprefix
from threading import RLock
from typing import Any
from weakref import WeakValueDictionary

from structured_output._core import Kind
from structured_output.checkpoints import checkpoint

Ranges = tuple[tuple[int, int], ...]
"""Sorted, disjoint, inclusive ranges of code points."""

SCALARS: Ranges = ((0, 0xD7FF), (0xE000, 0x10FFFF))
_TABLE_SIZE = 30_000
_IDLE_TABLE_SIZE = 3_000
_MAX_LENGTH = 2**60
_MAX_FLAT = 16
_MAX_JOINED = 10_000
_MAX_WORDS = 256
_MAX_WORD_DEPTH = 12
_NULLABLE = attrgetter("nullable")
_SHORTEST = attrgetter("shortest")
_LONGEST = attrgetter("longest")
_PLAIN = attrgetter("plain")


class Term:
    """A set of texts. `shortest` and `longest` bound their lengths, exactly so if `plain`.

    `shortest` is 0 exactly if the empty text is among them. So it is for rules, and the core counts on that.
    """

    __slots__ = ("__weakref__", "longest", "next", "nullable", "plain", "shortest")

    def __init__(self, nullable: bool, shortest: float, longest: float, plain: bool = True) -> None:
        self.nullable = nullable
        self.shortest = shortest
        self.longest = longest
        self.plain = plain  # No Both inside: the term is empty only if it is NOTHING.
        self.next: dict[str, Term] = {}

    def after(self, char: str) -> Term:
        """What may follow `char`: the Brzozowski derivative."""
        rest = self.next.get(char)
        if rest is None:
            if len(_derived) > _TABLE_SIZE:
                _forget()
            rest = self.next[char] = self._derive(char)
            _derived.append(self)
        return rest

    def matches(self, text: str) -> bool:
        checkpoint()
        term = self
        for char in text:
            term = term.after(char)
        return term.nullable

    def _derive(self, char: str) -> Term:
        return NOTHING


class _Nothing(Term):
    kind, options = Kind.ALT, ()


class _Blank(Term):
    kind, parts = Kind.SEQ, ()


NOTHING: Term = _Nothing(False, inf, 0)
BLANK: Term = _Blank(True, 0, 0)


class Chars(Term):
    __slots__ = ("ranges",)
    kind = Kind.CHARS

    def __init__(self, ranges: Ranges) -> None:
        super().__init__(False, 1, 1)
        self.ranges = ranges

    def _derive(self, char: str) -> Term:
        point = ord(char)
        return BLANK if any(low <= point <= high for low, high in self.ranges) else NOTHING


class Text(Term):
    __slots__ = ("text",)
    kind = Kind.TEXT

    def __init__(self, text: str) -> None:
        super().__init__(False, len(text), len(text))
        self.text = text

    def _derive(self, char: str) -> Term:
        return literal(self.text[1:]) if self.text[0] == char else NOTHING


class Seq(Term):
    __slots__ = ("parts",)
    kind = Kind.SEQ

    def __init__(self, parts: tuple[Term, ...]) -> None:
        super().__init__(True, 0, 0)
        self.parts = parts
        for part in parts:
            self.nullable &= part.nullable
            self.shortest += part.shortest
            self.longest += part.longest
            self.plain &= part.plain

    def _derive(self, char: str) -> Term:
        options = []
        for index, part in enumerate(self.parts, 1):
            if (rest := part.after(char)) is not NOTHING:
                options.append(seq(rest, *self.parts[index:]))
            if not part.nullable:
                break
        return alt(options)


class Alt(Term):
    __slots__ = ("options",)
    kind = Kind.ALT

    def __init__(self, options: tuple[Term, ...]) -> None:
        super().__init__(
            any(map(_NULLABLE, options)),
            min(map(_SHORTEST, options), default=inf),
            max(map(_LONGEST, options), default=0),
            all(map(_PLAIN, options)),
        )
        self.options = options

    def _derive(self, char: str) -> Term:
        # Most values of a large enum start with another character, and need no entry in any table.
        options = [each for each in self.options if type(each) is not Text or each.text[0] == char]
        return alt([option.after(char) for option in options])


class Repeat(Term):
    __slots__ = ("high", "item", "low")
    kind = Kind.REPEAT

    def __init__(self, item: Term, low: int, high: float) -> None:
        longest = item.longest and item.longest * high
        super().__init__(
            low == 0,
            low and capped(item.shortest * low),
            longest if longest < _MAX_LENGTH else inf,
            item.plain,
        )
        self.item, self.low, self.high = item, low, high

    def _derive(self, char: str) -> Term:
        rest = self.item.after(char)
        return rest if rest is NOTHING else seq(rest, repeat(self.item, max(self.low - 1, 0), self.high - 1))


class Both(Term):
    """The texts in all of `include`, less those in `exclude`."""

    __slots__ = ("exclude", "include")
    kind = Kind.BOTH

    def __init__(self, include: tuple[Term, ...], exclude: Term) -> None:
        nullable = all(term.nullable for term in include) and not exclude.nullable
        shortest = max(0 if nullable else 1, *(term.shortest for term in include))
        super().__init__(nullable, shortest, min(term.longest for term in include), plain=False)
        self.include, self.exclude = include, exclude

    def _derive(self, char: str) -> Term:
        include = [term.after(char) for term in self.include]
        return NOTHING if NOTHING in include else both(include, self.exclude.after(char))


_alive: WeakValueDictionary[Any, Term] = WeakValueDictionary()
_alive_lock = RLock()
_interned: dict[Any, Term] = {}  # The recent ones, which are kept even if nothing uses them.
_derived: list[Term] = []
_weight = 0


def capped(shortest: float) -> float:
    """Nested repeats would take a least length past what a float holds."""
    return _MAX_LENGTH if _MAX_LENGTH < shortest < inf else shortest


def _intern(key: Any, term: Term) -> Term:
    global _weight
    checkpoint()
    # Each derivative of a long term copies most of it, so a long key counts as several.
    _weight += 1 + (len(key) >> 6)
    if _weight > _TABLE_SIZE:
        _forget()
    with _alive_lock:
        term = _interned[key] = _alive.setdefault(key, term)
    return term


def trim_tables() -> None:
    """For the end of a compile, since every full garbage collection walks what the tables keep."""
    if _weight > _IDLE_TABLE_SIZE:
        _forget()


def _forget() -> None:
    global _weight
    _weight = 0
    _interned.clear()
    stale, _derived[:] = _derived[:], []
    for term in stale:
        term.next.clear()


def literal(text: str) -> Term:
    return (_interned.get(text) or _intern(text, Text(text))) if text else BLANK


def chars(ranges: Iterable[tuple[int, int]]) -> Term:
    """Any one character from `ranges`, which may overlap and come in any order."""
    merged = complement(complement(sorted(ranges)))
    if not merged:
        return NOTHING
    if len(merged) == 1 and merged[0][0] == merged[0][1]:
        return literal(chr(merged[0][0]))
    key = (Chars, merged)
    return _interned.get(key) or _intern(key, Chars(merged))


def one_of(characters: str) -> Term:
    return chars((ord(char), ord(char)) for char in characters)


def complement(ranges: Iterable[tuple[int, int]]) -> Ranges:
    """The Unicode scalar values outside `ranges`."""
    gaps, start = [], 0
    for low, high in sorted([*ranges, (0xD800, 0xDFFF), (0x110000, 0x110000)]):
        if low > start:
            gaps.append((start, low - 1))
        start = max(start, high + 1)
    return tuple(gaps)


def seq(*terms: Term) -> Term:
    parts: list[Term] = []
    for term in terms:
        if type(term) is Seq:
            parts += term.parts
        elif term is NOTHING:
            return NOTHING
        elif term is not BLANK:
            parts.append(term)
    if len(parts) < 2:
        return parts[0] if parts else BLANK
    key = tuple(parts)
    return _interned.get(key) or _intern(key, Seq(key))


def alt(terms: Iterable[Term]) -> Term:
    options: dict[Term, None] = {}
    for term in terms:
        if type(term) is Alt:
            options.update(dict.fromkeys(term.options))
        elif term is not NOTHING:
            options[term] = None
    if len(options) < 2:
        return next(iter(options), NOTHING)
    if len(options) > _MAX_WORDS:
        words = [option.text for option in options if type(option) is Text]
        if len(words) > _MAX_WORDS:
            others = [option for option in options if type(option) is not Text]
            return _choice([*others, *_by_beginning(words, _MAX_WORD_DEPTH)])
    key = frozenset(options)
    return _interned.get(key) or _intern(key, Alt(tuple(options)))


def _by_beginning(words: list[str], depth: int) -> list[Term]:
    """Many words that begin alike become one option, or a derivative would have to copy them all."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for word in words:
        groups[word[:1]].append(word)
    options: list[Term] = []
    for group in groups.values():
        if len(group) <= _MAX_WORDS or not depth:
            options += map(literal, group)
        else:
            beginning = commonprefix(group)  # noqa: RUF071  These are not paths.
            rests = [word.removeprefix(beginning) for word in group]
            options.append(seq(literal(beginning), _choice(_by_beginning(rests, depth - 1))))
    return options


def _choice(options: list[Term]) -> Term:
    key = frozenset(options)
    return options[0] if len(key) == 1 else _interned.get(key) or _intern(key, Alt(tuple(options)))


def repeat(item: Term, low: int = 0, high: float = inf) -> Term:
    if low > high:
        return NOTHING
    if item is NOTHING:
        return NOTHING if low else BLANK
    if high == 0 or item is BLANK:
        return BLANK
    if low == high == 1:
        return item
    if type(item) is Repeat and high > 1 and _counts_join(item, low, high):
        # An engine would try every way to share the text among the rounds.
        return repeat(item.item, item.low * low, item.high * high)
    key = (Repeat, item, 0 if item.nullable else low, high)
    return _interned.get(key) or _intern(key, Repeat(*key[1:]))


def _counts_join(inner: Repeat, low: int, high: float) -> bool:
    """Whether `low` to `high` rounds of `inner` give one unbroken range of counts, of a modest size."""
    most = inner.high * high
    is_unbroken = low == high or (low + 1) * inner.low <= (low and low * inner.high) + 1
    return is_unbroken and (inner.low * low if most == inf else most) <= _MAX_JOINED


def optional(item: Term) -> Term:
    return repeat(item, 0, 1)


def both(include: Iterable[Term], exclude: Term = NOTHING) -> Term:
    terms: dict[Term, None] = {}
    for term in include:
        if type(term) is Both:
            terms.update(dict.fromkeys(term.include))
            exclude = alt([exclude, term.exclude])
        elif term is not ANYTHING:
            terms[term] = None
    if NOTHING in terms or exclude in terms or exclude is ANYTHING:
        return NOTHING
    kept = tuple(terms) or (ANYTHING,)
    if len(kept) == 1 and exclude is NOTHING:
        return kept[0]
    key = (Both, frozenset(kept), exclude)
    result = _interned.get(key) or _intern(key, Both(kept, exclude))
    if result.shortest > result.longest:
        return NOTHING
    if result.longest == 0:
        return BLANK if result.nullable else NOTHING
    return result


def without_blank(term: Term) -> Term:
    """`term` less the empty text."""
    if not term.nullable:
        return term
    match term:
        case Seq(parts=parts) if len(parts) > _MAX_FLAT:
            # One option for each part would take quadratic space.
            left, right = seq(*parts[: len(parts) // 2]), seq(*parts[len(parts) // 2 :])
            return alt([seq(without_blank(left), right), without_blank(right)])
        case Seq(parts=parts):
            return alt(seq(without_blank(part), *parts[i + 1 :]) for i, part in enumerate(parts))
        case Alt(options=options):
            return alt(map(without_blank, options))
        case Repeat(item=item, high=high):
            return repeat(without_blank(item), 1, high)
        case Both(include=include, exclude=exclude):
            return both(map(without_blank, include), exclude)
    return NOTHING


ANY_CHAR = chars(SCALARS)
ANYTHING = repeat(ANY_CHAR)
