"""Keeps a raw string apart from a JSON container in the same place, such as `[1] is a note` from `[1]`.

A greedy lexer that has begun the string never starts the container. So an array of scalars joins the string's
term, and beside any other container the string may not start with that container's bracket.
"""

from __future__ import annotations

from structured_output.language.rules import Loop, Rule, Symbol, reachable, settle
from structured_output.language.search import is_empty
from structured_output.language.terms import ANYTHING, Term, alt, both, one_of, repeat, seq

_BLANKS = repeat(one_of(" \n\r\t"))
_FLAT_DEPTH = 3
"""The rules of an array of scalars nest this deep."""


def tell_strings_from_containers(root: Rule) -> None:
    mixed = [rule for rule in reachable(root) if rule.is_text_or_json]
    for rule in mixed:
        match rule.options:
            case [(Term() as text,), (Term() as space, Rule() as containers, Term() as end)]:
                rule.options = _told_apart(text, space, containers, end)
    if mixed:
        settle(root)


def _told_apart(text: Term, space: Term, containers: Rule, end: Term) -> list[tuple[Symbol, ...]]:
    flat = [_as_term(Rule([option]), _FLAT_DEPTH) for option in containers.options]
    left = containers.options
    # An array that is a term and one that is not would clash in turn.
    if not any(term is None and _opens_array(option) for term, option in zip(flat, left, strict=True)):
        text = alt([text, *(seq(space, term, end) for term in flat if term is not None)])
        left = [option for term, option in zip(flat, left, strict=True) if term is None]
    brackets = one_of("".join("[" if _opens_array(option) else "{" for option in left))
    lookalikes = seq(_BLANKS, brackets, ANYTHING)
    if not is_empty(both([text, lookalikes])):
        text = both([text], lookalikes)
    return [(text,), (space, Rule(left), end)]


def _opens_array(option: tuple[Symbol, ...]) -> bool:
    return isinstance(option[0], Term) and option[0].matches("[")


def _as_term(symbol: Symbol, depth: int) -> Term | None:
    """None if it holds an object, or its rules nest deeper than `depth`."""
    if isinstance(symbol, Term):
        return symbol
    if isinstance(symbol, Loop):
        body = _as_term(symbol.body, depth)
        return None if body is None else repeat(body, symbol.low, symbol.high)
    if not isinstance(symbol, Rule) or not depth:
        return None
    options = []
    for option in symbol.options:
        parts = [term for part in option if (term := _as_term(part, depth - 1)) is not None]
        if len(parts) < len(option):
            return None
        options.append(seq(*parts))
    return alt(options)
