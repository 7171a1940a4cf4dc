"""Finds the rules that can never end, such as `list: "," list`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import inf

from structured_output.errors import StructuredOutputError
from structured_output.language.rules import Rule, reachable, rules_in, settle


def endless_rules(names: Mapping[Rule, str]) -> Iterator[str]:
    """Settles the rules, and names the endless ones that lead to themselves. Any other is only a victim."""
    everything = Rule((rule,) for rule in names)
    uses = {
        rule: [used for option in rule.options for used in rules_in(option)] for rule in reachable(everything)
    }
    settle(everything)
    endless = {rule: used for rule, used in uses.items() if rule.shortest == inf}
    return (names[rule] for rule in reversed(endless) if rule in names and _leads_to_itself(rule, endless))


def check_ends(start: Rule, names: Mapping[Rule, str]) -> None:
    """Settles the rules, and raises if `start` can never end."""
    culprits = endless_rules(names)
    if start.shortest == inf:
        name = next(culprits, names[start])
        raise StructuredOutputError(f"unsatisfiable grammar: the rule {name[:40]!r} can never end")


def _leads_to_itself(rule: Rule, uses: Mapping[Rule, list[Rule]]) -> bool:
    reached = set(uses[rule])
    todo = list(reached)
    while todo and rule not in reached:
        new = set(uses.get(todo.pop(), ())) - reached
        reached |= new
        todo += new
    return rule in reached
