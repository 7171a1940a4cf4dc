"""Mistakes in a grammar."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from structured_output.constraints.grammars.gbnf import is_gbnf, named_rules, spellings
from structured_output.language.rules import Rule, settle
from structured_output.testing.mistakes.patterns import in_class
from structured_output.testing.outline import LIMITS


def in_grammar(source: str) -> Iterator[str]:
    if is_gbnf(source):
        yield from _in_gbnf(source)


def _in_gbnf(source: str) -> Iterator[str]:
    rules = named_rules(source, LIMITS)
    settle(Rule((rule,) for rule in rules.values()))
    bodies = spellings(source, LIMITS)
    endless = {name for name, rule in rules.items() if rule.shortest == inf}
    uses = {name: {text for kind, text in bodies[name] if kind == "name"} & endless for name in endless}
    for name, tokens in bodies.items():
        if name not in rules:
            yield f"the rule {name} is never used: root does not lead to it"
        elif name in endless and _leads_to_itself(name, uses):
            yield f"the rule {name} can never end: each of its alternatives needs a rule that cannot"
        for kind, text in tokens:
            if kind == "set":
                yield from (f"in the rule {name}, {warning}" for warning in in_class(text))


def _leads_to_itself(name: str, uses: dict[str, set[str]]) -> bool:
    """Any other endless rule is only a victim of one that does."""
    reached, todo = set(uses[name]), list(uses[name])
    while todo and name not in reached:
        new = uses[todo.pop()] - reached
        reached |= new
        todo += new
    return name in reached
