"""Turns the terminals of a plain Lark grammar into regular expressions."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from structured_output.constraints.grammars.borders.terminal import Regex
from structured_output.constraints.grammars.lark_definitions import (
    LarkDefinition,
    NotPlainError,
    Scope,
    Tree,
    bounds,
    fail,
    look_up,
)
from structured_output.constraints.grammars.lark_regex import PythonParser, without_laziness
from structured_output.constraints.regex import nodes
from structured_output.constraints.regex.looks import reach, reach_back
from structured_output.constraints.regex.nodes import Syntax
from structured_output.constraints.regex.patterns import prepared, resolve
from structured_output.constraints.regex.rounds import solved
from structured_output.errors import StructuredOutputError
from structured_output.language import terms
from structured_output.language.search import TooLargeError, is_empty
from structured_output.language.terms import NOTHING, Term
from structured_output.limits import Limits


class _Named(NamedTuple):
    syntax: Syntax
    size: int
    grouping: list[PythonParser]


class TerminalReader:
    """Raises NotPlainError for a regex that only an engine can read."""

    def __init__(self, scope: Scope, limits: Limits) -> None:
        self._scope, self._limits = scope, limits
        self._named: dict[LarkDefinition, _Named | None] = {}  # None while it is being read.
        self._size = self._depth = 0
        self._grouping: list[PythonParser] = []
        """Of the regexes in the present terminal that have groups."""

    def read(self, tree: Tree) -> Regex:
        """A literal, a range, or any expression over terminals."""
        self._size, self._grouping = 0, []
        syntax = self._syntax(tree, self._scope)
        if len(self._grouping) > 1 and any(parser.refers_by_number for parser in self._grouping):
            raise StructuredOutputError(
                f"unsupported grammar: lark numbers the groups of all regexes in {_label(tree)} together, "
                "so refer to a group by name"
            )
        return _regex(syntax, _label(tree))

    def _syntax(self, tree: Tree, scope: Scope) -> Syntax:
        self._grow(1)
        first, *rest = tree.children or [None]
        match tree.data:
            case "expansions":
                return nodes.union([self._syntax(child, scope) for child in tree.children])
            case "expansion":
                return nodes.concat([self._syntax(child, scope) for child in tree.children])
            case "maybe":
                return nodes.quantified(self._syntax(first, scope), 0, 1)
            case "expr":
                return nodes.quantified(self._syntax(first, scope), *bounds(rest, self._limits))
            case "value" if getattr(first, "is_term", False):
                return self._terminal(look_up(first.name, scope))
            case "value" if hasattr(first, "children"):
                return self._syntax(first, scope)
            case "literal":
                return self._literal(first)
            case "range":
                low, high = (_text(token.removesuffix("i")) for token in tree.children)
                if not len(low) == len(high) == 1 or low > high:
                    fail(f"a bad range at line {first.line}")
                return terms.chars([(ord(low), ord(high))])
        fail("a terminal or an %ignore holds a rule or an alias")

    def _terminal(self, definition: LarkDefinition) -> Syntax:
        if definition not in self._named:
            self._named[definition] = None
            size, grouping, self._grouping = self._size, self._grouping, []
            self._depth += 1
            self._limits.check("max_depth", self._depth, "the chain of terminals")
            syntax = nodes.union([self._syntax(body, scope) for body, scope in definition.bodies])
            self._depth -= 1
            self._named[definition] = _Named(syntax, self._size - size, self._grouping)
            self._size, self._grouping = size, grouping
        named = self._named[definition] or fail(f"the terminal {definition.name[:40]!r} holds itself")
        self._grow(named.size)
        self._grouping += named.grouping
        return named.syntax

    def _grow(self, size: int) -> None:
        self._size += size
        self._limits.check("max_size", self._size, "the size of a terminal with its parts written out")

    def _literal(self, token: Tree) -> Syntax:
        source = token.rstrip("imslux")
        flags = token[len(source) :].replace("l", "")
        self._size += len(source)
        if source[0] == '"' and not flags:
            return terms.literal(_text(source))
        pattern = re.escape(_text(source)) if source[0] == '"' else source[1:-1]
        parser = PythonParser(f"(?{flags}){pattern}" if flags else pattern, self._limits)
        try:
            syntax = parser.parse()
        except StructuredOutputError as error:
            if str(error).startswith(("invalid regex", "unsupported regex")):
                raise NotPlainError from None
            raise
        if parser.group_count:
            self._grouping.append(parser)
        return prepared(syntax)


def _text(quoted: str) -> str:
    """JSON's escapes come first, since the engines read those."""
    from lark import LarkError
    from lark.load_grammar import eval_escaping

    try:
        text = json.loads(quoted)
    except ValueError:
        try:
            text = eval_escaping(quoted[1:-1]).replace("\\\\", "\\")
        except (LarkError, ValueError):
            fail(f"a bad escape in {quoted[:40]}")
    text.encode()  # Raises for a lone surrogate.
    return str(text)


def _label(tree: Tree) -> str:
    leaves = tree.scan_values(lambda leaf: True)
    return " ".join(getattr(leaf, "name", leaf) for leaf in leaves)[:60]


def _regex(syntax: Syntax, label: str) -> Regex:
    if isinstance(syntax, Term):
        return Regex(label, syntax, syntax)
    looks_outward = reach_back(syntax) > 0 or reach(syntax) > 0
    syntax = without_laziness(syntax)
    alone, inexact = resolve(syntax)
    irregular = [part.feature for part in nodes.walk(syntax) if isinstance(part, nodes.Irregular)]
    if irregular or (inexact and not looks_outward):
        feature = irregular[0] if irregular else inexact
        raise StructuredOutputError(f"unsupported grammar: masks cannot enforce {feature}, in {label}")
    if inexact:
        return Regex(label, syntax, None)
    try:  # A terminal is used in many places, and engines bear few intersections.
        alone = solved(alone)
    except TooLargeError:
        alone = NOTHING if is_empty(alone) else alone
    return Regex(label, syntax if looks_outward else alone, alone)
