"""Mistakes in a grammar."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from structured_output.constraints.grammars.endless import endless_rules
from structured_output.constraints.grammars.gbnf import GbnfReader
from structured_output.constraints.grammars.gbnf_pieces import is_gbnf
from structured_output.constraints.grammars.lark_definitions import NotPlainError, Tree, look_up, parse_lark
from structured_output.constraints.grammars.lark_limits import check_lark
from structured_output.constraints.grammars.lark_rules import read_rules
from structured_output.language.rules import Rule
from structured_output.testing.mistakes.patterns import in_class, in_regex
from structured_output.testing.outline import LIMITS

Uses = Mapping[str, set[str]]
"""For each rule, the names in its body."""


def in_grammar(source: str) -> Iterator[str]:
    return _in_gbnf(source) if is_gbnf(source) else _in_lark(source)


def _in_gbnf(source: str) -> Iterator[str]:
    reader = GbnfReader(source, LIMITS)
    rules, written = reader.named_rules(), reader.text.rules
    for name in reader.text.redefined:
        yield f"the rule {name} is defined more than once, and only its last definition counts"
    if hinted := [name for name in rules if written[name].has_hint]:
        yield f"a look-ahead such as that of the rule {hinted[0]} is a hint for xgrammar, and forbids no text"
    yield from (_unused(name, "root") for name in written if name not in rules)
    yield from _endless({rule: name for name, rule in rules.items()})
    for name, definition in written.items():
        for members in (piece.text for piece in definition.body if piece.kind == "set"):
            yield from (f"in the rule {name}, {warning}" for warning in in_class(members))


def _in_lark(source: str) -> Iterator[str]:
    try:
        scope, ignored = grammar = parse_lark(source, LIMITS)
    except NotPlainError:
        check_lark(source, LIMITS)
        return
    # What comes from an `%import` is not the author's.
    written = {name: [body for body, home in each.bodies if home is scope] for name, each in scope.items()}
    bodies = {name: trees for name, trees in written.items() if trees}
    uses = {name: _names_in(trees) - set(scope[name].parameters) for name, trees in bodies.items()}
    used = _reached({"start", *_names_in(ignored)}, uses)
    for name in sorted(used):
        look_up(name, scope)  # Raises if it is not defined.
    yield from (_unused(name, "start") for name in bodies if name not in used)
    yield from _endless(read_rules(grammar, LIMITS).names)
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


def _unused(name: str, first: str) -> str:
    return f"the rule {name} is never used: {first} does not lead to it"


def _endless(names: Mapping[Rule, str]) -> Iterator[str]:
    for name in sorted(set(endless_rules(names))):
        yield f"the rule {name} can never end: each of its alternatives needs a rule that cannot"


def _reached(firsts: Iterable[str], uses: Uses) -> set[str]:
    reached = set(firsts)
    todo = list(reached)
    while todo:
        new = uses.get(todo.pop(), set()) - reached
        reached |= new
        todo += new
    return reached
