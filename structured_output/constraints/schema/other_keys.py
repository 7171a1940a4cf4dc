"""The rule for a member whose key the schema does not name."""

from __future__ import annotations

from math import inf

from structured_output.constraints.schema.cases import STRING, Object, OtherKeys, Slot, join
from structured_output.constraints.schema.context import Context
from structured_output.constraints.schema.document import FALSE
from structured_output.constraints.schema.strings import quote, quoted, string_term
from structured_output.language.rules import Symbol
from structured_output.language.search import all_texts, is_empty
from structured_output.language.terms import ANYTHING, NOTHING, Term, alt, both

_MAX_KEY_CLASSES = 24
_MAX_LISTED_KEYS = 1_000


def other_member(case: Object, names: list[str], context: Context) -> Symbol | None:
    """None if there can be no such member."""
    if is_closed(case, context):
        return None
    if not names and case.names is ANYTHING and not any(keys.patterns for keys in case.others):
        keys = [(string_term(STRING), join(*(keys.unmatched for keys in case.others)))]
    elif case.names is ANYTHING and not case.others:
        keys = [(both([quoted(ANYTHING)], alt(map(quote, names))), ())]
    else:
        named = alt(map(quote, names))
        classes = key_classes(case, context)
        keys = [(both([quoted(term)], named), slot) for term, slot in classes or ()]
        if classes is None or not all(context.can_match(key) for key, _ in keys):
            context.relax((*(keys.pointer for keys in case.others), *case.name_pointers))
            keys = [(both([quoted(ANYTHING)], named), ())]
        # Finitely many names cannot exhaust an endless class.
        keys = [(key, slot) for key, slot in keys if key.longest == inf or not is_empty(key)]
    values = [(key, context.value(slot)) for key, slot in keys]
    options: list[tuple[Symbol, ...]] = [
        (key, context.marks.colon, value) for key, value in values if value is not NOTHING
    ]
    return context.rule(options) if options else None


def with_few_keys_named(case: Object, context: Context) -> Object:
    """Masks can stop a key from repeating only if it has a name. So a small class of keys is listed."""
    if case.names is ANYTHING and not case.others:
        return case
    terms = [case.names, *(term for keys in case.others for term, _ in keys.patterns)]
    if all(term.longest == inf for term in terms) or is_closed(case, context):
        return case
    classes = key_classes(case, context)
    if classes is None:
        return case
    properties = dict(case.properties) | {name: case.slot(name) for name in case.required}
    room = int(min(_MAX_LISTED_KEYS, context.limits.max_properties - len(properties)))
    listed: list[str] = []
    is_complete = True
    for term, _ in classes:
        names = all_texts(term, room - len(listed))
        listed += [name for name in names or () if name not in properties]
        is_complete &= names is not None
    if not listed:
        return case
    properties |= {name: case.slot(name) for name in listed}
    closing = (OtherKeys((), (FALSE,), ""),) if is_complete else ()
    return case._replace(properties=properties, others=case.others + closing, listed=frozenset(listed))


def is_closed(case: Object, context: Context) -> bool:
    return case.is_closed or (context.style.closed_objects and case.has_list and not case.others)


def key_classes(case: Object, context: Context) -> list[tuple[Term, Slot]] | None:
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
        closes = context.style.closed_objects and not any(other.is_stated for other in case.others)
        unmatched = (FALSE,) if closes else keys.unmatched
        classes = [(term, slot if matched else join(slot, unmatched)) for term, slot, matched in parts]
    classes = [(term, slot) for term, slot in classes if FALSE not in slot]
    avoided = alt(keys.avoided for keys in case.others)
    if avoided is NOTHING:
        return classes
    narrowed = [(both([term], avoided), slot) for term, slot in classes]
    # The style gives way where it leaves no key.
    return [(term, slot) for term, slot in narrowed if not is_empty(term)] or classes
