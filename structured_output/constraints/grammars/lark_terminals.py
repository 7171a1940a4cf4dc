"""Turns the terminals of a plain Lark grammar into terms."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from math import inf

from structured_output.constraints.grammars.lark_definitions import (
    Definition,
    NotPlainError,
    Scope,
    Tree,
    bounds,
    fail,
    look_up,
)
from structured_output.constraints.grammars.lark_regex import PythonParser, looks_outward, without_laziness
from structured_output.constraints.regex import nodes
from structured_output.constraints.regex.edges import common, first_chars, starting_with
from structured_output.constraints.regex.nodes import Syntax
from structured_output.constraints.regex.patterns import resolve
from structured_output.constraints.regex.rounds import solved
from structured_output.errors import StructuredOutputError
from structured_output.language import terms
from structured_output.language.rules import Loop, Rule
from structured_output.language.search import TooLargeError, is_empty
from structured_output.language.terms import NOTHING, Ranges, Term, alt, optional, repeat, seq
from structured_output.limits import Limits
from structured_output.pacing import checkpoint


class Terminals:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._named: dict[Definition, tuple[Syntax, int] | None] = {}  # None while it is being read.
        self._terms: dict[Tree, Term] = {}
        self._size = 0

    def term(self, tree: Tree, scope: Scope) -> Term:
        """The texts of a literal, a range, or any expression over terminals."""
        if tree not in self._terms:
            self._size = 0
            self._terms[tree] = _resolved(self._syntax(tree, scope), _label(tree))
        return self._terms[tree]

    def _syntax(self, tree: Tree, scope: Scope) -> Syntax:
        checkpoint()
        self._size += 1
        self._limits.check("max_size", self._size, "the size of a terminal with its parts written out")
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

    def _terminal(self, definition: Definition) -> Syntax:
        if definition not in self._named:
            self._named[definition], before = None, self._size
            syntax = nodes.union([self._syntax(body, scope) for body, scope in definition.bodies])
            self._named[definition], self._size = (syntax, self._size - before), before
        syntax, size = self._named[definition] or fail(f"the terminal {definition.name[:40]!r} holds itself")
        self._size += size
        return syntax

    def _literal(self, token: Tree) -> Syntax:
        source = token.rstrip("imslux")
        flags = token[len(source) :].replace("l", "")
        self._size += len(source)
        if source[0] == '"' and not flags:
            return terms.literal(_text(source))
        pattern = re.escape(_text(source)) if source[0] == '"' else source[1:-1]
        try:
            return PythonParser(f"(?{flags}){pattern}" if flags else pattern, self._limits).parse()
        except StructuredOutputError as error:
            if str(error).startswith(("invalid regex", "unsupported regex")):
                raise NotPlainError from None
            raise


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


def _resolved(syntax: Syntax, label: str) -> Term:
    if isinstance(syntax, Term):
        return syntax
    term, inexact = resolve(without_laziness(syntax))
    if looks_outward(syntax):
        inexact = "a look-around or word boundary that looks past its terminal"
    if inexact:
        raise StructuredOutputError(f"unsupported grammar: masks cannot enforce {inexact}, in {label}")
    with suppress(TooLargeError):  # A terminal is used in many places, and engines bear few intersections.
        return solved(term)
    return NOTHING if is_empty(term) else term


class Ignored:
    """The `%ignore` text that may stand before each terminal, and at the end."""

    def __init__(self, pieces: list[Term]) -> None:
        runs = {piece: run for piece in pieces if (run := _last_run(piece))}
        starts = first_chars(alt(runs))
        # Such a piece, as a comment to the end of the line, takes all that it can.
        self._greedy = {piece: run for piece, run in runs.items() if common(starts, run) == starts}
        others = alt(piece for piece in pieces if piece not in self._greedy)
        self._gap = repeat(self._after_greedy(others))
        self.at_end = seq(self._gap, optional(alt(self._greedy)))

    def before(self, term: Term) -> Term:
        if term.nullable:
            return optional(self.before(terms.without_blank(term)))
        return seq(self._gap, self._after_greedy(term))

    def _after_greedy(self, term: Term) -> Term:
        """`term`, alone or after a greedy piece that would not have taken its first character."""
        pairs = self._greedy.items()
        return alt([term, *(seq(piece, starting_with(term, terms.complement(run))) for piece, run in pairs)])


class Separate:
    """As `Ignored`, but each terminal and each ignored piece stays a term of its own, for a lexer."""

    def __init__(self, pieces: list[Term]) -> None:
        self.at_end = Loop(Rule((piece,) for piece in pieces))
        self._rules: dict[Term, Rule] = {}

    def before(self, term: Term) -> Rule:
        return self._rules.setdefault(term, Rule([(self.at_end, term)]))


def _last_run(term: Term) -> Ranges:
    """The characters of which `term` ends in any number."""
    last = term.parts[-1] if isinstance(term, terms.Seq) else term
    is_run = isinstance(last, terms.Repeat) and last.high == inf and nodes.is_character(last.item)
    return first_chars(last) if is_run else ()
