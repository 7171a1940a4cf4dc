"""Turns a regular expression into a term, resolving its anchors and look-arounds.

It works from the end to the start. At each point it knows the texts that may follow, for each kind of text
that may have come before. A look-ahead narrows those texts, and a look-behind rules out some of the kinds.
"""

from __future__ import annotations

from functools import lru_cache
from math import inf
from typing import NamedTuple

from structured_output.checkpoints import checkpoint
from structured_output.constraints.regex import nodes
from structured_output.constraints.regex.behind import Behind
from structured_output.constraints.regex.edges import first_chars, starting_with
from structured_output.constraints.regex.looks import reach, reach_back
from structured_output.constraints.regex.nodes import Syntax, cover, is_character
from structured_output.constraints.regex.references import without_references
from structured_output.constraints.regex.rounds import Round, solved
from structured_output.constraints.regex.syntax import RegexParser
from structured_output.errors import StructuredOutputError
from structured_output.language.search import TooLargeError, branches, is_empty
from structured_output.language.terms import (
    ANY_CHAR,
    ANYTHING,
    BLANK,
    NOTHING,
    Ranges,
    Term,
    alt,
    both,
    complement,
    repeat,
    seq,
    without_blank,
)
from structured_output.limits import Limits

_MAX_UNROLLED = 8
_MAX_COPIES = 512
_MAX_BEGUN = 2_000
TOO_MANY_KINDS = "so many or such long look-behinds"


class Pattern(NamedTuple):
    term: Term
    inexact: str | None
    """The feature that makes `term` hold more than the expression does, if any."""


class _Before(NamedTuple):
    """A kind of text that may precede a point."""

    kind: str
    """As far as look-behinds can tell: see `behind.py`."""
    has_moved: bool
    """Whether some of it belongs to the current round of a repeat or, outside any, to the expression."""


_Rest = dict[_Before, Term]
_START = _Before("", has_moved=False)


@lru_cache(maxsize=1024)
def read_pattern(source: str, limits: Limits, *, search: bool = False) -> Pattern:
    """The texts that `source` matches in full or, with `search`, anywhere."""
    node = RegexParser(source, limits).parse()
    return resolve(nodes.Concat([ANYTHING, node, ANYTHING]) if search else node)


def read_regex(source: str, limits: Limits) -> Term:
    """The texts that `source` matches in full. Raises unless the term is exact."""
    return exact_term(read_pattern(source, limits))


def exact_term(pattern: Pattern) -> Term:
    if pattern.inexact:
        raise StructuredOutputError(f"unsupported regex: masks cannot enforce {pattern.inexact}")
    return pattern.term


def resolve(node: Syntax) -> Pattern:
    """The texts that `node` matches in full."""
    node = prepared(node)
    if isinstance(node, Term):
        return Pattern(node, None)
    try:
        behind = Behind([node])
        resolver = _Resolver(behind)
        befores = [_START, *(_Before(kind, has_moved=True) for kind in behind.kinds)]
        return Pattern(resolver.resolve(node, dict.fromkeys(befores, BLANK))[_START], resolver.inexact)
    except TooLargeError:
        return Pattern(cover(node), TOO_MANY_KINDS)


def prepared(node: Syntax) -> Syntax:
    """The same regex with its back-references written out, and each look-behind as a Preceded."""
    kinds = set(map(type, nodes.walk(node)))
    if kinds & {nodes.Capture, nodes.Backreference}:
        node = without_references(node)
    return _with_preceded(node) if nodes.Lookbehind in kinds else node


def _with_preceded(node: Syntax) -> Syntax:
    node = nodes.mapped(node, _with_preceded)
    if not isinstance(node, nodes.Lookbehind):
        return node
    if reach(node.body) > 0:
        return nodes.Irregular("a look-behind that also looks ahead", BLANK)
    texts, inexact = resolve(nodes.concat([ANYTHING, node.body]))
    span = cover(node.body).longest + reach_back(node.body)
    return nodes.Irregular(inexact, BLANK) if inexact else nodes.Preceded(texts, node.negated, span)


class _Resolver:
    def __init__(self, behind: Behind, copies: float = 1) -> None:
        self._behind = behind
        self._copies = copies  # How often the repeats around this point are unrolled.
        self._in_round = False  # Whether the rest holds a Round that has no options yet.
        self.inexact: str | None = None

    def resolve(self, node: Syntax, rest: _Rest) -> _Rest:
        checkpoint()
        match node:
            case Term():
                return self._prefixed(node, rest)
            case nodes.Anchor(at_start=True):
                return {before: NOTHING if before.kind else term for before, term in rest.items()}
            case nodes.Anchor():
                return {before: BLANK if term.nullable else NOTHING for before, term in rest.items()}
            case nodes.Concat(parts):
                for part in reversed(parts):
                    rest = self.resolve(part, rest)
                return rest
            case nodes.Union(options):
                return _either([self.resolve(option, rest) for option in options])
            case nodes.Preceded(texts, negated):
                return {
                    before: NOTHING if texts.matches(before.kind) == negated else term
                    for before, term in rest.items()
                }
            case nodes.Lookahead(body, negated):
                return self._look_ahead(body, negated, rest)
            case nodes.Quantified():
                try:
                    return self._repeat(node, rest)
                except TooLargeError:
                    self.inexact = "so large a repeat with an anchor or look-around inside"
            case nodes.Irregular(feature):
                self.inexact = feature
        return self._prefixed(cover(node), rest)

    def _prefixed(self, term: Term, rest: _Rest) -> _Rest:
        leading_to: dict[Term, frozenset[str]] = {}
        for before, later in rest.items():
            if before.has_moved:
                leading_to[later] = leading_to.get(later, frozenset()) | {before.kind}
        if len(leading_to) == 1:
            [later] = leading_to
            whole = seq(term, later)
            return {
                before: alt([now, seq(without_blank(term), later)])
                if term.nullable and now is not later
                else whole
                for before, now in rest.items()
            }

        def moved(kind: str) -> Term:
            ways = ((kinds, later) for later, kinds in leading_to.items() if later is not NOTHING)
            return alt(seq(self._behind.leading_to(kinds, term, kind), later) for kinds, later in ways)

        return {
            before: alt([now if term.nullable else NOTHING, moved(before.kind)])
            for before, now in rest.items()
        }

    def _look_ahead(self, body: Syntax, negated: bool, rest: _Rest) -> _Rest:
        if isinstance(body, Term) and is_character(body):
            allowed = complement(first_chars(body)) if negated else first_chars(body)
            return {before: _next_in(term, allowed, may_end=negated) for before, term in rest.items()}
        ahead, is_exact = self._starts(body, rest)
        if not negated:
            return {before: both([term, ahead[before]]) for before, term in rest.items()}
        # Excluding too much would lose valid texts, so an inexact exclusion is dropped.
        return {before: both([term], ahead[before]) for before, term in rest.items()} if is_exact else rest

    def _starts(self, node: Syntax, rest: _Rest) -> tuple[_Rest, bool]:
        """The texts that start with a match of `node`, and whether they are exact."""
        inner = _Resolver(self._behind, self._copies)
        starts = inner.resolve(node, dict.fromkeys(rest, ANYTHING))
        self.inexact = self.inexact or inner.inexact
        return starts, inner.inexact is None

    def _repeat(self, node: nodes.Quantified, rest: _Rest) -> _Rest:
        if node.high > 1 and (guarded := self._guarded_run(node, rest)):
            return guarded
        if node.high < inf:
            return self._unrolled(node.body, node.low, int(node.high), rest)
        return self._unrolled(node.body, node.low, node.low, self._any_number(node.body, rest))

    def _unrolled(self, body: Syntax, low: int, high: int, rest: _Rest) -> _Rest:
        if high > min(_MAX_UNROLLED, _MAX_COPIES / self._copies):
            raise TooLargeError
        inner, outer = rest, self._copies
        self._copies *= high
        for count in range(high, 0, -1):
            inner = self.resolve(body, inner)
            inner = _either([inner, rest]) if count > low else inner
        self._copies = outer
        return inner

    def _any_number(self, body: Syntax, rest: _Rest) -> _Rest:
        rounds = {before: Round(nullable=term.nullable) for before, term in rest.items()}
        # A round that takes no text adds nothing, so only one that has moved may go on.
        after: _Rest = {before._replace(has_moved=False): NOTHING for before in rest}
        after |= {before: term for before, term in rounds.items() if before.has_moved}
        is_nested, self._in_round = self._in_round, True
        once_more = self.resolve(body, after)
        self._in_round = is_nested
        for before, term in rounds.items():
            term.options = (rest[before], once_more[before._replace(has_moved=False)])
        if is_nested:
            return dict(rounds)
        known = set(rest.values())
        return {before: solved(alt(term.options), known) for before, term in rounds.items()}

    def _guarded_run(self, node: nodes.Quantified, rest: _Rest) -> _Rest | None:
        """`((?!word).)*` is a run without the word: a small term, whatever the words and counts."""
        match node.body:
            case nodes.Concat([*guards, Term() as character]) if is_character(character):
                banned = [guard.body for guard in guards if type(guard) is nodes.Lookahead and guard.negated]
            case _:
                return None
        if len(banned) < len(guards) or self._in_round:
            return None
        words = nodes.union(banned)
        if any(_may_run_into(words, term) for term in set(rest.values())):
            return None
        if isinstance(words, Term) and not words.nullable:
            return self._prefixed(
                both([repeat(character, node.low, node.high)], seq(ANYTHING, words, ANYTHING)), rest
            )
        spoilt, is_exact = self._starts(
            nodes.Concat([ANYTHING, nodes.Lookahead(words, False), ANY_CHAR]), rest
        )
        run = repeat(character, node.low, node.high)
        return {
            before: self._prefixed(both([run], spoilt[before] if is_exact else NOTHING), rest)[before]
            for before in rest
        }


def _may_run_into(words: Syntax, rest: Term) -> bool:
    """Whether a match of `words` that begins before `rest` could depend on it."""
    if rest.longest == 0:
        return False
    if not isinstance(words, Term) or words.nullable:
        return True
    begun = dict.fromkeys(branches(words))
    todo = list(begun)
    for term in todo:
        if len(todo) > _MAX_BEGUN:
            return True
        todo += [later for later in branches(term) if later not in begun]
        begun.update(dict.fromkeys(todo[len(begun) :]))
    return not is_empty(both([seq(alt(map(without_blank, begun)), ANYTHING), rest]))


def _next_in(term: Term, allowed: Ranges, *, may_end: bool) -> Term:
    return alt([starting_with(term, allowed), BLANK if may_end and term.nullable else NOTHING])


def _either(options: list[_Rest]) -> _Rest:
    return {before: alt(option[before] for option in options) for before in options[0]}
