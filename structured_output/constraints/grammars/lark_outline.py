"""Finds the rules of a Lark grammar that can never end, which the engines compile without a word."""

from __future__ import annotations

import re

from structured_output.language.rules import Rule, Symbol, settle
from structured_output.language.terms import BLANK
from structured_output.pacing import checkpoint

_PIECE = re.compile(r'<[^<>\s]*+>|(?P<may_skip>[*?]|[{~]\s*+(?:0|,))|[\w-]++|[()\[\]|"]')


def endless_rules(bodies: dict[str, str]) -> list[str]:
    """`bodies` have a lone `"` for each string and regex. What is not understood counts as ending."""
    rules = {name: Rule() for name in bodies}
    for name, body in bodies.items():
        rules[name].options = _outline(body, rules).options
    settle(Rule((rule,) for rule in rules.values()))
    return [name for name, rule in rules.items() if not rule.options]


def _outline(body: str, rules: dict[str, Rule]) -> Rule:
    """The rules that each alternative cannot do without."""
    groups: list[list[list[Symbol]]] = [[[]]]
    for found in _PIECE.finditer(body):
        checkpoint()
        piece, options = found[0], groups[-1]
        if found["may_skip"]:
            options[-1][-1:] = [BLANK]
        elif piece == "|":
            options.append([])
        elif piece in ("(", "["):
            groups.append([[]])
        elif piece in (")", "]") and len(groups) > 1:
            groups.pop()
            groups[-1][-1].append(Rule(map(tuple, options)) if piece == ")" else BLANK)
        else:
            options[-1].append(rules.get(piece, BLANK))
    return Rule(map(tuple, groups[0]))
