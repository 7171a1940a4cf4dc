"""Reads plain Lark into rules, with its context-free meaning: a terminal may end wherever it matches."""

from __future__ import annotations

from math import inf

from structured_output.constraints.grammars.lark_definitions import (
    Definition,
    LarkGrammar,
    Tree,
    bounds,
    fail,
    look_up,
)
from structured_output.constraints.grammars.lark_terminals import Ignored, Separate, Terminals
from structured_output.errors import StructuredOutputError
from structured_output.language.rules import Rule, Symbol, choice, loop, sequence, settle
from structured_output.language.terms import Term
from structured_output.limits import Limits
from structured_output.pacing import checkpoint

_MAX_INLINED_SIZE = 500
_MAX_INLINED_DEPTH = 24

Argument = Symbol | Definition
"""What a template is given: a symbol, or another template."""
Arguments = dict[str, Argument]
Use = tuple[Definition, tuple[Argument, ...]]


class LarkReader:
    """Rules that are regular become terms, which both engines match fastest.

    Raises NotPlainError for a grammar that only an engine can read.
    """

    def __init__(self, grammar: LarkGrammar, limits: Limits, *, joins_terminals: bool = True) -> None:
        self._scope, self._limits = grammar.scope, limits
        self._terminals = Terminals(limits)
        self.ignored_terms = [self._terminals.term(tree, self._scope) for tree in grammar.ignored]
        self._ignored = Ignored(self.ignored_terms) if joins_terminals else Separate(self.ignored_terms)
        self._symbols: dict[Use, tuple[Symbol, int]] = {}  # With the number of terminals in each.
        self._postponed: list[tuple[Use, Rule]] = []
        self._size = 0

    def read(self) -> Symbol:
        start = self._use((look_up("start", self._scope), ()), 0)
        for use, rule in self._postponed:
            rule.options = [(self._body(use, rule, 0),)]
        if isinstance(start, Rule):
            self._check_ends(start)
        return sequence([start, self._ignored.at_end])

    def _check_ends(self, start: Rule) -> None:
        settle(start)
        if start.shortest == inf:
            *_, name = (use[0].name for use, (symbol, _) in self._symbols.items() if symbol.shortest == inf)
            raise StructuredOutputError(f"unsatisfiable grammar: the rule {name[:40]!r} can never end")

    def _use(self, use: Use, depth: int) -> Symbol:
        if use not in self._symbols:
            self._limits.check("max_rules", len(self._symbols) + 1, "the grammar")
            rule, before = Rule(), self._size
            self._symbols[use] = rule, 1
            if depth > _MAX_INLINED_DEPTH:
                self._postponed.append((use, rule))
            else:
                body = self._body(use, rule, depth + 1)
                rule.options = [(body,)]
                if isinstance(body, Term) and self._size - before <= _MAX_INLINED_SIZE:
                    self._symbols[use] = body, self._size - before
            self._size = before
        symbol, size = self._symbols[use]
        self._size += size
        return symbol

    def _body(self, use: Use, itself: Rule, depth: int) -> Symbol:
        """`list: list "," item | item` becomes `item ("," item)*`, which may be regular."""
        definition, given = use
        if len(given) != len(definition.parameters):
            fail(f"{definition.name[:40]!r} takes {len(definition.parameters)} arguments, not {len(given)}")
        arguments = dict(zip(definition.parameters, given, strict=True))
        options = [
            self._sequence(option, arguments, depth)
            for body, _ in definition.bodies
            for option in body.children
        ]
        firsts = [sequence(option) for option in options if option[:1] != [itself]]
        laters = [sequence(option[1:]) for option in options if option[:1] == [itself]]
        return sequence([choice(firsts), loop(choice(laters))]) if laters else choice(firsts)

    def _sequence(self, option: Tree, arguments: Arguments, depth: int) -> list[Symbol]:
        expansion = option.children[0] if option.data == "alias" else option
        return [self._symbol(child, arguments, depth) for child in expansion.children]

    def _symbol(self, tree: Tree, arguments: Arguments, depth: int) -> Symbol:
        checkpoint()
        first, *rest = tree.children
        match tree.data:
            case "expansions":
                return choice(
                    [sequence(self._sequence(each, arguments, depth + 1)) for each in tree.children]
                )
            case "maybe":
                return loop(self._symbol(first, arguments, depth), 0, 1)
            case "expr":
                return loop(self._symbol(first, arguments, depth), *bounds(rest, self._limits))
        value = self._value(tree, arguments, depth)
        return self._use((value, ()), depth) if isinstance(value, Definition) else value

    def _value(self, tree: Tree, arguments: Arguments, depth: int) -> Argument:
        [value] = tree.children
        if getattr(value, "data", None) == "template_usage":
            name, *given = value.children
            template = arguments.get(name.name) or look_up(name.name, self._scope)
            if not isinstance(template, Definition):
                fail(f"{name.name[:40]!r} is not a template")
            return self._use(
                (template, tuple(self._value(each, arguments, depth + 1) for each in given)), depth
            )
        if getattr(value, "is_term", True):
            self._size += 1
            return self._ignored.before(self._terminals.term(tree, self._scope))
        return arguments.get(value.name) or look_up(value.name, self._scope)
