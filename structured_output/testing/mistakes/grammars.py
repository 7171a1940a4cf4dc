"""Mistakes in a grammar."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from math import inf

from structured_output.constraints.grammars.gbnf import is_gbnf, named_rules, spellings
from structured_output.constraints.grammars.lark_definitions import (
    NotPlainError,
    Tree,
    bounds,
    look_up,
    parse_lark,
)
from structured_output.constraints.grammars.lark_limits import check_lark_size
from structured_output.language.rules import Rule, Symbol, settle
from structured_output.language.terms import BLANK
from structured_output.testing.mistakes.patterns import in_class, in_regex
from structured_output.testing.outline import LIMITS

Uses = Mapping[str, set[str]]
"""For each rule, the names in its body."""


def in_grammar(source: str) -> Iterator[str]:
    return _in_gbnf(source) if is_gbnf(source) else _in_lark(source)


def _in_gbnf(source: str) -> Iterator[str]:
    rules, bodies = named_rules(source, LIMITS), spellings(source, LIMITS)
    uses = {name: {text for kind, text in tokens if kind == "name"} for name, tokens in bodies.items()}
    yield from (_unused(name, "root") for name in bodies if name not in rules)
    yield from _endless(rules, uses)
    for name, tokens in bodies.items():
        for members in (text for kind, text in tokens if kind == "set"):
            yield from (f"in the rule {name}, {warning}" for warning in in_class(members))


def _in_lark(source: str) -> Iterator[str]:
    check_lark_size(source, LIMITS)
    try:
        scope, ignored = parse_lark(source)
    except NotPlainError:
        return
    # What comes from an `%import` is not the author's.
    written = {name: [body for body, home in each.bodies if home is scope] for name, each in scope.items()}
    bodies = {name: trees for name, trees in written.items() if trees}
    uses = {name: _names_in(trees) - set(scope[name].parameters) for name, trees in bodies.items()}
    used = _reached({"start", *_names_in(ignored)}, uses)
    for name in sorted(used):
        look_up(name, scope)  # Raises if it is not defined.
    yield from (_unused(name, "start") for name in bodies if name not in used)
    rules = {name: Rule() for name in bodies if name in used}
    for name, rule in rules.items():
        rule.options = [(_needs(tree, rules),) for tree in bodies[name]]
    yield from _endless(rules, uses)
    for name, trees in bodies.items():
        yield from (f"in the rule {name}, {warning}" for warning in _in_regexes(trees))
    yield from (f"in %ignore, {warning}" for warning in _in_regexes(ignored))


def _in_regexes(trees: list[Tree]) -> Iterator[str]:
    for tree in trees:
        for token in tree.scan_values(lambda leaf: getattr(leaf, "type", None) == "REGEXP"):
            yield from in_regex(token[1 : token.rindex("/")])


def _names_in(trees: list[Tree]) -> set[str]:
    """The name after `->` is only a label."""
    parts = (part for tree in trees for part in tree.iter_subtrees() if part.data != "alias")
    return {child.name for part in parts for child in part.children if hasattr(child, "name")}


def _needs(tree: Tree, rules: dict[str, Rule]) -> Symbol:
    """A part of a Lark rule, with only the rules that it cannot do without."""
    match getattr(tree, "data", None):
        case "expansions":
            return Rule((_needs(option, rules),) for option in tree.children)
        case "expansion":
            return Rule([tuple(_needs(part, rules) for part in tree.children)])
        case "expr" if bounds(tree.children[1:], LIMITS)[0] == 0:
            return BLANK
        case "expr" | "alias" | "value" | "template_usage":
            return _needs(tree.children[0], rules)
    return rules.get(getattr(tree, "name", ""), BLANK)


def _unused(name: str, first: str) -> str:
    return f"the rule {name} is never used: {first} does not lead to it"


def _endless(rules: dict[str, Rule], uses: Uses) -> Iterator[str]:
    settle(Rule((rule,) for rule in rules.values()))
    endless = {name: uses[name] for name, rule in rules.items() if rule.shortest == inf}
    for name in endless:
        # Any other endless rule is only a victim of one that leads to itself.
        if name in _reached(uses[name], endless):
            yield f"the rule {name} can never end: each of its alternatives needs a rule that cannot"


def _reached(firsts: Iterable[str], uses: Uses) -> set[str]:
    reached = set(firsts)
    todo = list(reached)
    while todo:
        new = uses.get(todo.pop(), set()) - reached
        reached |= new
        todo += new
    return reached
