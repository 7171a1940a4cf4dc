"""Rewrites terms as rules, for an engine that cannot take them whole."""

from __future__ import annotations

from structured_output.language.rules import Rule
from structured_output.language.search import automaton
from structured_output.language.terms import Term, chars

MAX_STATES = 4_000


def state_rules(term: Term) -> Rule:
    """One rule for each state of `term`, with only plain terms inside. Raises TooLargeError."""
    states = automaton(term, MAX_STATES)
    rules = {state: Rule([()] * state.nullable) for state in states}
    for state, found in states.items():
        rules[state].options += [(chars(ranges), rules.get(rest, rest)) for rest, ranges in found.items()]
    return rules.get(term, Rule())
