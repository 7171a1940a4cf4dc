"""An object's members as llguidance's parametric rules, which carry 64 bits of state.

The bits are, from the lowest: one for each required key, one for each tracked extra, the needs that are
met, and a count of extras. `Members.may_take` and `may_close` say what the conditions here must mean.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import inf

from structured_output.backends.objects import cannot_count
from structured_output.language.members import Key, Layout, Members, Symbols
from structured_output.language.rules import Rule

_BITS = 64
_TRUE = "true"
_FALSE = "false"
# llguidance refuses a rule that ignores its state, and inlines one with no condition, which loses the state.
_ALWAYS = "ge(_,0)"


def fit_members(layout: Layout) -> Members:
    """Extras for which there is no bit may repeat. Required keys come in blocks of 64."""
    required = layout.required.bit_count()
    spare = _BITS - required - layout.needs.bit_length() - _counter_bits(layout)
    if spare < 0:
        if layout.is_counted:
            raise cannot_count("guidance", layout)
        return _in_blocks(layout)
    tracked = [index for index, key in enumerate(layout.keys) if not key.is_required and not key.repeats]
    if len(tracked) <= spare:
        return Members(layout)
    if layout.least_extras > 1:  # A repeat would count towards the minimum.
        raise cannot_count("guidance", layout)
    keys = list(layout.keys)
    for index in tracked[spare:]:
        keys[index] = keys[index]._replace(repeats=True)
    return Members(replace(layout, keys=keys))


def _in_blocks(layout: Layout) -> Members:
    """Each block's end leads to the next block. An extra is in every block from its place on."""
    blocks: list[list[Key]] = [[]]
    extras = [key._replace(repeats=True) for key in layout.keys if _is_anywhere(key, layout)]
    blocks[0] += extras
    required = 0
    for key in layout.keys:
        if key.is_required:
            if required == _BITS:
                blocks.append(list(extras))
                required = 0
            blocks[-1].append(key)
            required += 1
        elif not _is_anywhere(key, layout):
            extras.append(key._replace(repeats=True))
            blocks[-1].append(extras[-1])
    members = Members(replace(layout, keys=blocks.pop()))
    for keys in reversed(blocks):
        members = Members(replace(layout, keys=keys, close=(layout.separator, Rule([(members,)]))))
    return members


def _is_anywhere(key: Key, layout: Layout) -> bool:
    return not key.is_required and (key.may_come_early or not layout.is_ordered)


def _counter_bits(layout: Layout) -> int:
    return int(layout.least_extras if layout.most_extras == inf else layout.most_extras).bit_length()


class MemberRules:
    """The Lark rules for one layout. `spell` gives the text for a sequence of symbols."""

    def __init__(self, layout: Layout, name: str, spell: Callable[[Symbols], str]) -> None:
        self._layout = layout
        self._name = name
        self._spell = spell
        required = [index for index, key in enumerate(layout.keys) if key.is_required]
        extras = [index for index, key in enumerate(layout.keys) if not key.is_required and not key.repeats]
        self._bits = {index: bit for bit, index in enumerate(required + extras)}
        counter_start = len(self._bits) + layout.needs.bit_length()
        self._counter = f"[{counter_start}:{counter_start + _counter_bits(layout)}]"
        self._has_required = _all_set(0, len(required))
        self._has_all_keys = _all_set(0, len(self._bits))
        self._has_needs = _all_set(len(self._bits), counter_start)
        has_least = f"ge({self._counter},{layout.least_extras})" if layout.least_extras else _TRUE
        self._has_extras = _both(has_least, self._has_needs)
        self._has_room = self._fewer_extras_than(layout.most_extras)
        # Once no extra can change the state, repeating keys go into a loop: a long right recursion is slow.
        self._is_steady = self._has_extras if layout.most_extras == inf else _FALSE

    def lines(self) -> list[str]:
        """`name` is the whole object. `name_m` starts at a member and `name_s` after one."""
        layout = self._layout
        name = self._name
        spell = self._spell
        start = Members(layout)
        separator = spell((layout.separator,))
        members = []
        repeats = []
        may_repeat = _FALSE
        may_count = _FALSE
        for index, key in enumerate(layout.keys):
            condition = self._may_take(index)
            following = self._state_after(index)
            if key.repeats:
                steady = _both(condition, self._is_steady)
                unsteady = _both(condition, _not(self._is_steady))
                repeats.append((spell(key.symbols), steady))
                members.append((f"{spell(key.symbols)} {following}", unsteady))
                if len(repeats) == 1:  # No later one is allowed sooner.
                    may_repeat = steady
                    may_count = _both(self._has_room, _not(self._is_steady))
            else:
                members.append((f"{spell(key.symbols)} {following}", condition))
        has_member = _either(
            _not(self._has_required), _both(_not(self._has_all_keys), self._has_room), may_count
        )
        may_close = _both(self._has_required, self._has_extras)
        onward = [(f"{separator} {name}_m::_", has_member), (spell(layout.close), may_close)]
        looped = [(f"{name}_l::_ {text}", _both(may_repeat, condition)) for text, condition in onward]

        firsts = []
        if any(condition != _FALSE for _, condition in members):
            firsts.append(f"{name}_m::0")
        if may_repeat != _FALSE and not layout.is_counted:
            firsts.append(f"{name}_r::0 {name}_s::0")
        if start.may_close:
            firsts.append(spell(layout.close_empty))
        lines = [f"{name}:{'|'.join(firsts)}", *_rule(f"{name}_m", members)]
        if layout.keys:
            lines += _rule(f"{name}_s", onward + looped)
        if may_repeat != _FALSE:
            again = f"{separator} {name}_r::_"
            lines += _rule(f"{name}_r", repeats)
            lines += _rule(f"{name}_l", [(again, _TRUE), (f"{name}_l::_ {again}", _TRUE)])
        if _counter_bits(layout) and layout.keys:
            lines += _rule(f"{name}_c", [(f"{name}_s::incr({self._counter})", _TRUE)])
        return lines

    def _may_take(self, index: int) -> str:
        layout = self._layout
        key = layout.keys[index]
        awaited = layout.waits_for[index]
        conditions = [] if key.repeats else [f"bit_clear({self._bits[index]})"]
        if awaited is not None:
            conditions.append(f"bit_set({self._bits[awaited]})")
        if not key.is_required:
            conditions.append(self._has_room)
            if key.meets != layout.needs:
                conditions.append(_either(self._has_needs, self._fewer_extras_than(layout.most_extras - 1)))
        return _both(*conditions)

    def _state_after(self, index: int) -> str:
        key = self._layout.keys[index]
        marks = key.meets << len(self._bits)
        if not key.repeats:
            marks |= 1 << self._bits[index]
        is_counted = not key.is_required and _counter_bits(self._layout)
        return f"{self._name}_{'c' if is_counted else 's'}::bit_or({marks:#x})"

    def _fewer_extras_than(self, count: float) -> str:
        if count == inf:
            return _TRUE
        return f"lt({self._counter},{int(count)})" if count > 0 else _FALSE


def _rule(name: str, options: list[tuple[str, str]]) -> list[str]:
    """No line at all if no option can ever hold."""
    texts = [
        f"{text} %if {_ALWAYS if condition == _TRUE else condition}"
        for text, condition in options
        if condition != _FALSE
    ]
    return [f"{name}::_:{'|'.join(texts)}"] if texts else []


def _all_set(start: int, end: int) -> str:
    return f"is_ones([{start}:{end}])" if start < end else _TRUE


def _not(condition: str) -> str:
    return {_TRUE: _FALSE, _FALSE: _TRUE}.get(condition, f"not({condition})")


def _both(*conditions: str) -> str:
    return _joined("and", conditions, neutral=_TRUE, deciding=_FALSE)


def _either(*conditions: str) -> str:
    return _joined("or", conditions, neutral=_FALSE, deciding=_TRUE)


def _joined(operator: str, conditions: tuple[str, ...], neutral: str, deciding: str) -> str:
    if deciding in conditions:
        return deciding
    joined = neutral
    for condition in dict.fromkeys(conditions):
        if condition != neutral:
            joined = condition if joined == neutral else f"{operator}({joined},{condition})"
    return joined
