"""Outlines a grammar in llguidance's dialect of Lark: which rules it has, and which of them need which."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise

from structured_output.constraints.grammars.lark_pieces import Piece
from structured_output.language.rules import Rule, Symbol
from structured_output.language.terms import BLANK

Bodies = dict[str, list[Piece]]


def bodies_of(pieces: Iterable[Piece]) -> Bodies:
    """What follows the colon of each rule and terminal, without aliases and lines of directives."""
    bodies: Bodies = {}
    body: list[Piece] = []
    for line in _lines(pieces):
        texts = [piece[0] for piece in line]
        first = int(texts[0] in ("?", "!"))
        if line[0].lastgroup == "directive":
            continue
        if ":" in texts and line[first].lastgroup == "name" and texts[first + 1] in (":", "[", "."):
            body = bodies[texts[first]] = []
            line = line[texts.index(":") + 1 :]
        is_alias = False
        for piece in line:
            is_alias = piece[0] == "->" or (is_alias and piece.lastgroup == "name")
            if not is_alias:
                body.append(piece)
    return bodies


def _lines(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    return (list(line) for is_end, line in groupby(pieces, lambda piece: piece[0] == "\n") if not is_end)


def outlined(bodies: Bodies) -> dict[str, Rule]:
    """Each rule with only the rules that it cannot do without. What is not understood counts as ending."""
    rules = {name: Rule() for name in bodies}
    for name, body in bodies.items():
        rules[name].options = _outline(body, rules).options
    return rules


def _outline(body: list[Piece], rules: dict[str, Rule]) -> Rule:
    groups: list[list[list[Symbol]]] = [[[]]]
    texts = [piece[0] for piece in body]
    for text, following in pairwise([*texts, ""]):
        options = groups[-1]
        if text in ("*", "?") or (text in ("{", "~") and following in ("0", ",")):
            options[-1][-1:] = [BLANK]
        elif text == "|":
            options.append([])
        elif text in ("(", "["):
            groups.append([[]])
        elif text in (")", "]") and len(groups) > 1:
            groups.pop()
            groups[-1][-1].append(Rule(map(tuple, options)) if text == ")" else BLANK)
        elif text != "+":
            options[-1].append(rules.get(text, BLANK))
    return Rule(map(tuple, groups[0]))
