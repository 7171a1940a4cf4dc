"""Turns a regular expression into a term, resolving its anchors and look-aheads."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from structured_output.constraints.regex import syntax
from structured_output.errors import StructuredOutputError
from structured_output.language.terms import (
    ANYTHING,
    BLANK,
    NOTHING,
    Term,
    alt,
    both,
    repeat,
    seq,
    without_blank,
)
from structured_output.limits import Limits
from structured_output.pacing import checkpoint

_MAX_UNROLLED = 8
_MAX_COPIES = 512


class Pattern(NamedTuple):
    term: Term
    inexact: str | None
    """The feature that makes `term` hold more than the expression does, if any."""


class _Rest(NamedTuple):
    """What may follow a point in the expression, if no text precedes it and if some does."""

    at_start: Term
    later: Term


@lru_cache(maxsize=1024)
def read_pattern(source: str, limits: Limits, *, search: bool = False) -> Pattern:
    """The texts that `source` matches in full or, with `search`, anywhere."""
    resolver = _Resolver()
    tail = ANYTHING if search else BLANK
    rest = resolver.resolve(syntax.Parser(source, limits).parse(), _Rest(tail, tail))
    return Pattern((_prefixed(ANYTHING, rest) if search else rest).at_start, resolver.inexact)


def read_regex(source: str, limits: Limits) -> Term:
    """The texts that `source` matches in full. Raises unless the term is exact."""
    term, inexact = read_pattern(source, limits)
    if inexact:
        raise StructuredOutputError(f"unsupported regex: masks cannot enforce {inexact}")
    return term


def _prefixed(term: Term, rest: _Rest) -> _Rest:
    later = seq(term, rest.later)
    if not term.nullable or rest.at_start is rest.later:
        return _Rest(later, later)
    return _Rest(alt([rest.at_start, seq(without_blank(term), rest.later)]), later)


class _Resolver:
    def __init__(self, copies: float = 1) -> None:
        self._copies = copies  # How often the repeats around this point are unrolled.
        self.inexact: str | None = None

    def resolve(self, node: syntax.Syntax, rest: _Rest) -> _Rest:
        checkpoint()
        match node:
            case Term():
                return _prefixed(node, rest)
            case syntax.Anchor(at_start=True):
                return _Rest(rest.at_start, NOTHING)
            case syntax.Anchor():
                return _Rest(*(BLANK if term.nullable else NOTHING for term in rest))
            case syntax.Concat(parts):
                for part in reversed(parts):
                    rest = self.resolve(part, rest)
                return rest
            case syntax.Union(options):
                return _either([self.resolve(option, rest) for option in options])
            case syntax.Lookahead(body, negated):
                return self._look_ahead(body, negated, rest)
            case syntax.Quantified(body, low, high) if high <= min(_MAX_UNROLLED, _MAX_COPIES / self._copies):
                inner, outer = rest, self._copies
                self._copies *= high
                for count in range(int(high), 0, -1):
                    inner = self.resolve(body, inner)
                    inner = _either([inner, rest]) if count > low else inner
                self._copies = outer
                return inner
        repeated = "an anchor or look-around inside a repeat"
        self.inexact = node.feature if isinstance(node, syntax.Irregular) else repeated
        return _prefixed(_cover(node), rest)

    def _look_ahead(self, body: syntax.Syntax, negated: bool, rest: _Rest) -> _Rest:
        inner = _Resolver(self._copies)
        pairs = zip(rest, inner.resolve(body, _Rest(ANYTHING, ANYTHING)), strict=True)
        self.inexact = self.inexact or inner.inexact
        if not negated:
            return _Rest(*map(both, pairs))
        # Excluding too much would lose valid texts, so an inexact exclusion is dropped.
        return rest if inner.inexact else _Rest(*(both([term], ahead) for term, ahead in pairs))


def _either(options: list[_Rest]) -> _Rest:
    return _Rest(*map(alt, zip(*options, strict=True)))


def _cover(node: syntax.Syntax) -> Term:
    """The texts that `node` matches when its assertions are ignored."""
    match node:
        case Term():
            return node
        case syntax.Concat(parts):
            return seq(*map(_cover, parts))
        case syntax.Union(options):
            return alt(map(_cover, options))
        case syntax.Quantified(body, low, high):
            return repeat(_cover(body), low, high)
        case syntax.Irregular(cover=cover):
            return cover
    return BLANK
