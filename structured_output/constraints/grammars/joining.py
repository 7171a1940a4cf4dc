"""Makes rules compact: a rule that is regular becomes a term, and one that only names a symbol goes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from structured_output.language import terms
from structured_output.language.rules import Loop, Rule, Symbol, rules_in
from structured_output.language.terms import BLANK, Term
from structured_output.pacing import checkpoint

Symbols = tuple[Symbol, ...]

_MAX_SIZE = 500
_MAX_DEPTH = 48
_MAX_NARROW = 25  # More than the hex digits, fewer than the letters.


def joined(root: Rule, *, joins_wide: bool) -> Symbol:
    """Changes the rules under `root`, which is settled.

    A wide term, such as a name or a string, takes a large part of the vocabulary. The engines match it
    fastest as part of a larger term. The core passes over the vocabulary once for each, so there it
    stays apart.
    """
    joiner = _Joiner(joins_wide)
    for rule in _users_last(root):
        joiner.join(rule)
    return joiner.symbol(root)


def _users_last(root: Rule) -> Iterator[Rule]:
    """Each rule after those that it uses, unless they lead back to it."""
    seen = {root}
    stack = [(root, _used(root))]
    while stack:
        rule, used = stack[-1]
        if (new := next((each for each in used if each not in seen), None)) is None:
            stack.pop()
            yield rule
        else:
            seen.add(new)
            stack.append((new, _used(new)))


def _used(rule: Rule) -> Iterator[Rule]:
    return rules_in([symbol for option in rule.options for symbol in option])


class _Joiner:
    def __init__(self, joins_wide: bool) -> None:
        self._joins_wide = joins_wide
        self._replaced: dict[Symbol, Symbol] = {}
        self._extents: dict[Symbol, tuple[int, int]] = {}
        """How many terms, in how many levels, have been joined into what stands for a rule."""

    def join(self, rule: Rule) -> None:
        checkpoint()
        parts = [self._extents.get(used, (1, 0)) for used in _used(rule)]
        size, depth = sum(size for size, _ in parts) or 1, 1 + max((depth for _, depth in parts), default=0)
        options = list(dict.fromkeys(map(self._sequence, rule.options)))
        regular = [option[0] for option in options if len(option) == 1 and self._may_join(option[0])]
        if len(regular) > 1:
            others = [option for option in options if len(option) > 1 or not self._may_join(option[0])]
            options = [(terms.alt(regular),), *others]  # type: ignore[arg-type]
        rule.options = options
        if len(options) == len(options[0]) == 1:
            if not isinstance(options[0][0], Term | Loop):
                self._replaced[rule] = options[0][0]
            elif size <= _MAX_SIZE and depth <= _MAX_DEPTH:
                self._replaced[rule], self._extents[rule] = options[0][0], (size, depth)

    def symbol(self, symbol: Symbol) -> Symbol:
        if not isinstance(symbol, Loop):
            return self._replaced.get(symbol, symbol)
        body = self.symbol(symbol.body)
        if isinstance(body, Term) and self._may_join(body):
            return terms.repeat(body, symbol.low, symbol.high)
        return Loop(body, symbol.low, symbol.high)

    def _sequence(self, option: Symbols) -> Symbols:
        result: list[Symbol] = []
        run: list[Term] = []
        for symbol in map(self.symbol, option):
            if isinstance(symbol, Term) and self._may_join(symbol):
                run.append(symbol)
            else:
                result += [terms.seq(*run), symbol]
                run = []
        return tuple(symbol for symbol in (*result, terms.seq(*run)) if symbol is not BLANK) or (BLANK,)

    def _may_join(self, symbol: Symbol) -> bool:
        return isinstance(symbol, Term) and (self._joins_wide or not _is_wide(symbol))


@lru_cache(maxsize=4096)
def _is_wide(term: Term) -> bool:
    match term:
        case terms.Chars(ranges=ranges):
            return sum(high - low + 1 for low, high in ranges) > _MAX_NARROW
        case terms.Seq(parts=parts) | terms.Alt(options=parts) | terms.Both(include=parts):
            return any(map(_is_wide, parts))
        case terms.Repeat(item=item):
            return _is_wide(item)
    return False
