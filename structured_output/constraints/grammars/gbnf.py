"""Reads a GBNF (EBNF) grammar."""

from __future__ import annotations

import re
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from math import inf
from typing import NamedTuple, NoReturn

from structured_output.errors import StructuredOutputError
from structured_output.language import terms
from structured_output.language.rules import Rule, Symbol, choice, loop, sequence
from structured_output.limits import Limits
from structured_output.pacing import checkpoint

_TOKEN = re.compile(
    r"""(?P<skip>\s+|\#[^\n]*)
    | (?P<head>[\w-]+)\s*::=
    | (?P<name>[\w-]+)
    | "(?P<text>(?:[^"\\\n]|\\.)*)"
    | \[(?P<set>(?:[^\]\\\n]|\\.)*)\]
    | \{\s*(?P<count>(?:[0-9]{1,18}\s*)?(?:,\s*(?:[0-9]{1,18}\s*)?)?)\}
    | (?P<sign>[()|*+?.])""",
    re.VERBOSE,
)
_CHAR = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))|.", re.DOTALL)
_ESCAPES = dict(zip("ntrbfvae0", "\n\t\r\b\f\v\a\x1b\0", strict=True))
_QUANTIFIERS: dict[str, tuple[int, float]] = {"*": (0, inf), "+": (1, inf), "?": (0, 1)}
_MAX_INLINED_TOKENS = 2_000
_MAX_INLINED_DEPTH = 16


class _Token(NamedTuple):
    kind: str
    text: str
    offset: int


def is_gbnf(source: str) -> bool:
    """Tells GBNF from Lark by how the first rule is defined."""
    first_rule = re.search(r"^[ \t]*[?!]?[\w-]+\s*(::=|[:\[.])", source, re.MULTILINE)
    return first_rule[1] == "::=" if first_rule else "::=" in source


def read_gbnf(source: str, limits: Limits) -> Symbol:
    return _Reader(source, limits).read()


def named_rules(source: str, limits: Limits) -> dict[str, Rule]:
    """The rules that `root` reaches, each as its author wrote it. For messages, not for masks."""
    return _Reader(source, limits).named_rules()


def spellings(source: str, limits: Limits) -> dict[str, list[tuple[str, str]]]:
    """For every rule, the kind and text of each token in its body. A character class has the kind "set"."""
    return {name: [token[:2] for token in body] for name, body in _Reader(source, limits).bodies.items()}


def _spliced(option: tuple[Symbol, ...]) -> tuple[Symbol, ...]:
    """A rule for each alternative makes a large grammar slow for xgrammar to compile."""
    match option:
        case (Rule(options=[only]),):
            return only
    return option


class _Reader:
    def __init__(self, source: str, limits: Limits) -> None:
        self._source = source
        self._limits = limits
        self.bodies = self._split_rules()
        self._symbols: dict[str, Symbol] = {}
        self._tokens: list[_Token] = []

    def read(self) -> Symbol:
        """Rules that are regular become terms, which both engines match fastest."""
        uses = self._uses()
        self._limits.check("max_rules", len(uses), "the grammar")
        self._symbols = {name: Rule() for name in uses}
        sorter = TopologicalSorter(uses)
        with suppress(CycleError):  # The sorter still gives every rule that reaches no cycle.
            sorter.prepare()
        weights: dict[str, int] = {}
        depth = 0
        while (names := sorter.get_ready()) and (depth := depth + 1) <= _MAX_INLINED_DEPTH:
            for name in names:
                tokens = self.bodies[name]
                weight = sum(weights[token.text] if token.kind == "name" else 1 for token in tokens)
                if weight <= max(_MAX_INLINED_TOKENS, len(tokens)):
                    self._symbols[name], weights[name] = self._body(name), weight
                    sorter.done(name)
        for name, rule in self._symbols.items():
            if name not in weights and isinstance(rule, Rule):
                rule.options = [(self._body(name),)]
        return self._symbols["root"]

    def named_rules(self) -> dict[str, Rule]:
        rules = {name: Rule() for name in self._uses()}
        self._symbols = dict(rules)
        for name, rule in rules.items():
            rule.options = [(self._body(name),)]
        return rules

    def _fail(self, problem: str, offset: int) -> NoReturn:
        line = self._source.count("\n", 0, offset) + 1
        column = offset - self._source.rfind("\n", 0, offset)
        raise StructuredOutputError(f"invalid grammar: {problem} at line {line}, column {column}")

    def _split_rules(self) -> dict[str, list[_Token]]:
        bodies: dict[str, list[_Token]] = {}
        body, at = None, 0
        while at < len(self._source):
            checkpoint()
            found = _TOKEN.match(self._source, at)
            if found is None or found.lastgroup is None:
                self._fail(f"unexpected {self._source[at]!r}", at)
            token = _Token(found.lastgroup, found[found.lastgroup], at)
            if token.kind == "head":
                if token.text in bodies:
                    self._fail(f"a second definition of {token.text[:40]!r}", at)
                body = bodies[token.text] = []
            elif token.kind != "skip":
                if body is None:
                    self._fail("expected a rule's name and ::=", at)
                body.append(token)
            at = found.end()
        return bodies

    def _uses(self) -> dict[str, list[str]]:
        """For each rule that `root` reaches, the rules that it names."""
        if "root" not in self.bodies:
            raise StructuredOutputError("invalid grammar: it has no rule called root")
        uses: dict[str, list[str]] = {"root": []}
        queue = [("root", 0)]
        for name, depth in queue:
            self._limits.check("max_depth", depth, "the chain of rules")
            for token in self.bodies[name]:
                if token.kind != "name":
                    continue
                if token.text not in self.bodies:
                    self._fail(f"the undefined rule {token.text[:40]!r}", token.offset)
                uses[name].append(token.text)
                if token.text not in uses:
                    uses[token.text] = []
                    queue.append((token.text, depth + 1))
        return uses

    def _body(self, name: str) -> Symbol:
        self._tokens = self.bodies[name][::-1]
        symbol = self._options(0)
        if self._tokens:
            self._fail("unmatched )", self._tokens[-1].offset)
        return symbol

    def _options(self, depth: int) -> Symbol:
        self._limits.check("max_nesting", depth, "the nesting of the grammar")
        options: list[list[Symbol]] = [[]]
        stacked = 0
        while self._tokens and self._tokens[-1][:2] != ("sign", ")"):
            checkpoint()
            token = self._tokens.pop()
            if token[:2] == ("sign", "|"):
                options.append([])
            elif token.kind == "count" or (token.kind == "sign" and token.text in _QUANTIFIERS):
                if not options[-1]:
                    self._fail("nothing to repeat", token.offset)
                stacked += 1
                self._limits.check("max_nesting", depth + stacked - 1, "the nesting of the grammar")
                options[-1][-1] = loop(options[-1][-1], *self._bounds(token))
            else:
                stacked = 0
                options[-1].append(self._atom(token, depth))
        symbol = choice(map(sequence, options))
        if len(options) > 1 and isinstance(symbol, Rule):
            symbol.options = [_spliced(option) for option in symbol.options]
        return symbol

    def _bounds(self, token: _Token) -> tuple[int, float]:
        if token.kind == "sign":
            return _QUANTIFIERS[token.text]
        least, comma, most = (part.strip() for part in token.text.partition(","))
        low = int(least or 0)
        high = int(most) if most else inf if comma else low
        if low > high or not (least or most):
            self._fail("bad repeat bounds", token.offset)
        self._limits.check("max_repeat", int(most or least), "a repeat count in the grammar")
        return low, high

    def _atom(self, token: _Token, depth: int) -> Symbol:
        if token.kind == "name":
            return self._symbols[token.text]
        if token.kind == "text":
            return terms.literal("".join(self._char(char, token) for char in _CHAR.finditer(token.text)))
        if token.kind == "set":
            return self._set(token)
        if token.text == ".":
            return terms.ANY_CHAR
        inner = self._options(depth + 1)
        if not self._tokens:
            self._fail("unmatched (", token.offset)
        self._tokens.pop()
        return inner

    def _set(self, token: _Token) -> Symbol:
        negated = token.text.startswith("^")
        members = list(_CHAR.finditer(token.text, negated))[::-1]
        ranges = []
        while members:
            low = high = ord(self._char(members.pop(), token))
            if len(members) > 1 and members[-1][0] == "-":
                members.pop()
                high = ord(self._char(members.pop(), token))
            if low > high:
                self._fail("a range is out of order", token.offset)
            ranges.append((low, high))
        return terms.chars(terms.complement(ranges) if negated else ranges)

    def _char(self, found: re.Match[str], token: _Token) -> str:
        if found.lastindex is None:
            return found[0]
        if found.lastindex < 4:
            point = int(found[found.lastindex], 16)
            if point > 0x10FFFF or (token.kind == "text" and 0xD800 <= point < 0xE000):
                self._fail("a bad code point", token.offset)
            return chr(point)
        if found[4].isalnum() and found[4] not in _ESCAPES:
            self._fail(f"the unknown escape \\{found[4]}", token.offset)
        return _ESCAPES.get(found[4], found[4])
