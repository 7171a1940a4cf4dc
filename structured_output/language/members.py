"""The members of an object: which keys may come next, given those that are written.

A rule for each set of written keys would take exponential space. `Members` names such a rule without
building it, and works out its options when they are asked for.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

from structured_output._core import Kind
from structured_output.language.terms import capped

Symbols = tuple[Any, ...]
"""Terms, rules, loops or members; `rules.py` names that union."""


class Key(NamedTuple):
    symbols: Symbols
    """The whole member: its name, its value and any marks around them."""
    is_required: bool = False
    repeats: bool = False
    """It is not tracked, so it may come any number of times, as keys that the schema does not name do."""
    meets: int = 0
    """A bit for each of the layout's `needs` that it meets."""
    may_come_early: bool = False
    """For an extra: it need not wait for the required keys that are declared before it."""
    is_of_a_set: bool = False
    """For an extra: the schema does not name it, but allows so few such keys that they were listed."""

    @property
    def shortest(self) -> float:
        return length_of(self.symbols)


@dataclass(eq=False)
class Layout:
    """What one object may hold. Every key that is not required is an extra."""

    keys: list[Key]
    """In the order in which they are declared."""
    is_ordered: bool
    """Whether a key waits for the required keys that are declared before it, unless it may come early."""
    separator: Any
    close: Symbols
    close_empty: Symbols
    """What ends an object with no member."""
    least_extras: int = 0
    most_extras: float = inf
    needs: int = 0
    """A bit for each group of extras of which one must be written. With `most_extras`, one bit at most."""

    @property
    def is_counted(self) -> bool:
        return self.least_extras > 0 or self.most_extras < inf or self.needs > 0

    @cached_property
    def waits_for(self) -> list[int | None]:
        """For each key, the index of the key that must be written before it."""
        waits: list[int | None] = []
        last_required = None
        for index, key in enumerate(self.keys):
            waits.append(None if key.may_come_early else last_required)
            if key.is_required and self.is_ordered:
                last_required = index
        return waits

    @cached_property
    def required(self) -> int:
        """A bit for each required key."""
        return sum(1 << index for index, key in enumerate(self.keys) if key.is_required)

    def symbols(self) -> list[Any]:
        members = [symbol for key in self.keys for symbol in key.symbols]
        return [*members, self.separator, *self.close, *self.close_empty]

    def drop_dead_keys(self) -> None:
        """Drops the extras that have no value, so that a separator never leads nowhere."""
        self.keys = [key for key in self.keys if key.is_required or length_of(key.symbols) < inf]
        vars(self).pop("waits_for", None)
        vars(self).pop("required", None)


class Next(Enum):
    FIRST = "the first member, or the end of an empty object"
    SEPARATOR = "a separator, or the end"
    MEMBER = "a member"


class Members(NamedTuple):
    """What is left of an object, up to and with its end. `Members(layout)` is all of it."""

    layout: Layout
    next: Next = Next.FIRST
    written: int = 0
    """A bit for each tracked key that is written."""
    extras: int = 0
    """How many extras are written, for as long as that matters."""
    met: int = 0
    """The bits of `needs` that are met."""

    @property
    def kind(self) -> Kind:
        return Kind.MEMBERS

    @property
    def options(self) -> list[Symbols]:
        layout = self.layout
        moves = (index for index in range(len(layout.keys)) if self.may_take(index))
        options: list[Symbols] = []
        if self.next is not Next.SEPARATOR:
            options += [(*layout.keys[index].symbols, self.after(index)) for index in moves]
        elif next(moves, None) is not None:
            options.append((layout.separator, self._replace(next=Next.MEMBER)))
        if self.may_close:
            options.append(self.close)
        return options

    @property
    def close(self) -> Symbols:
        return self.layout.close_empty if self.next is Next.FIRST else self.layout.close

    @property
    def may_close(self) -> bool:
        layout = self.layout
        return (
            self.next is not Next.MEMBER
            and self.written & layout.required == layout.required
            and self.extras >= layout.least_extras
            and self.met == layout.needs
        )

    def may_take(self, index: int) -> bool:
        layout = self.layout
        key, awaited = layout.keys[index], layout.waits_for[index]
        if self.written >> index & 1 or (awaited is not None and not self.written >> awaited & 1):
            return False
        if key.is_required:
            return True
        room = layout.most_extras - self.extras
        # The last place is kept for a key that meets the need.
        return room > 1 or (room == 1 and self.met | key.meets == layout.needs)

    def after(self, index: int) -> Members:
        layout, key = self.layout, self.layout.keys[index]
        written = self.written if key.repeats else self.written | 1 << index
        extras = self.extras
        if not key.is_required and (extras < layout.least_extras or layout.most_extras < inf):
            extras += 1
        return Members(layout, Next.SEPARATOR, written, extras, self.met | key.meets)

    @property
    def shortest(self) -> float:
        keys = self._closing_keys()
        if keys is None:
            return inf
        if not keys:
            return length_of(self.close)
        separators = len(keys) if self.next is Next.SEPARATOR else len(keys) - 1
        members = sum([symbol.shortest for key in keys for symbol in key.symbols])
        return capped(members + separators * self.layout.separator.shortest + length_of(self.layout.close))

    def ending(self) -> Symbols | None:
        """A short way to the end. Every suffix of this ending is the ending of its own state."""
        keys = self._closing_keys()
        if not keys:
            return None if keys is None else self.close
        separator = self.layout.separator
        symbols = [symbol for key in keys for symbol in (separator, *key.symbols)]
        if self.next is not Next.SEPARATOR:
            del symbols[0]
        return (*symbols, *self.layout.close)

    def _closing_keys(self) -> list[Key] | None:
        """The required keys that are left, and then the shortest extras that make up what else is lacking."""
        layout = self.layout
        left = layout.keys
        if self.written:
            left = [key for index, key in enumerate(left) if not self.written >> index & 1]
        keys = [key for key in left if key.is_required]
        lacking, unmet = layout.least_extras - self.extras, layout.needs & ~self.met
        if self.next is Next.MEMBER and not keys:
            lacking = max(lacking, 1)
        if lacking <= 0 and not unmet:
            return keys
        extras = sorted((key for key in left if not key.is_required), key=lambda key: key.shortest)
        while lacking > 0 or unmet:
            key = next((key for key in extras if key.meets & unmet or not unmet), None)
            if key is None:
                return None
            keys.append(key)
            if not key.repeats:
                extras.remove(key)
            lacking, unmet = lacking - 1, unmet & ~key.meets
        return keys


def length_of(symbols: Symbols) -> float:
    length: float = 0
    for symbol in symbols:
        length += symbol.shortest
    return length
