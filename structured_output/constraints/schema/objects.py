"""The members of an object, in whichever style its keys and values are written."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

from structured_output.constraints.schema.cases import Case, Object, join
from structured_output.constraints.schema.context import Context
from structured_output.constraints.schema.document import FALSE
from structured_output.language.freezing import MAX_NEEDS
from structured_output.language.members import Key, Layout, Members, Symbols
from structured_output.language.rules import Loop
from structured_output.language.terms import NOTHING, Term


class Marks(NamedTuple):
    separator: Term
    close: Symbols
    close_empty: Symbols


def names_of(case: Object, context: Context) -> list[str]:
    names = list(case.properties | dict.fromkeys(case.required))
    context.limits.check("max_properties", len(names), "the number of properties in one object")
    return names


def member_options(
    case: Object, named: dict[str, Symbols], unnamed: Symbols | None, marks: Marks, context: Context
) -> list[Symbols]:
    """The ways to write the members and then close. `named` and `unnamed` spell one member each."""
    named = {name: symbols for name, symbols in named.items() if NOTHING not in symbols}
    required = set(case.required)
    if not required <= named.keys():
        return []
    least, most = max(case.low - len(required), 0), case.high - len(required)
    if unnamed is None and most >= len(named) - len(required):
        most = inf
    if unnamed is not None and least > 1:
        # An unnamed key may be repeated, and the repeats count once.
        context.relax(tuple(pointer for pointer in case.counts if not pointer.endswith("/maxProperties")))
    # For each of these sets, some key must be outside it.
    beyond = [names for names in case.beyond if required <= names]
    if beyond and most == 0:
        return []
    if len(beyond) > 1 and most < inf:
        context.relax(case.counts)
        beyond = []
    if unnamed is not None and not named:
        return _only_unnamed(unnamed, max(least, 1) if beyond else least, most, marks, context)
    if len(beyond) > MAX_NEEDS:
        context.relax(case.counts)
        beyond = []

    def meets(name: str | None) -> int:
        return sum(1 << bit for bit, names in enumerate(beyond) if name not in names)

    key_order = context.style.key_order
    is_ordered = key_order != "any"
    extras_are_free = key_order == "required"

    def key(name: str) -> Key:
        if name in required:
            return Key(named[name], is_required=True)
        needs_met = meets(name) if beyond else 0
        return Key(
            named[name], meets=needs_met, may_come_early=extras_are_free, is_of_a_set=name in case.listed
        )

    options: list[Symbols] = []
    for order in _orders(case, list(named), context):
        keys = [key(name) for name in order]
        if unnamed is not None:
            # A model that may invent keys from the start is never shown the required ones, and may not end.
            # So unnamed keys come early only if the schema asks for them.
            may_come_early = extras_are_free and bool(case.others)
            keys.append(Key(unnamed, repeats=True, meets=meets(None), may_come_early=may_come_early))
        context.count_rules(len(keys))
        options.append((Members(Layout(keys, is_ordered, *marks, least, most, meets(None))),))
    return options


def _only_unnamed(member: Symbols, least: int, most: float, marks: Marks, context: Context) -> list[Symbols]:
    """With no key to keep track of, a loop does."""
    options = [] if least else [marks.close_empty]
    if most > 0:
        more = context.rule([(marks.separator, *member)])
        options.append((*member, Loop(more, max(least - 1, 0), most - 1), *marks.close))
    return options


def _orders(case: Object, names: list[str], context: Context) -> list[list[str]]:
    """Where a serializer has sorted `properties`, only `required` still shows the author's order."""
    required = list(case.required)
    if context.style.key_order == "any" or required == sorted(required) or names != sorted(names):
        return [names]
    return [names, list(dict.fromkeys(required + names))]


def with_all_keys(cases: list[Case]) -> list[Case]:
    """`cases` for `require_all`. A key is left out only where the schema has no way to have them all."""
    objects = [case for case in cases if isinstance(case, Object)]
    writable = {name for case in objects if not _ruled_out(case) for name in case.declared}
    kept: list[Case] = []
    for case in cases:
        if not isinstance(case, Object):
            kept.append(case)
            continue
        ruled_out = _ruled_out(case)
        wanted = {*case.declared, *case.required} - (ruled_out - set(case.required))
        if (ruled_out and ruled_out <= writable) or len(wanted) > case.high:
            continue
        if wanted != set(case.required):
            in_order = tuple(name for name in case.properties if name in wanted)
            case = case._replace(required=join(in_order, case.required))
        kept.append(case)
    return kept


def _ruled_out(case: Object) -> set[str]:
    return {name for name in case.declared if FALSE in case.slot(name)}
