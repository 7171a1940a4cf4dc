"""Reads the rules of a plain Lark grammar as they are written, with each template filled in."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from structured_output.constraints.grammars.lark_definitions import (
    LarkDefinition,
    LarkGrammar,
    Tree,
    bounds,
    fail,
    look_up,
)
from structured_output.language.rules import Loop, Rule, Symbol
from structured_output.limits import Limits

_MAX_REWRAPS = 2

Argument = Rule | LarkDefinition
"""What a template is given: a rule, or another template."""
Arguments = dict[str, Argument]


class LarkRules(NamedTuple):
    start: Rule
    names: dict[Rule, str]
    terminals: dict[Tree, Rule]
    """Each terminal is a rule of its own, which is still empty."""


def read_rules(grammar: LarkGrammar, limits: Limits) -> LarkRules:
    """The rules that `start` reaches."""
    return _RuleReader(grammar, limits).read()


class _RuleReader:
    def __init__(self, grammar: LarkGrammar, limits: Limits) -> None:
        self._scope, self._limits = grammar.scope, limits
        self._rules: dict[tuple[LarkDefinition, tuple[Argument, ...]], Rule] = {}
        self._terminals: dict[Tree, Rule] = {}
        self._todo: list[tuple[Rule, LarkDefinition, Arguments, int]] = []
        self._depth = 0
        self._wraps: dict[Argument, Counter[int]] = {}
        """For a filled template, how often each place that uses a template has had a part in making it."""

    def read(self) -> LarkRules:
        start = self._rule(look_up("start", self._scope), ())
        for rule, definition, arguments, depth in self._todo:
            self._depth = depth
            self._limits.check("max_depth", depth - 1, "the chain of rules")
            rule.options = [
                option for body, _ in definition.bodies for option in self._options(body, arguments)
            ]
        return LarkRules(start, {rule: use[0].name for use, rule in self._rules.items()}, self._terminals)

    def _rule(self, definition: LarkDefinition, given: tuple[Argument, ...]) -> Rule:
        if (definition, given) not in self._rules:
            if len(given) != len(definition.parameters):
                fail(
                    f"{definition.name[:40]!r} takes {len(definition.parameters)} arguments, not {len(given)}"
                )
            self._limits.check("max_rules", len(self._rules) + 1, "the grammar")
            rule = self._rules[definition, given] = Rule()
            arguments = dict(zip(definition.parameters, given, strict=True))
            self._todo.append((rule, definition, arguments, self._depth + 1))
        return self._rules[definition, given]

    def _options(self, tree: Tree, arguments: Arguments) -> list[tuple[Symbol, ...]]:
        expansions = (option.children[0] if option.data == "alias" else option for option in tree.children)
        return [tuple(self._symbol(child, arguments) for child in each.children) for each in expansions]

    def _symbol(self, tree: Tree, arguments: Arguments) -> Symbol:
        first, *rest = tree.children
        match tree.data:
            case "expansions":
                return Rule(self._options(tree, arguments))
            case "maybe":
                return Loop(self._symbol(first, arguments), 0, 1)
            case "expr":
                return Loop(self._symbol(first, arguments), *bounds(rest, self._limits))
        value = self._value(tree, arguments)
        return self._rule(value, ()) if isinstance(value, LarkDefinition) else value

    def _value(self, tree: Tree, arguments: Arguments) -> Argument:
        [value] = tree.children
        if getattr(value, "data", None) == "template_usage":
            return self._filled(value, arguments)
        if getattr(value, "is_term", True):
            return self._terminals.setdefault(tree, Rule([()]))
        return arguments.get(value.name) or look_up(value.name, self._scope)

    def _filled(self, usage: Tree, arguments: Arguments) -> Rule:
        name, *trees = usage.children
        template = arguments.get(name.name) or look_up(name.name, self._scope)
        if not isinstance(template, LarkDefinition):
            fail(f"{name.name[:40]!r} is not a template")
        given = tuple(self._value(tree, arguments) for tree in trees)
        # In `t{x}: x | t{u{x}}`, what `u{x}` makes comes back to it as `x`, and is wrapped again for ever.
        wraps: Counter[int] = Counter()
        for argument in given:
            wraps |= self._wraps.get(argument, Counter())
        if wraps[id(usage)] > _MAX_REWRAPS:
            fail(f"the template {template.name[:40]!r} is applied to its own result without end")
        wraps[id(usage)] += 1
        rule = self._rule(template, given)
        self._wraps.setdefault(rule, wraps)
        return rule
