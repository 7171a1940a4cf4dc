"""The parts of a regular expression. A part with no assertion inside is simply a term."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from structured_output.language.terms import BLANK, Term, alt, repeat, seq


class Anchor(NamedTuple):
    at_start: bool


class Lookahead(NamedTuple):
    body: Syntax
    negated: bool


class Lookbehind(NamedTuple):
    """As it is written. `patterns.prepared` turns it into a Preceded."""

    body: Syntax
    negated: bool


class Preceded(NamedTuple):
    """All the text before this point is one of `texts`. That depends on its last `span` characters."""

    texts: Term
    negated: bool
    span: float


class Capture(NamedTuple):
    """A group that a Backreference names. `patterns.prepared` does away with both."""

    body: Syntax
    group: int


class Backreference(NamedTuple):
    group: int
    ignores_case: bool


class Concat(NamedTuple):
    parts: list[Syntax]


class Union(NamedTuple):
    options: list[Syntax]


class Quantified(NamedTuple):
    body: Syntax
    low: int
    high: float
    is_lazy: bool = False


class Irregular(NamedTuple):
    """A feature that masks cannot enforce; `cover` holds every text that it could match."""

    feature: str
    cover: Term


Syntax = (
    Term
    | Anchor
    | Lookahead
    | Lookbehind
    | Preceded
    | Capture
    | Backreference
    | Concat
    | Union
    | Quantified
    | Irregular
)


def concat(parts: list[Syntax]) -> Syntax:
    """`parts` in order, with neighbouring terms joined into one."""
    joined: list[Syntax] = []
    run: list[Term] = []
    for part in parts:
        for piece in part.parts if isinstance(part, Concat) else [part]:
            if isinstance(piece, Term):
                run.append(piece)
            else:
                joined += [seq(*run), piece]
                run = []
    if not joined:
        return seq(*run)
    return Concat([part for part in (*joined, seq(*run)) if part is not BLANK])


def union(options: list[Syntax]) -> Syntax:
    plain = [option for option in options if isinstance(option, Term)]
    if len(plain) == len(options):
        return alt(plain)
    return Union(options) if len(options) > 1 else options[0]


def quantified(body: Syntax, low: int, high: float) -> Syntax:
    return repeat(body, low, high) if isinstance(body, Term) else Quantified(body, low, high)


def is_character(node: Syntax) -> bool:
    return isinstance(node, Term) and node.shortest == node.longest == 1


def walk(node: Syntax) -> Iterator[Syntax]:
    """`node` and every part inside it."""
    todo = [node]
    for part in todo:
        yield part
        match part:
            case Concat(inner) | Union(inner):
                todo += inner
            case Quantified(body) | Lookahead(body) | Lookbehind(body) | Capture(body):
                todo.append(body)


def mapped(node: Syntax, change: Callable[[Syntax], Syntax]) -> Syntax:
    """`node`, with `change` applied to each part that it holds directly."""
    match node:
        case Concat(parts):
            return concat(list(map(change, parts)))
        case Union(options):
            return union(list(map(change, options)))
        case Quantified(body, low, high, is_lazy=False):
            return quantified(change(body), low, high)
        case Quantified(body) | Lookahead(body) | Lookbehind(body) | Capture(body):
            return node._replace(body=change(body))
    return node


def cover(node: Syntax) -> Term:
    """The texts that `node` matches when its assertions are ignored."""
    match node:
        case Term():
            return node
        case Concat(parts):
            return seq(*map(cover, parts))
        case Union(options):
            return alt(map(cover, options))
        case Quantified(body, low, high):
            return repeat(cover(body), low, high)
        case Irregular():
            return node.cover
    return BLANK
