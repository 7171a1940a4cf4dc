"""The rules for an object: its named keys in order, then any others."""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING, NamedTuple

from structured_output.language.rules import Loop, Symbol
from structured_output.language.search import is_empty
from structured_output.language.terms import ANYTHING, NOTHING, Term, alt, both, literal
from structured_output.pacing import checkpoint
from structured_output.schema.cases import STRING, Object, Slot, join
from structured_output.schema.document import FALSE
from structured_output.schema.strings import quote, quoted, string_term

if TYPE_CHECKING:
    from structured_output.schema.writer import Writer

Symbols = tuple[Symbol, ...]

_MAX_KEY_CLASSES = 24
_MAX_TALLIES = 2_000


class _Tally(NamedTuple):
    """What the keys so far mean for the limits on the object as a whole."""

    count: int
    unmet: tuple[frozenset[str], ...]


def object_options(case: Object, writer: Writer) -> list[Symbols]:
    names = list(case.properties | dict.fromkeys(case.required))
    writer.limits.check("max_properties", len(names), "the number of properties in one object")
    values = {name: writer.value(case.slot(name)) for name in names}
    if any(values[name] is NOTHING for name in case.required):
        return []
    extra = _extra_member(case, names, writer)
    members = {name: value for name, value in values.items() if value is not NOTHING}
    if case.low <= len(case.required):
        case = case._replace(low=0)
    if extra is None and case.high >= len(members):
        case = case._replace(high=inf)
    if extra is not None and case.low > len(case.required) + 1:
        # An unnamed key may be repeated, and the repeats count once.
        writer.relax(tuple(pointer for pointer in case.counts if not pointer.endswith("/maxProperties")))
    tallies = _tallies(case, list(members))
    if tallies is None:
        writer.relax(case.counts)
        case = case._replace(low=0, high=inf, beyond=())
        tallies = [[_Tally(0, ())]] * (len(members) + 1)
    options: list[Symbols] = []
    if (contents := _contents(case, members, extra, tallies, writer)) is not None:
        options.append((writer.marks.open_object, *contents))
    if not (case.required or case.low or case.beyond):
        options.append((writer.marks.open_object, literal("}")))
    return options


def _with_key(case: Object, tally: _Tally, name: str) -> _Tally:
    if not case.counts:
        return tally
    count = tally.count + 1 if case.high < inf else min(tally.count + 1, case.low)
    return _Tally(count, tuple(names for names in tally.unmet if name in names))


def _tallies(case: Object, names: list[str]) -> list[list[_Tally]] | None:
    """The tallies that can arise before each named key and after the last; None if too many."""
    tallies = [[_Tally(0, case.beyond)]]
    if not case.counts:
        return tallies * (len(names) + 1)
    for name in names:
        written = [_with_key(case, tally, name) for tally in tallies[-1] if tally.count < case.high]
        tallies.append(list(dict.fromkeys(written if name in case.required else tallies[-1] + written)))
        if len(tallies) * (len(tallies[-1]) - 1) > _MAX_TALLIES:
            return None
    return tallies


def _contents(
    case: Object,
    members: dict[str, Symbol],
    extra: Symbol | None,
    tallies: list[list[_Tally]],
    writer: Writer,
) -> Symbols | None:
    """One member or more, and the closing brace. Built from the last key back to the first."""
    marks, required = writer.marks, set(case.required)
    # For each tally: the symbols from the next member on, and the symbols after the previous one.
    onward: dict[_Tally, Symbols | None] = {}
    after: dict[_Tally, Symbols | None] = {}
    more = None if extra is None else writer.rule([(marks.comma, extra)])
    for tally in tallies[-1]:
        least, most = max(case.low - tally.count, bool(tally.unmet)), case.high - tally.count
        if more is None or extra is None or most < max(least, 1):
            onward[tally], after[tally] = None, None if least else (marks.close_object,)
        else:
            onward[tally] = (extra, Loop(more, max(least - 1, 0), most - 1), marks.close_object)
            after[tally] = (Loop(more, least, most), marks.close_object)
    may_close = True
    for (name, value), before in zip(reversed(members.items()), reversed(tallies[:-1]), strict=True):
        checkpoint()
        may_close &= name not in required
        skipping, rests = onward, after
        onward, after = {}, {}
        for tally in before:
            rest = rests[_with_key(case, tally, name)] if tally.count < case.high else None
            written = None if rest is None else (quote(name), marks.colon, value, *rest)
            symbols = onward[tally] = _either(writer, written, None if name in required else skipping[tally])
            closes = may_close and tally.count >= case.low and not tally.unmet
            continued = None if symbols is None else (marks.comma, *symbols)
            after[tally] = _either(writer, continued, (marks.close_object,) if closes else None)
    return onward[tallies[0][0]]


def _either(writer: Writer, first: Symbols | None, second: Symbols | None) -> Symbols | None:
    return (writer.rule([first, second]),) if first and second else first or second


def _extra_member(case: Object, names: list[str], writer: Writer) -> Symbol | None:
    """A member whose key the schema does not name, if there can be one."""
    if case.is_closed or (writer.style.closed_objects and case.properties and not case.others):
        return None
    if not names and case.names is ANYTHING and not any(keys.patterns for keys in case.others):
        keys = [(string_term(STRING), join(*(keys.unmatched for keys in case.others)))]
    else:
        named = alt(map(quote, names))
        classes = _key_classes(case, writer)
        keys = [(both([quoted(term)], named), slot) for term, slot in classes or ()]
        if classes is None or not all(writer.can_match(key) for key, _ in keys):
            writer.relax((*(keys.pointer for keys in case.others), *case.name_pointers))
            keys = [(both([quoted(ANYTHING)], named), ())]
        # Finitely many names cannot exhaust an endless class.
        keys = [(key, slot) for key, slot in keys if key.longest == inf or not is_empty(key)]
    values = [(key, writer.value(slot)) for key, slot in keys]
    options: list[Symbols] = [
        (key, writer.marks.colon, value) for key, value in values if value is not NOTHING
    ]
    return writer.rule(options) if options else None


def _key_classes(case: Object, writer: Writer) -> list[tuple[Term, Slot]] | None:
    """Splits the unnamed keys by the patterns that they match; None if there are too many parts."""
    classes: list[tuple[Term, Slot]] = [] if is_empty(case.names) else [(case.names, ())]
    for keys in case.others:
        parts = [(term, slot, False) for term, slot in classes]
        for pattern, wanted in keys.patterns:
            inside = [(both([term, pattern]), join(slot, wanted), True) for term, slot, _ in parts]
            outside = [(both([term], pattern), slot, matched) for term, slot, matched in parts]
            parts = [part for part in inside + outside if FALSE not in part[1] and not is_empty(part[0])]
            if len(parts) > _MAX_KEY_CLASSES:
                return None
        closes = writer.style.closed_objects and not any(other.is_stated for other in case.others)
        unmatched = (FALSE,) if closes else keys.unmatched
        classes = [(term, slot if matched else join(slot, unmatched)) for term, slot, matched in parts]
    return [(term, slot) for term, slot in classes if FALSE not in slot]
