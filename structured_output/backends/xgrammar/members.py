"""An object's members as plain rules, one for each set of written keys, since xgrammar has no other state.

That takes too many rules unless only a few keys can move, so larger objects get fewer orders.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from math import inf

from structured_output.backends.objects import cannot_count
from structured_output.language.members import Layout, Members, Next, Symbols
from structured_output.language.rules import Loop, Rule
from structured_output.language.search import TooLargeError

_MAX_MOVABLE = 4
_MAX_COUNTED_STATES = 2_000


def fit_members(layout: Layout) -> Rule:
    """The first that is small enough: the orders asked for, required keys in order, each key in its place."""
    # The keys of a set have no order of their own, so they had better repeat than keep a place.
    # But a repeat would count towards a minimum.
    if _count_movable(layout) > _MAX_MOVABLE and layout.least_extras <= 1:
        keys = [key._replace(repeats=True) if key.is_of_a_set else key for key in layout.keys]
        layout = replace(layout, keys=keys)
    ordered = replace(layout, is_ordered=True)
    for candidate, in_place in ((layout, False), (ordered, False), (ordered, True)):
        if in_place or _count_movable(candidate) <= _MAX_MOVABLE:
            with suppress(TooLargeError):
                return _MemberSpeller(candidate, in_place=in_place).rule()
    raise cannot_count("xgrammar", layout)


def _count_movable(layout: Layout) -> int:
    return sum(not key.repeats and not (key.is_required and layout.is_ordered) for key in layout.keys)


class _MemberSpeller:
    """With `in_place`, a key that is passed over counts as written, so it cannot come later."""

    def __init__(self, layout: Layout, *, in_place: bool) -> None:
        self._layout = layout
        self._in_place = in_place
        self._named = [index for index, key in enumerate(layout.keys) if not key.repeats]
        self._unnamed = [index for index, key in enumerate(layout.keys) if key.repeats]
        self._rules: dict[Members, Rule] = {}
        self._todo: list[Members] = []

    def rule(self) -> Rule:
        """Raises TooLargeError if counting makes too many states."""
        root = self._rule_for(Members(self._layout))
        for state in self._todo:
            if self._layout.is_counted and len(self._todo) > 2 * (_MAX_COUNTED_STATES + len(self._named)):
                raise TooLargeError
            spell = self._members if state.next is Next.MEMBER else self._members_or_close
            self._rules[state].options = spell(state)
        return root

    def _rule_for(self, state: Members) -> Rule:
        if state not in self._rules:
            self._rules[state] = Rule()
            self._todo.append(state)
        return self._rules[state]

    def _members_or_close(self, state: Members) -> list[Symbols]:
        layout = self._layout
        member = self._rule_for(state._replace(next=Next.MEMBER))
        options = [(member,) if state.next is Next.FIRST else (layout.separator, member)]
        if state.may_close:
            options.append(state.close)
        repeats = [
            index for index in self._unnamed if state.may_take(index) and self._is_steady(state, index)
        ]
        if state.next is Next.FIRST:
            return options + [self._taking(state, index) for index in repeats]
        if not repeats:
            return options
        again = Rule((layout.separator, *layout.keys[index].symbols) for index in repeats)
        return [(Loop(again), Rule(options))]

    def _members(self, state: Members) -> list[Symbols]:
        """Without the repeats that change nothing."""
        named = (index for index in self._named if not state.written >> index & 1)
        counted = [index for index in self._unnamed if not self._is_steady(state, index)]
        if not self._in_place:
            return [self._taking(state, index) for index in (*named, *counted) if state.may_take(index)]
        first = next(named, None)
        if first is None:
            return [self._last_members(state, index) for index in counted if state.may_take(index)]
        options = [self._taking(state, first)] if state.may_take(first) else []
        if not self._layout.keys[first].is_required:
            options.append((self._rule_for(state._replace(written=state.written | 1 << first)),))
        return options

    def _last_members(self, state: Members, index: int) -> Symbols:
        """Only unnamed keys are left, and a loop counts those with no rule for each count."""
        layout = self._layout
        symbols = self._layout.keys[index].symbols
        least, most = layout.least_extras - state.extras, layout.most_extras - state.extras
        if most == inf and least <= 1:
            return self._taking(state, index)
        again = Loop(Rule([(layout.separator, *symbols)]), max(least - 1, 0), most - 1)
        return (*symbols, again, *layout.close)

    def _taking(self, state: Members, index: int) -> Symbols:
        return (*self._layout.keys[index].symbols, self._rule_for(state.after(index)))

    def _is_steady(self, state: Members, index: int) -> bool:
        return state.after(index) == state._replace(next=Next.SEPARATOR)
