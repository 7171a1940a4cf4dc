"""Makes rules compact: a rule that is regular becomes a term, and one that only names a symbol goes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from structured_output.language import terms
from structured_output.language.rules import Loop, Rule, Symbol, loop, rules_in, sequence
from structured_output.language.terms import Term

Symbols = tuple[Symbol, ...]

_MAX_SIZE = 500
_MAX_DEPTH = 48
_MAX_NARROW = 25  # More than the hex digits, fewer than the letters.


def joined(root: Rule, *, shares_runs: bool) -> Symbol:
    """Changes the rules under `root`, which is settled.

    A name or a string is a run that takes a large part of the vocabulary. The engines match it fastest as
    part of a larger term. The core passes over the vocabulary once for each term that holds it, so with
    `shares_runs`, a run that is used in several places stays one rule.
    """
    rules = list(_users_last(root))
    uses = Counter(used for rule in rules for used in _used(rule)) if shares_runs else Counter()
    joiner = _Joiner(uses)
    for rule in rules:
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
    return iter(rules_in([symbol for option in rule.options for symbol in option]))


class _Joiner:
    def __init__(self, uses: Counter[Rule]) -> None:
        self._uses = uses
        self._replaced: dict[Symbol, Symbol] = {}
        self._extents: dict[Symbol, tuple[int, int]] = {}
        """How many terms, in how many levels, have been joined into what replaces a rule."""

    def join(self, rule: Rule) -> None:
        parts = [self._extents.get(used, (1, 0)) for used in _used(rule)]
        size, depth = sum(size for size, _ in parts) or 1, 1 + max((depth for _, depth in parts), default=0)
        options = list(dict.fromkeys(map(self._sequence, rule.options)))
        regular = [option[0] for option in options if len(option) == 1 and isinstance(option[0], Term)]
        others = [option for option in options if len(option) > 1 or not isinstance(option[0], Term)]
        rule.options = [(terms.alt(regular),), *others] if regular else others
        match rule.options:
            case [(Rule() as only,)]:
                self._replaced[rule] = only
            case [(Term() as only,)] if self._uses[rule] > 1 and _has_wide_run(only):
                pass
            case [(only,)] if size <= _MAX_SIZE and depth <= _MAX_DEPTH:
                self._replaced[rule], self._extents[rule] = only, (size, depth)

    def symbol(self, symbol: Symbol) -> Symbol:
        if isinstance(symbol, Loop):
            return loop(self.symbol(symbol.body), symbol.low, symbol.high)
        return self._replaced.get(symbol, symbol)

    def _sequence(self, option: Symbols) -> Symbols:
        whole = sequence(map(self.symbol, option))
        return whole.options[0] if isinstance(whole, Rule) else (whole,)


@lru_cache(maxsize=4096)
def _has_wide_run(term: Term, *, is_repeated: bool = False) -> bool:
    match term:
        case terms.Chars(ranges=ranges):
            return is_repeated and sum(high - low + 1 for low, high in ranges) > _MAX_NARROW
        case terms.Seq(parts=parts) | terms.Alt(options=parts) | terms.Both(include=parts):
            return any(_has_wide_run(part, is_repeated=is_repeated) for part in parts)
        case terms.Repeat(item=item, high=high):
            return _has_wide_run(item, is_repeated=is_repeated or high > 1)
    return False
