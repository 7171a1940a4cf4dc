"""The rules for an object: its named keys in order, and any others once the required ones are written."""

from __future__ import annotations

from itertools import combinations
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from structured_output.constraints.schema.cases import Object
from structured_output.constraints.schema.other_keys import other_member
from structured_output.constraints.schema.strings import quote
from structured_output.language.rules import Loop, Symbol
from structured_output.language.terms import NOTHING, literal
from structured_output.pacing import checkpoint

if TYPE_CHECKING:
    from structured_output.constraints.schema.writer import Writer

Symbols = tuple[Symbol, ...]

_MAX_MOVABLE = 3
_MAX_TALLIES = 2_000


class _Tally(NamedTuple):
    """What the keys so far mean for the limits on the object as a whole."""

    size: int
    unmet: tuple[frozenset[str], ...]


_UNCOUNTED = _Tally(0, ())


def object_options(case: Object, writer: Writer) -> list[Symbols]:
    names = list(case.properties | dict.fromkeys(case.required))
    writer.limits.check("max_properties", len(names), "the number of properties in one object")
    values = {name: writer.value(case.slot(name)) for name in names}
    if any(values[name] is NOTHING for name in case.required):
        return []
    extra = other_member(case, names, writer)
    members: dict[str, Symbol] = {name: value for name, value in values.items() if value is not NOTHING}
    if case.low <= len(case.required):
        case = case._replace(low=0)
    if extra is None and case.high >= len(members):
        case = case._replace(high=inf)
    if extra is not None and case.low > len(case.required) + 1:
        # An unnamed key may be repeated, and the repeats count once.
        writer.relax(tuple(pointer for pointer in case.counts if not pointer.endswith("/maxProperties")))
    if not (case.low or case.beyond or case.high < inf):
        case = case._replace(counts=())
    if case.counts and (tallies := _tallies(case, list(members))):
        contents = _contents(case, members, extra, (), tallies, writer)
    else:
        writer.relax(case.counts)
        case = case._replace(low=0, high=inf, beyond=(), counts=())
        contents = []
        others = (
            () if extra is None else (writer.rule([(Loop(writer.rule([(writer.marks.comma, extra)])),)]),)
        )
        for order in key_orders(case, members):
            if len(members) - len(case.required) > _MAX_MOVABLE:
                contents += _contents(case, order, extra, others, [[_UNCOUNTED]] * (len(members) + 1), writer)
            else:
                contents += _with_late_keys(case, order, extra, others, writer)
    if not (case.required or case.low or case.beyond):
        contents.append((literal("}"),))
    return [(writer.marks.open_object, *symbols) for symbols in contents]


def key_orders(case: Object, members: dict[str, Symbol]) -> list[dict[str, Symbol]]:
    """Where a serializer has sorted `properties`, only `required` still shows the author's order."""
    required = list(case.required)
    if required == sorted(required) or list(members) != sorted(members):
        return [members]
    return [members, {name: members[name] for name in required} | members]


def _with_key(case: Object, tally: _Tally, name: str) -> _Tally:
    if not case.counts:
        return tally
    size = tally.size + 1 if case.high < inf else min(tally.size + 1, case.low)
    return _Tally(size, tuple(names for names in tally.unmet if name in names))


def _tallies(case: Object, names: list[str]) -> list[list[_Tally]] | None:
    """The tallies that can arise before each named key and after the last; None if too many."""
    tallies = [[_Tally(0, case.beyond)]]
    for name in names:
        written = [_with_key(case, tally, name) for tally in tallies[-1] if tally.size < case.high]
        tallies.append(list(dict.fromkeys(written if name in case.required else tallies[-1] + written)))
        if len(tallies) * (len(tallies[-1]) - 1) > _MAX_TALLIES:
            return None
    return tallies


def _contents(
    case: Object,
    members: dict[str, Symbol],
    extra: Symbol | None,
    others: Symbols,
    tallies: list[list[_Tally]],
    writer: Writer,
) -> list[Symbols]:
    """The ways to write one member or more and the closing brace, built from the last key back.

    `others` is any number of unnamed members. If keys are counted it is empty, and they come last.
    """
    marks, required = writer.marks, set(case.required)
    # For each tally: the symbols from the next member on, and the symbols after the previous one.
    onward: dict[_Tally, Symbols | None] = {}
    after: dict[_Tally, Symbols | None] = {}
    for tally in tallies[-1]:
        onward[tally], after[tally] = _last_members(case, tally, extra if case.counts else None, writer)
    if others:
        after[_UNCOUNTED] = (*others, marks.close_object)
    may_close = True
    for (name, value), before in zip(reversed(members.items()), reversed(tallies[:-1]), strict=True):
        checkpoint()
        may_close &= name not in required
        skipping, rests = onward, after
        onward, after = {}, {}
        for tally in before:
            rest = rests[_with_key(case, tally, name)] if tally.size < case.high else None
            written = None if rest is None else (quote(name), marks.colon, value, *rest)
            symbols = onward[tally] = _either(writer, written, None if name in required else skipping[tally])
            closes = may_close and tally.size >= case.low and not tally.unmet
            continued = None if symbols is None else (marks.comma, *symbols)
            either = _either(writer, continued, (marks.close_object,) if closes else None)
            after[tally] = others + either if either and closes else either
    first = tallies[0][0]
    starts = [onward[first], (extra, *(after[first] or ())) if extra and others and may_close else None]
    return [symbols for symbols in starts if symbols]


def _with_late_keys(
    case: Object, members: dict[str, Symbol], extra: Symbol | None, others: Symbols, writer: Writer
) -> list[Symbols]:
    """Like `_contents`, but an optional key that was passed over may still come later, once."""
    marks = writer.marks
    required: list[str] = []
    optional: list[list[str]] = [[]]  # The optional keys that are in reach after each required one.
    for name in members:
        if name in case.required:
            required.append(name)
            optional.append(optional[-1][:])
        else:
            optional[-1].append(name)
    after: dict[tuple[int, frozenset[str]], Symbols] = {}

    def onward(done: int, used: frozenset[str]) -> list[Symbols]:
        steps = [(name, done, used | {name}) for name in optional[done] if name not in used]
        steps += [(name, done + 1, used) for name in required[done : done + 1]]
        return [(quote(name), marks.colon, members[name], *after[n, keys]) for name, n, keys in steps]

    for done in range(len(required), -1, -1):
        checkpoint()
        is_last = done == len(required)
        for size in range(len(optional[done]), -1, -1):
            for used in map(frozenset, combinations(optional[done], size)):
                options = [(marks.comma, *symbols) for symbols in onward(done, used)]
                options += [(marks.close_object,)] * is_last
                symbols = options[0] if len(options) == 1 else (writer.rule(options),)
                after[done, used] = others + symbols if is_last else symbols
    starts = onward(0, frozenset())
    return starts if required or extra is None else [*starts, (extra, *after[0, frozenset()])]


def _last_members(
    case: Object, tally: _Tally, extra: Symbol | None, writer: Writer
) -> tuple[Symbols | None, Symbols | None]:
    """What follows the named keys: starting with a member, and starting after one."""
    close = writer.marks.close_object
    least, most = max(case.low - tally.size, int(bool(tally.unmet))), case.high - tally.size
    if extra is None or most < max(least, 1):
        return None, None if least else (close,)
    more = writer.rule([(writer.marks.comma, extra)])
    return (extra, Loop(more, max(least - 1, 0), most - 1), close), (Loop(more, least, most), close)


def _either(writer: Writer, first: Symbols | None, second: Symbols | None) -> Symbols | None:
    return (writer.rule([first, second]),) if first and second else first or second
