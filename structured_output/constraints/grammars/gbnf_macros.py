"""xgrammar's macros, such as `Regex("[0-9]+")`, with the meaning that they have there."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, NoReturn

from structured_output.constraints.grammars.dispatch import containing, in_free_text
from structured_output.constraints.grammars.gbnf_pieces import GbnfText, Piece
from structured_output.constraints.regex.edges import common
from structured_output.constraints.regex.patterns import exact_term, resolve
from structured_output.constraints.regex.syntax import RegexParser
from structured_output.language.rules import Loop, Rule, Symbol, Tokens, choice
from structured_output.language.terms import (
    ANYTHING,
    Ranges,
    Term,
    both,
    chars,
    complement,
    literal,
    repeat,
)
from structured_output.limits import Limits

_UNESCAPED_IN_JSON = repeat(chars(complement([(0, 0x1F), (0x22, 0x22), (0x5C, 0x5C)])))
_ASCII = ((0, 0x7F),)
_FLAGS = {"true": True, "false": False}


class _Call(NamedTuple):
    macro: Piece
    values: list[Any]
    options: dict[str, Any]


class MacroReader:
    """`tokens` makes the symbol for a token among some ids or, if it is negated, outside them."""

    def __init__(
        self,
        text: GbnfText,
        symbols: Mapping[str, Symbol],
        tokens: Callable[[Iterable[int], bool, Piece], Tokens],
        limits: Limits,
    ) -> None:
        self._text, self._symbols, self._tokens, self._limits = text, symbols, tokens, limits

    def read(self, macro: Piece, pieces: list[Piece]) -> Symbol:
        """Takes its brackets off the end of `pieces`, which are in reverse order."""
        call = _Call(macro, [], {})
        pieces.pop()
        call.values.extend(self._values(pieces, call.options, 0))
        match macro.text:
            case "Regex":
                symbol: Symbol = self._regex(call)
            case "Substring":
                symbol = _runs_of(self._all(call, call.values, str))
            case "TagDispatch":
                symbol = self._dispatch_on_text(call)
            case "TokenTagDispatch":
                symbol = self._dispatch_on_tokens(call)
            case _ if call.values:
                symbol = self._tokens(self._all(call, call.values, int), macro.text == "ExcludeToken", macro)
            case _:
                self._fail(call, "needs a token's id")
        if call.options:
            self._fail(call, f"has no option {next(iter(call.options))[:40]!r}")
        return symbol

    # Arguments.

    def _values(self, pieces: list[Piece], options: dict[str, Any] | None, depth: int) -> list[Any]:
        """Up to the closing bracket. Those with a keyword go to `options`."""
        self._limits.check("max_nesting", depth, "the nesting of the grammar")
        values = []
        while not (piece := pieces.pop()).is_sign(")"):
            if options is not None and piece.kind == "word" and pieces[-1].is_sign("="):
                pieces.pop()
                options[piece.text] = self._value(pieces.pop(), pieces, depth)
            else:
                values.append(self._value(piece, pieces, depth))
            if not pieces[-1].is_sign(")") and not (comma := pieces.pop()).is_sign(","):
                self._text.fail("expected , or )", comma.offset)
        return values

    def _value(self, piece: Piece, pieces: list[Piece], depth: int) -> Any:
        if piece.is_sign("("):
            return self._values(pieces, None, depth + 1)
        if piece.kind == "text":
            return self._text.string(piece)
        if piece.kind == "name":
            return self._symbols[piece.text]
        if piece.kind == "word" and piece.text in _FLAGS:
            return _FLAGS[piece.text]
        if piece.kind == "word" and piece.text.isdecimal():
            return int(piece.text[:18])
        self._text.fail(f"the bad argument {piece.text[:40]!r}", piece.offset)

    def _fail(self, call: _Call, problem: str) -> NoReturn:
        self._text.fail(f"{call.macro.text} {problem}", call.macro.offset)

    def _all(self, call: _Call, values: list[Any], kind: type) -> list[Any]:
        if any(type(value) is not kind for value in values):
            self._fail(call, f"has an argument that should be of the type {kind.__name__}")
        return values

    def _option(self, call: _Call, name: str, default: Any) -> Any:
        return self._all(call, [call.options.pop(name, default)], type(default))[0]

    def _rests(self, call: _Call, kind: type) -> dict[Any, Symbol]:
        """For each trigger, what must follow it."""
        rests: dict[Any, list[Symbol]] = {}
        for pair in self._all(call, call.values, list):
            if len(pair) != 2 or type(pair[0]) is not kind or not isinstance(pair[1], Term | Rule | Loop):
                self._fail(call, "takes pairs of a trigger and a rule")
            rests.setdefault(pair[0], []).append(pair[1])
        return {trigger: choice(options) for trigger, options in rests.items()}

    # Meanings.

    def _regex(self, call: _Call) -> Term:
        if len(self._all(call, call.values, str)) != 1:
            self._fail(call, "takes one pattern")
        flags = self._option(call, "flags", "s")
        if set(flags) - set("isu"):
            self._fail(call, "knows only the flags i, s and u")
        term = exact_term(resolve(_XgrammarParser(f"(?{flags}){call.values[0]}", self._limits).parse()))
        return both([term, _UNESCAPED_IN_JSON]) if self._option(call, "json_string", False) else term

    def _dispatch_on_text(self, call: _Call) -> Symbol:
        rests = self._rests(call, str)
        excluded = tuple(self._all(call, self._option(call, "excludes", []), str))
        loops = self._option(call, "loop_after_dispatch", True)
        if "" in rests or "" in excluded:
            self._fail(call, "has an empty trigger or exclude")
        return (
            in_free_text(rests, excluded, once=not loops) if rests else both([ANYTHING], containing(excluded))
        )

    def _dispatch_on_tokens(self, call: _Call) -> Symbol:
        rests = self._rests(call, int)
        excluded = self._all(call, self._option(call, "excludes", []), int)
        free = self._tokens([*rests, *excluded], True, call.macro)
        calls = [(self._tokens([trigger], False, call.macro), rest) for trigger, rest in rests.items()]
        if self._option(call, "loop_after_dispatch", True):
            return Loop(Rule([(free,), *calls]))
        return Rule([(Loop(free), Rule([(), *calls]))])


def _runs_of(chunks: list[str]) -> Rule:
    """Any number of `chunks` in a row, from any of them on."""
    starts = [Rule([()])]
    for chunk in reversed(chunks):
        starts.append(Rule([(), (literal(chunk), starts[-1])]))
    return Rule((start,) for start in starts)


class _XgrammarParser(RegexParser):
    """Only a newline ends a line, and only ASCII letters have two cases."""

    _line_ends = ((0xA, 0xA),)

    def _folded(self, ranges: Ranges) -> Ranges:
        return (*ranges, *super()._folded(common(ranges, _ASCII)))
