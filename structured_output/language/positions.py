"""Names what is left of a grammar after some text.

A position is a set of stacks, and a stack is the symbols that are still to be read. Equal positions
therefore have the same continuations, whatever text led to them: this is what makes sharing exact.
"""

from __future__ import annotations

from collections import Counter

from structured_output.language.members import Members
from structured_output.language.rules import Loop, Rule, Symbol
from structured_output.language.terms import BLANK, NOTHING, Term, Text, literal
from structured_output.pacing import TimeLimit

_MAX_EXPANSION = 20_000
_MAX_STACKS = 256
_MAX_POSITION = 2_100  # Room for a stack for each key of the widest object.
_DERIVE_SECONDS = 0.5
_FEW_STARTS = 4


class LostError(Exception):
    """The grammar is left-recursive or too ambiguous to follow from here."""


class Stack:
    """An immutable stack of symbols. Equal stacks on one `Bottom` are the same object."""

    __slots__ = ("_above", "_by_char", "_starts", "bottom", "rest", "shortest", "top")

    def __init__(self, top: Symbol, rest: Stack) -> None:
        self.top, self.rest = top, rest
        self.bottom: Bottom = rest.bottom
        self.shortest: float = top.shortest + rest.shortest
        self._above: dict[Symbol, Stack] = {}
        self._starts: list[Stack] | None = None
        self._by_char: dict[str, list[Stack]] | None = None

    def push(self, symbol: Symbol) -> Stack:
        stack = self._above.get(symbol)
        if stack is None:
            stack = self._above[symbol] = Stack(symbol, self)
            self.bottom.size += 1
        return stack

    def starts(self) -> list[Stack]:
        """The stacks with a term on top that this one expands to, and the bottom if it may end."""
        if self._starts is None:
            self._starts = self._expand()
            self.bottom.size += len(self._starts) >> 5
        return self._starts

    def starts_with(self, char: str) -> list[Stack]:
        """Those of `starts` that may take `char`. Most keys of a wide object are then never tried."""
        starts = self._starts or self.starts()
        if len(starts) <= _FEW_STARTS:
            return starts
        if self._by_char is None:
            self._by_char = {}
        if char not in self._by_char:
            self._by_char[char] = [start for start in starts if _may_take(start.top, char)]
            self.bottom.size += 1 + (len(self._by_char[char]) >> 5)
        return self._by_char[char]

    def _expand(self) -> list[Stack]:
        found: list[Stack] = []
        seen: set[Stack] = set()
        todo = [self]
        while todo:
            stack = todo.pop()
            if stack in seen:
                continue
            seen.add(stack)
            top, rest = stack.top, stack.rest
            if len(seen) > _MAX_EXPANSION:
                tops = Counter(each.top for each in seen if type(each.top) is Rule)
                self.bottom.endless.update(rule for rule, _ in tops.most_common(1))
                raise LostError
            if top in self.bottom.endless:
                raise LostError
            if stack._starts is not None:
                found += stack._starts
            elif type(top) is Rule or type(top) is Members:
                for option in top.options:
                    pushed = rest
                    for symbol in reversed(option):
                        pushed = pushed.push(symbol)
                    todo.append(pushed)
            elif type(top) is Loop:
                if top.high:
                    # A spent loop is left off, or right recursion would pile them up.
                    todo.append((rest if top.high == 1 else rest.push(top.again)).push(top.body))
                if not top.low:
                    todo.append(rest)
            else:
                found.append(stack)
                if top.nullable:  # type: ignore[union-attr]
                    todo.append(rest)
        return list(dict.fromkeys(found))


class Bottom(Stack):
    """The empty stack. It owns the stacks above it, and `size` counts them."""

    __slots__ = ("endless", "size")

    def __init__(self) -> None:
        self.bottom, self.shortest, self.size = self, 0, 0
        self.endless: set[Symbol] = set()  # Rules whose expansion was given up, which is slow to find out.
        super().__init__(BLANK, self)
        self._starts = [self]


Position = frozenset[Stack]


def advance(position: Position, text: str) -> Position:
    """The position after `text`, which must not be empty. An empty set means that it is refused."""
    reached = set()
    end = len(text)
    todo = [(stack, 0) for stack in position]
    queued = set()
    for stack, start in todo:
        for option in stack.starts_with(text[start]):
            term: Term = option.top  # type: ignore[assignment]
            at = start
            while at < end:
                if type(term) is Text:
                    length = min(len(term.text), end - at)
                    if not term.text.startswith(text[at : at + length]):
                        break
                    term = literal(term.text[length:])
                    at += length
                else:
                    term = term.next.get(text[at]) or _derived(term, text[at])
                    if term is NOTHING:
                        break
                    at += 1
                if at < end and term.nullable and (option.rest, at) not in queued:
                    queued.add((option.rest, at))
                    todo.append((option.rest, at))
            else:
                reached.add(option.rest if term is BLANK else option.rest.push(term))
        if len(todo) > len(position) + _MAX_STACKS or len(reached) > _MAX_POSITION:
            raise LostError
    return frozenset(reached)


def _may_take(top: Symbol, char: str) -> bool:
    return type(top) is not Text or top.text[0] == char


def _derived(term: Term, char: str) -> Term:
    with TimeLimit(_DERIVE_SECONDS, LostError):
        return term.after(char)


def is_alive(position: Position) -> bool:
    """True if some text surely leads to an end; False if only a search could tell."""
    return any(not isinstance(stack.top, Term) or stack.top.plain for stack in position)


def is_complete(position: Position) -> bool:
    return any(stack.bottom in stack.starts() for stack in position)
