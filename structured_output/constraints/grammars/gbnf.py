"""Reads a GBNF grammar: llama.cpp's, and xgrammar's EBNF."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from math import inf
from typing import NamedTuple

from structured_output.constraints.grammars.gbnf_attributes import ended_at, length_to_end_at
from structured_output.constraints.grammars.gbnf_macros import MacroReader
from structured_output.constraints.grammars.gbnf_pieces import TOKEN_MACROS, GbnfText, Piece
from structured_output.errors import StructuredOutputError
from structured_output.language import terms
from structured_output.language.rules import Loop, Rule, Symbol, Tokens, choice, loop, sequence
from structured_output.language.terms import BLANK, NOTHING, Term
from structured_output.limits import Limits
from structured_output.tokens.lexicon import Lexicon

_QUANTIFIERS: dict[str, tuple[int, float]] = {"*": (0, inf), "+": (1, inf), "?": (0, 1)}
_NO_BOUND = ("-1", str(2**31 - 1))  # As xgrammar prints it.
_TOKEN_ID = re.compile(r"<\[([0-9]{1,18})\]>")
_MAX_INLINED_PIECES = 2_000
_MAX_INLINED_DEPTH = 16


def read_gbnf(source: str, limits: Limits) -> Symbol:
    """For where there is no vocabulary. Raises if the grammar speaks of tokens."""
    return GbnfReader(source, limits).read()


class GbnfReader:
    """`has_tokens` says whether `root` leads to a token. Then `read` needs a vocabulary."""

    def __init__(self, source: str, limits: Limits, vocabulary: Lexicon | None = None) -> None:
        self.text = GbnfText(source)
        self._limits, self._vocabulary = limits, vocabulary
        self._uses = self._find_uses()
        reached = (piece for name in self._uses for piece in self.text.rules[name].body)
        self._first_token = next(filter(_speaks_of_tokens, reached), None)
        self.has_tokens = self._first_token is not None
        self.wanted_tokens: set[int] = set()
        """The ids that the rules which have been read ask for."""
        self._symbols: dict[str, Symbol] = {}
        self._macros = MacroReader(self.text, self._symbols, self._tokens, limits)
        self._pieces: list[Piece] = []

    def read(self) -> Symbol:
        if self._first_token and self._vocabulary is None:
            problem = "a token, which only a whole grammar= constraint can name,"
            self.text.fail(problem, self._first_token.offset, "unsupported")
        return self._read_all()["root"]

    def named_rules(self) -> dict[str, Rule]:
        """The rules that `root` reaches, each as its author wrote it. For messages, not for masks."""
        rules = {name: Rule() for name in self._uses}
        with_attributes = [name for name in rules if self.text.rules[name].attributes]
        inlined = dict(self._read_all()) if with_attributes else {}
        self._symbols.update(rules)
        for name, rule in rules.items():
            is_regular = name in with_attributes and isinstance(inlined[name], Term)
            rule.options = [(inlined[name] if is_regular else self._body(name),)]
        return rules

    def _read_all(self) -> dict[str, Symbol]:
        """Rules that are regular become terms, which every backend matches fastest."""
        self._limits.check("max_rules", len(self._uses), "the grammar")
        rules = {name: Rule() for name in self._uses}
        self._symbols.update(rules)
        sorter = TopologicalSorter(
            {name: [u for u in used if u != name] for name, used in self._uses.items()}
        )
        with suppress(CycleError):  # The sorter still gives every rule that reaches no cycle.
            sorter.prepare()
        weights: dict[str, int] = {}
        depth = 0
        while (names := sorter.get_ready()) and (depth := depth + 1) <= _MAX_INLINED_DEPTH:
            for name in names:
                pieces = self.text.rules[name].body
                weight = sum(weights.get(piece.text, 1) if piece.kind == "name" else 1 for piece in pieces)
                if weight > max(_MAX_INLINED_PIECES, len(pieces)):
                    continue
                body = self._body(name)
                symbol = _as_repeat(body, rules[name]) if name in self._uses[name] else body
                if symbol is not None:
                    self._symbols[name], weights[name] = self._with_attributes(name, symbol), weight
                    sorter.done(name)
        for name, rule in rules.items():
            if name not in weights:
                rule.options = [(self._with_attributes(name, self._body(name)),)]
        return self._symbols

    def _find_uses(self) -> dict[str, list[str]]:
        """For each rule that `root` reaches, the rules that it names."""
        rules = self.text.rules
        if "root" not in rules:
            raise StructuredOutputError("invalid grammar: it has no rule called root")
        uses: dict[str, list[str]] = {"root": []}
        queue = [("root", 0)]
        for name, depth in queue:
            self._limits.check("max_depth", depth, "the chain of rules")
            for piece in rules[name].body:
                if piece.kind != "name":
                    continue
                if piece.text not in rules:
                    self.text.fail(f"the undefined rule {piece.text[:40]!r}", piece.offset)
                uses[name].append(piece.text)
                if piece.text not in uses:
                    uses[piece.text] = []
                    queue.append((piece.text, depth + 1))
        return uses

    def _with_attributes(self, name: str, body: Symbol) -> Symbol:
        attributes = self.text.rules[name].attributes
        if attributes is None or (length := length_to_end_at(attributes, self.text)) is None:
            return body
        self._limits.check("max_repeat", length, "a rule's max_chars")
        if not isinstance(body, Term):
            self.text.fail(
                "lazy or max_chars on a rule that is not regular", attributes.offset, "unsupported"
            )
        return ended_at(body, length)

    def _body(self, name: str) -> Symbol:
        self._pieces = self.text.rules[name].body[::-1]
        symbol = self._options(0)
        if self._pieces:
            self.text.fail("unmatched )", self._pieces[-1].offset)
        return symbol

    def _options(self, depth: int) -> Symbol:
        self._limits.check("max_nesting", depth, "the nesting of the grammar")
        options: list[list[Symbol]] = [[]]
        stacked = 0
        while self._pieces and not self._pieces[-1].is_sign(")"):
            piece = self._pieces.pop()
            if piece.is_sign("|"):
                options.append([])
            elif piece.kind == "count" or (piece.kind == "sign" and piece.text in _QUANTIFIERS):
                if not options[-1]:
                    self.text.fail("nothing to repeat", piece.offset)
                stacked += 1
                self._limits.check("max_nesting", depth + stacked - 1, "the nesting of the grammar")
                options[-1][-1] = loop(options[-1][-1], *self._bounds(piece))
            else:
                stacked = 0
                options[-1].append(self._atom(piece, depth))
        symbol = choice(map(sequence, options))
        if len(options) > 1 and isinstance(symbol, Rule):
            symbol.options = [_spliced(option) for option in symbol.options]
        return symbol

    def _bounds(self, piece: Piece) -> tuple[int, float]:
        if piece.kind == "sign":
            return _QUANTIFIERS[piece.text]
        least, comma, most = (part.strip() for part in piece.text.partition(","))
        most = "" if most in _NO_BOUND else most
        low = int(least or 0)
        high = int(most) if most else inf if comma else low
        if low > high or not (least or most):
            self.text.fail("bad repeat bounds", piece.offset)
        self._limits.check("max_repeat", int(most or least), "a repeat count in the grammar")
        return low, high

    def _atom(self, piece: Piece, depth: int) -> Symbol:
        match piece.kind, piece.text:
            case "name", name:
                return self._symbols[name]
            case "text", _:
                return terms.literal(self.text.string(piece))
            case "set", members:
                ranges = self.text.ranges(piece)
                return terms.chars(terms.complement(ranges) if members.startswith("^") else ranges)
            case "token", written:
                return self._tokens([self._token_id(piece)], written.startswith("!"), piece)
            case "macro", _:
                return self._macros.read(piece, self._pieces)
            case "sign", ".":
                return terms.ANY_CHAR
            case "sign", "(":
                inner = self._options(depth + 1)
                if not self._pieces:
                    self.text.fail("unmatched (", piece.offset)
                self._pieces.pop()
                return inner
        self.text.fail(f"unexpected {piece.text[:40]!r}", piece.offset)

    def _token_id(self, piece: Piece) -> int:
        """Of `<[7]>`, or of `<think>`, which is the token with that text, brackets included."""
        written = piece.text.removeprefix("!")
        if written.startswith("<["):
            return int((_TOKEN_ID.fullmatch(written) or self.text.fail("a bad token id", piece.offset))[1])
        if self._vocabulary is None:
            return 0  # With no vocabulary, the rules serve only to find mistakes.
        token = self._vocabulary.lookup.id_of(written)
        if token is None:
            self.text.fail(f"{written[:40]}, which is not one token of this vocabulary,", piece.offset)
        return token

    def _tokens(self, ids: Iterable[int], is_negated: bool, piece: Piece) -> Tokens:
        symbol = Tokens(ids, is_negated=is_negated)
        if self._vocabulary and (highest := max(symbol.ids, default=0)) >= self._vocabulary.size:
            self.text.fail(
                f"the id {highest}, in a vocabulary of {self._vocabulary.size} tokens,", piece.offset
            )
        if not is_negated:
            self.wanted_tokens.update(symbol.ids)
        return symbol


def _speaks_of_tokens(piece: Piece) -> bool:
    return piece.kind == "token" or (piece.kind == "macro" and piece.text in TOKEN_MACROS)


def _spliced(option: tuple[Symbol, ...]) -> tuple[Symbol, ...]:
    """A rule for each alternative makes a large grammar slow for xgrammar to compile."""
    match option:
        case (Rule(options=[only]),):
            return only
    return option


class _Tail(NamedTuple):
    """A symbol that is `again` and then the rule itself, or else `last`."""

    again: Term
    last: Term


def _as_repeat(body: Symbol, rule: Rule) -> Term | None:
    """`x ::= "a" x | "b"` is `"a"* "b"`. xgrammar prints most repeats like that."""
    tail = _as_tail(body, rule)
    return None if tail is None else terms.seq(terms.repeat(tail.again), tail.last)


def _as_tail(symbol: Symbol, rule: Rule) -> _Tail | None:
    """None unless `symbol` holds only terms, and `rule` at its very end."""
    if symbol is rule:
        return _Tail(BLANK, NOTHING)
    if isinstance(symbol, Term):
        return _Tail(NOTHING, symbol)
    if isinstance(symbol, Loop) and (symbol.low, symbol.high) == (0, 1):
        symbol = Rule([(), (symbol.body,)])
    if type(symbol) is not Rule or not symbol.options:
        return None
    tails = []
    for option in symbol.options:
        *before, end = option or (BLANK,)
        regular = [part for part in before if isinstance(part, Term)]
        if len(regular) < len(before) or (tail := _as_tail(end, rule)) is None:
            return None
        tails.append(_Tail(terms.seq(*regular, tail.again), terms.seq(*regular, tail.last)))
    return _Tail(terms.alt(tail.again for tail in tails), terms.alt(tail.last for tail in tails))
