"""Follows a text through rules with Earley's algorithm, which remembers the rules that it is inside."""

from __future__ import annotations

from typing import NamedTuple

from structured_output.language.members import Members
from structured_output.language.rules import Loop, Rule, Symbol
from structured_output.language.terms import BLANK, NOTHING, Term
from structured_output.pacing import checkpoint


class _Item(NamedTuple):
    """`rule` was entered at the offset `start`, and `left` is what remains of it."""

    rule: Rule
    start: int
    left: tuple[Symbol, ...]


class Chart:
    def __init__(self, root: Rule) -> None:
        self._top = Rule([(root,)])
        self._offset = 0
        self._callers: dict[tuple[Rule, int], list[_Item]] = {}
        """For a rule and its start, the items that go on when it ends."""
        self._items = self._closed([_Item(self._top, 0, (root,))])

    def read(self, char: str) -> None:
        self._offset += 1
        moved = []
        for rule, start, left in self._items:
            if left and isinstance(left[0], Term) and (rest := left[0].after(char)) is not NOTHING:
                moved.append(_Item(rule, start, (rest, *left[1:])))
        self._items = self._closed(moved)

    def next_terms(self) -> list[Term]:
        """What may come next, with BLANK for the end of the text."""
        terms = [term for _, term in self._reading() if term is not BLANK]
        if self.may_end(self._top, 0):
            terms.append(BLANK)
        return list(dict.fromkeys(terms))

    def may_end(self, rule: Rule, start: int) -> bool:
        return _Item(rule, start, ()) in self._items

    def open_rules(self) -> list[tuple[Rule, int]]:
        """Each rule that the next character could be part of, with its start. The innermost come first."""
        found = list(dict.fromkeys((item.rule, item.start) for item, term in self._reading() if term.longest))
        seen = set(found)
        for entered in found:
            for caller in self._callers.get(entered, ()):
                if caller[:2] not in seen:
                    seen.add(caller[:2])
                    found.append(caller[:2])
        return sorted(found, key=lambda entered: -entered[1])

    def coming_rules(self) -> list[Rule]:
        """The rules that the next character could start. The outermost come first."""
        starting = {rule for rule, start in self.open_rules() if start == self._offset}
        return [rule for rule, start in self._callers if start == self._offset and rule in starting]

    def _reading(self) -> list[tuple[_Item, Term]]:
        return [(item, item.left[0]) for item in self._items if item.left and isinstance(item.left[0], Term)]

    def _closed(self, todo: list[_Item]) -> dict[_Item, None]:
        """`todo`, and all that follows from it without a character."""
        items: dict[_Item, None] = {}
        blank: set[Rule] = set()
        for item in todo:
            if item in items:
                continue
            checkpoint()
            items[item] = None
            if not item.left:
                todo += self._callers.get((item.rule, item.start), ())
                if item.start == self._offset:
                    blank.add(item.rule)
                continue
            first, after = item.left[0], item._replace(left=item.left[1:])
            if isinstance(first, Rule):
                self._callers.setdefault((first, self._offset), []).append(after)
                todo += [_Item(first, self._offset, option) for option in first.options]
                if first in blank:
                    todo.append(after)
            else:
                todo += [after._replace(left=(*way, *after.left)) for way in _unfolded(first)]
        return items


def _unfolded(symbol: Term | Loop | Members) -> list[tuple[Symbol, ...]]:
    if isinstance(symbol, Members):
        return symbol.options
    if isinstance(symbol, Term):
        return [()] if symbol.nullable else []
    ways: list[tuple[Symbol, ...]] = [] if symbol.low else [()]
    if symbol.high:
        ways.append((symbol.body, symbol.again))
    return ways
