"""The members of an object or array in a tool-call style, without the brackets.

Limits on an object's size, `uniqueItems` and `contains` are left to the final check.
"""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING, NamedTuple

from structured_output.constraints.schema.cases import Array, Object, Slot
from structured_output.constraints.schema.document import FALSE, Node, shorten
from structured_output.constraints.schema.objects import key_orders
from structured_output.constraints.schema.other_keys import is_closed, key_classes
from structured_output.errors import StructuredOutputError
from structured_output.language.rules import Loop, Rule, Symbol
from structured_output.language.search import is_empty
from structured_output.language.terms import BLANK, Term, alt, both, chars, literal, one_of, repeat

if TYPE_CHECKING:
    from structured_output.constraints.tags.arguments import ArgumentWriter

# These styles have no escapes, so a key that the schema does not name keeps to harmless characters.
OTHER_KEY = repeat(alt([one_of("_-.$"), chars([(48, 57), (65, 90), (97, 122), (0xC0, 0x10FFFF)])]), 1)
_MAX_MOVABLE = 3


class _Place(NamedTuple):
    position: int
    """Among the named keys."""
    passed: tuple[str, ...]
    """The optional keys before it that may still come."""
    is_first: bool


def object_members(case: Object, writer: ArgumentWriter) -> Rule:
    named, others = _named(case, writer), _others(case, writer)
    if case.low > len(case.required) or case.beyond or case.high < (inf if others else len(named)):
        writer.relax(case.counts)
    return writer.rule([(_in_order(case, order, others, writer),) for order in key_orders(case, named)])


def _in_order(case: Object, named: dict[str, Symbol], others: list[Symbol], writer: ArgumentWriter) -> Rule:
    """Named keys in order, then any others. As in JSON, a few optional keys may also come late."""
    names = list(named)
    are_movable = len(names) - len(case.required) <= _MAX_MOVABLE
    places = [_Place(0, (), True)]
    rules = {places[0]: writer.rule([])}

    def rule_at(place: _Place) -> Rule:
        if place not in rules:
            rules[place] = writer.rule([])
            places.append(place)
        return rules[place]

    for place in places:
        position, passed, is_first = place
        options = rules[place].options
        name = names[position] if position < len(names) else None
        if name is not None and name not in case.required:
            options.append((rule_at(_Place(position + 1, (*passed, name) * are_movable, is_first)),))
            if are_movable:
                continue
        steps = [(named[late], position, tuple(key for key in passed if key != late)) for late in passed]
        if name is None:
            options.append((BLANK,))
            steps += [(other, position, passed) for other in others]
        else:
            steps.append((named[name], position + 1, passed))
        lead = () if is_first or writer.separator is BLANK else (writer.separator,)
        options += [(*lead, member, rule_at(_Place(to, left, False))) for member, to, left in steps]
    return rules[places[0]]


def array_members(case: Array, writer: ArgumentWriter) -> Rule:
    writer.relax(case.unique * (case.high > 1) + tuple(wanted.pointer for wanted in case.contains))
    lead = () if writer.separator is BLANK else (writer.separator,)
    fixed = int(min(max(len(case.prefix), 1), case.high))
    rest = writer.rule([(BLANK,)])
    if case.high > fixed:
        more = writer.rule([(*lead, writer.item(case.rest))])
        rest.options = [(Loop(more, max(case.low - fixed, 0), case.high - fixed),)]
    for index in reversed(range(fixed)):
        item = (*lead * (index > 0), writer.item(case.item(index)), rest)
        rest = writer.rule([item] if index < case.low else [item, (BLANK,)])
    return rest


def _named(case: Object, writer: ArgumentWriter) -> dict[str, Symbol]:
    names = case.properties | dict.fromkeys(case.required)
    writer.limits.check("max_properties", len(names), "the number of properties in one object")
    members = {}
    for name in names:
        slot = case.slot(name)
        if FALSE not in slot and (not writer.writable_key.fullmatch(name) or writer.banned.matches(name)):
            pointer = next((node.pointer for node in slot if isinstance(node, Node)), writer.schema.pointer)
            raise _unwritable(pointer, f"the key {shorten(name)!r}")
        members[name] = writer.member(literal(name), slot)
    return members


def _others(case: Object, writer: ArgumentWriter) -> list[Symbol]:
    """A member for each class of unnamed keys."""
    if is_closed(case, writer):
        return []
    if not writer.takes_other_keys:
        for keys in case.others:
            if keys.patterns or keys.unmatched:
                raise _unwritable(keys.pointer, "a key that the schema does not name")
        return []
    unnamed = both([OTHER_KEY], alt([*map(literal, (*case.properties, *case.required)), writer.banned]))
    classes = key_classes(case, writer)
    found: list[tuple[Term, Slot]] = [(both([unnamed, term]), slot) for term, slot in classes or ()]
    if classes is None or not all(writer.can_match(key) for key, _ in found):
        writer.relax((*(keys.pointer for keys in case.others), *case.name_pointers))
        found = [(unnamed, ())]
    return [writer.member(key, slot) for key, slot in found if not is_empty(key)]


def _unwritable(pointer: str, what: str) -> StructuredOutputError:
    return StructuredOutputError(f"unsupported schema at {shorten(pointer)}: this style cannot write {what}")
