"""The ways in which a value can break a case."""

from __future__ import annotations

from math import inf

from structured_output.constraints.schema.cases import (
    Array,
    Case,
    Contains,
    Negated,
    Number,
    Object,
    OtherKeys,
    Slot,
    String,
)
from structured_output.constraints.schema.document import FALSE
from structured_output.language.terms import ANYTHING, alt, both, literal


def violations(case: Case, within: Case, blame: str) -> list[Case] | None:
    """Cases whose union, met with `within`, is `within` less `case`. None if there are no such cases."""
    if case.loose:
        return None
    if isinstance(case, Number) and isinstance(within, Number):
        return _number(case, within)
    if isinstance(case, String):
        return _string(case, blame)
    if isinstance(case, Array) and isinstance(within, Array):
        return _array(case, within, blame)
    if isinstance(case, Object) and isinstance(within, Object):
        return _object(case, within, blame)
    return []


def _number(case: Number, within: Number) -> list[Case] | None:
    if case.among is not None:
        return [Number(excluded=case.among)]
    if within.among is not None:
        others = tuple(value for value in within.among if not case.holds(value))
        return [Number(among=others)] if others else []
    if case.steps or case.decimals:
        return None
    found: list[Case] = [Number(among=case.excluded)] if case.excluded else []
    if case.low > -inf:
        found.append(Number(high=case.low, excluded=(case.low,)))
    if case.high < inf:
        found.append(Number(low=case.high, excluded=(case.high,)))
    if case.whole is not None:
        found.append(Number(whole=not case.whole))
    return found


def _string(case: String, blame: str) -> list[Case]:
    found: list[Case] = [String(high=case.low - 1, lengths=(blame,))] if case.low else []
    if case.high < inf:
        found.append(String(low=int(case.high) + 1, lengths=(blame,)))
    if case.among is not None or case.shapes:
        inside = alt(map(literal, case.among)) if case.among else both(term for term, _ in case.shapes)
        found.append(String(shapes=((both([], inside), blame),)))
    return found


def _array(case: Array, within: Array, blame: str) -> list[Case] | None:
    if case.unique and not within.unique:
        return None
    found: list[Case] = [Array(high=case.low - 1)] if case.low else []
    if case.high < inf:
        found.append(Array(low=int(case.high) + 1))
    for index, slot in enumerate(case.prefix):
        if not _implies(within.item(index), slot):
            found.append(Array((*[()] * index, (Negated(slot, blame),)), low=index + 1))
    later = [*within.prefix[len(case.prefix) :], within.rest]
    if case.high > len(case.prefix) and not all(_implies(slot, case.rest) for slot in later):
        if FALSE in case.rest:
            found.append(Array(low=len(case.prefix) + 1))
        elif case.prefix:
            return None
        else:
            found.append(Array(contains=(Contains((Negated(case.rest, blame),), 1, inf, blame),)))
    for wanted in case.contains:
        if (wanted.low, wanted.high) != (1, inf):
            return None
        found.append(Array(rest=(Negated(wanted.slot, blame),)))
    return found


def _object(case: Object, within: Object, blame: str) -> list[Case] | None:
    found = _other_keys(case, within, blame)
    if found is None or case.names not in (ANYTHING, within.names):
        return None
    if case.low:
        found.append(Object(high=case.low - 1, counts=(blame,)))
    if case.high < inf:
        found.append(Object(low=int(case.high) + 1, counts=(blame,)))
    for names in case.beyond:
        found.append(Object(dict.fromkeys(sorted(names), ()), others=(OtherKeys((), (FALSE,), blame),)))
    found += [Object({name: (FALSE,)}) for name in case.required if name not in within.required]
    for name in case.properties if case.is_closed else case.properties | within.properties:
        if not _implies(within.slot(name), slot := case.slot(name)):
            found.append(Object({name: (Negated(slot, blame),)}, (name,)))
    return found


def _other_keys(case: Object, within: Object, blame: str) -> list[Case] | None:
    """The ways to break `case` with a key that it does not name."""
    if case.is_closed:
        names = case.properties
        return [Object(dict.fromkeys(names, ()), beyond=(frozenset(names),), counts=(blame,))]
    strict = [keys for keys in case.others if keys.unmatched or any(slot for _, slot in keys.patterns)]
    return [] if within.is_closed or set(strict) <= set(within.others) else None


def _implies(known: Slot, wanted: Slot) -> bool:
    return FALSE in known or all(schema in known for schema in wanted)
