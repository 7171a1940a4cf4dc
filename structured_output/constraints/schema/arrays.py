"""The rules for an array."""

from __future__ import annotations

from functools import cache
from math import inf

from structured_output.constraints.schema.cases import Array, Constant, Negated, Number, String, join
from structured_output.constraints.schema.context import Context
from structured_output.constraints.schema.numbers import listed_number
from structured_output.constraints.schema.strings import quote
from structured_output.language.rules import Loop, Symbol
from structured_output.language.terms import NOTHING, Term, alt, literal

Options = list[tuple[Symbol, ...]]

_MAX_UNIQUE = 8
_MAX_COUNTED = 400


def array_options(case: Array, context: Context) -> Options:
    contents: Options | None = None
    if len(case.contains) == 1:
        contents = _containing(case, context)
    elif case.unique and not case.contains:
        contents = _unique(case, context)
    if case.high > 1 and (contents is None or case.contains):
        context.relax(case.unique)
    if contents is None:
        context.relax(tuple(wanted.pointer for wanted in case.contains))
        contents = _listed(case, context)
    if case.low == 0 and not any(wanted.low for wanted in case.contains):
        contents.append((literal("]"),))
    return [(context.marks.open_array, *option) for option in contents]


def _listed(case: Array, context: Context) -> Options:
    """One item or more, and the closing bracket."""
    if case.high == 0:
        return []
    comma, close = context.marks.comma, context.marks.close_array
    fixed = int(min(max(len(case.prefix), 1), case.high))
    tail: tuple[Symbol, ...] = (close,)
    if case.high > fixed:
        more = context.rule([(comma, context.value(case.rest))])
        tail = (Loop(more, max(case.low - fixed, 0), case.high - fixed), close)
    for index in reversed(range(1, fixed)):
        tail = (comma, context.value(case.item(index)), *tail)
        if index >= case.low:
            tail = (context.rule([tail, (close,)]),)
    return [(context.value(case.item(0)), *tail)]


def _unique(case: Array, context: Context) -> Options | None:
    """Items from a short list, with one rule for each set of values that are still unused."""
    values: dict[object, Term] = {}
    for item in context.solver.cases(case.rest):
        if isinstance(item, Constant):
            values[(item.text,)] = literal(item.text)
        elif isinstance(item, String) and item.among:
            values |= {value: quote(value) for value in item.among}
        elif isinstance(item, Number) and item.among:
            for number in item.among:
                values[number] = alt([values.get(number, NOTHING), listed_number(number, item.whole)])
        else:
            return None
        context.relax(item.loose)
    if case.prefix or len(values) > _MAX_UNIQUE:
        return None

    def items(unused: tuple[Term, ...]) -> Options:
        if len(values) - len(unused) >= case.high:
            return []
        return [(term, after(tuple(other for other in unused if other is not term))) for term in unused]

    @cache
    def after(unused: tuple[Term, ...]) -> Symbol:
        close = context.marks.close_array if len(values) - len(unused) >= case.low else NOTHING
        return context.rule([(close,), *((context.marks.comma, *option) for option in items(unused))])

    return items(tuple(values.values()))


def _containing(case: Array, context: Context) -> Options | None:
    """One rule for each count of items and of matches so far, up to where the counts stop mattering."""
    [wanted] = case.contains
    last_index = int(case.high if case.high < inf else max(case.low, len(case.prefix), 1))
    last_count = int(wanted.high if wanted.high < inf else wanted.low)
    if (last_index + 1) * (last_count + 1) > _MAX_COUNTED:
        return None
    marks = context.marks
    # With no upper limit a match may go uncounted, so no negation is needed.
    unmatched = (Negated(wanted.slot, wanted.pointer),) if wanted.high < inf else ()
    after = {(i, n): context.rule([]) for i in range(1, last_index + 1) for n in range(last_count + 1)}

    def items(index: int, count: int) -> Options:
        if index >= case.high:
            return []
        slot, following = case.item(index), min(index + 1, last_index)
        options: Options = [(context.value(join(slot, unmatched)), after[following, count])]
        if count < last_count:
            options.append((context.value(join(slot, wanted.slot)), after[following, count + 1]))
        return options

    for (index, count), rule in after.items():
        rule.options = [(marks.comma, *option) for option in items(index, count)]
        if index >= case.low and count >= wanted.low:
            rule.options.append((marks.close_array,))
    return items(0, 0)
