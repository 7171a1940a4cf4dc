"""The normal form of a schema: a list of cases, each a conjunction of limits on one JSON type.

A case with pointers in `loose` holds more values than the schema does; any other is exact.
"""

from __future__ import annotations

from fractions import Fraction
from math import inf
from typing import Any, NamedTuple, TypeVar

from structured_output.constraints.schema.decimals import DecimalLimits
from structured_output.constraints.schema.document import FALSE, Node
from structured_output.language.terms import ANYTHING, NOTHING, Term, both

T = TypeVar("T")
Listable = TypeVar("Listable", "Number", "String")


class Negated(NamedTuple):
    """The values that fail `slot`. `blame` points at the keyword that asked for them."""

    slot: Slot
    blame: str


Slot = tuple[Node | Negated, ...]
"""Schemas that must all hold. Slots are solved on demand, which lets a schema refer to itself."""


class Constant(NamedTuple):
    """null, true or false."""

    text: str
    loose: tuple[str, ...] = ()

    def meet(self, other: Constant) -> Constant | None:
        return Constant(self.text, join(self.loose, other.loose)) if self.text == other.text else None


class Number(NamedTuple):
    low: float = -inf
    high: float = inf
    excluded: tuple[float, ...] = ()
    """Single values, exclusive bounds among them."""
    whole: bool | None = None
    steps: tuple[tuple[Fraction, str], ...] = ()
    """Each `multipleOf` with its pointer."""
    among: tuple[float, ...] | None = None
    loose: tuple[str, ...] = ()
    decimals: tuple[tuple[DecimalLimits, str], ...] = ()
    """For a Python `Decimal`: its limits, with their pointer."""

    def meet(self, other: Number) -> Number | None:
        low, high = max(self.low, other.low), min(self.high, other.high)
        if low > high or {self.whole, other.whole} == {True, False}:
            return None
        whole = other.whole if self.whole is None else self.whole
        excluded, steps = join(self.excluded, other.excluded), join(self.steps, other.steps)
        loose, decimals = join(self.loose, other.loose), join(self.decimals, other.decimals)
        met = Number(low, high, excluded, whole, steps, None, loose, decimals)
        return _listed(met, self.among, other.among)

    def holds(self, value: float) -> bool:
        return (
            self.low <= value <= self.high
            and value not in self.excluded
            and self.whole in (None, value % 1 == 0)
            and all(as_written(value) % step == 0 for step, _ in self.steps)
            and all(limits.hold(repr(value)) for limits, _ in self.decimals)
        )


class String(NamedTuple):
    low: int = 0
    high: float = inf
    shapes: tuple[tuple[Term, str], ...] = ()
    """Each term that the value must be in, with its pointer."""
    among: tuple[str, ...] | None = None
    loose: tuple[str, ...] = ()
    lengths: tuple[str, ...] = ()
    """The pointers of the keywords behind `low` and `high`."""
    is_numeral: bool = False
    """Whether Pydantic reads it as a `Decimal`."""

    def meet(self, other: String) -> String | None:
        low, high = max(self.low, other.low), min(self.high, other.high)
        shapes, loose = join(self.shapes, other.shapes), join(self.loose, other.loose)
        lengths = join(self.lengths, other.lengths)
        met = String(low, high, shapes, None, loose, lengths, self.is_numeral or other.is_numeral)
        return _listed(met, self.among, other.among) if low <= high else None

    def holds(self, value: str) -> bool:
        return self.low <= len(value) <= self.high and all(term.matches(value) for term, _ in self.shapes)


class Contains(NamedTuple):
    slot: Slot
    low: int
    high: float
    pointer: str


class Array(NamedTuple):
    prefix: tuple[Slot, ...] = ()
    rest: Slot = ()
    low: int = 0
    high: float = inf
    unique: tuple[str, ...] = ()
    """The pointers of `uniqueItems`."""
    contains: tuple[Contains, ...] = ()
    loose: tuple[str, ...] = ()

    def item(self, index: int) -> Slot:
        return self.prefix[index] if index < len(self.prefix) else self.rest

    def meet(self, other: Array) -> Array | None:
        low, high = max(self.low, other.low), min(self.high, other.high)
        if low > high:
            return None
        length = max(len(self.prefix), len(other.prefix))
        prefix = tuple(join(self.item(index), other.item(index)) for index in range(length))
        rest, unique = join(self.rest, other.rest), join(self.unique, other.unique)
        contains, loose = join(self.contains, other.contains), join(self.loose, other.loose)
        return Array(prefix, rest, low, high, unique, contains, loose)


class OtherKeys(NamedTuple):
    """One schema's say on the keys that it does not name."""

    patterns: tuple[tuple[Term, Slot], ...]
    unmatched: Slot
    pointer: str
    is_stated: bool = True
    """False if the schema is silent about unmatched keys."""
    avoided: Term = NOTHING
    """Valid keys that `whole_patterns` does not write, unless a schema names them."""

    def slot(self, name: str) -> Slot:
        if not self.patterns:
            return self.unmatched
        matched = [slot for term, slot in self.patterns if term.matches(name)]
        return join(*matched) if matched else self.unmatched


class Object(NamedTuple):
    properties: dict[str, Slot] = {}  # noqa: RUF012  Cases are never changed.
    """The whole slot of each named key, in the order in which keys are declared."""
    required: tuple[str, ...] = ()
    others: tuple[OtherKeys, ...] = ()
    names: Term = ANYTHING
    low: int = 0
    high: float = inf
    beyond: tuple[frozenset[str], ...] = ()
    """For each set, some key must be outside it."""
    counts: tuple[str, ...] = ()
    """The pointers of the keywords behind `low`, `high` and `beyond`."""
    name_pointers: tuple[str, ...] = ()
    loose: tuple[str, ...] = ()
    has_list: bool = False
    """Whether the author wrote `properties`."""
    declared: tuple[str, ...] = ()
    """The keys that the author listed there."""
    listed: frozenset[str] = frozenset()
    """The keys that a writer has named, so that they do not repeat. The schema gives them no order."""

    def slot(self, name: str) -> Slot:
        if self.names is not ANYTHING and not self.names.matches(name):
            return (FALSE,)
        known = self.properties.get(name)
        if known is not None:
            return known
        slot: Slot = ()
        for keys in self.others:
            slot = join(slot, keys.slot(name))
        return slot

    @property
    def is_closed(self) -> bool:
        return any(FALSE in keys.unmatched and not keys.patterns for keys in self.others)

    def meet(self, other: Object) -> Object | None:
        required = join(self.required, other.required)
        low, high = max(self.low, other.low), min(self.high, other.high)
        if max(low, len(required)) > high:
            return None
        names = self.properties | other.properties
        return Object(
            {name: join(self.slot(name), other.slot(name)) for name in names},
            required,
            join(self.others, other.others),
            both([self.names, other.names]),
            low,
            high,
            join(self.beyond, other.beyond),
            join(self.counts, other.counts),
            join(self.name_pointers, other.name_pointers),
            join(self.loose, other.loose),
            self.has_list or other.has_list,
            join(self.declared, other.declared),
        )


Case = Constant | Number | String | Array | Object

NULL, BOOLEANS = Constant("null"), [Constant("true"), Constant("false")]
NUMBER, STRING, ARRAY, OBJECT = Number(), String(), Array(), Object()
EVERYTHING: list[Case] = [NULL, *BOOLEANS, NUMBER, STRING, ARRAY, OBJECT]


def meet(left: list[Case], right: list[Case]) -> list[Case]:
    """The values in both lists."""
    if left is EVERYTHING or right is EVERYTHING:
        return right if left is EVERYTHING else left
    met: list[Case | None] = []
    for a in left:
        for b in right:
            if type(a) is type(b):
                met.append(a.meet(b))  # type: ignore[arg-type]
    return [case for case in met if case is not None]


def loosen(cases: list[Case], pointer: str) -> list[Case]:
    return [case._replace(loose=join(case.loose, (pointer,))) for case in cases]


def join(*groups: tuple[T, ...]) -> tuple[T, ...]:
    joined: tuple[T, ...] = ()
    for group in groups:
        if group:
            joined = tuple(dict.fromkeys(joined + group)) if joined else group
    return joined


def as_written(number: float) -> Fraction:
    """The decimal that the author wrote, rather than the nearest binary float."""
    return Fraction(repr(number))


def _listed(case: Listable, left: tuple[Any, ...] | None, right: tuple[Any, ...] | None) -> Listable | None:
    """A case that lists its values needs no other limit, so they are applied and dropped."""
    if left is None and right is None:
        return case
    values = set(left or ()) & set(right or ()) if left and right else {*(left or ()), *(right or ())}
    among = tuple(value for value in left or right or () if value in values and case.holds(value))
    if not among:
        return None
    if isinstance(case, Number):
        return Number(
            whole=case.whole, among=among, loose=case.loose
        )  # `whole` decides how they are written.
    return String(among=among, loose=case.loose)
