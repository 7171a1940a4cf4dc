r"""What look-behinds need to know about the text so far.

Texts that no look-behind can tell apart, now or after more text, are of one *kind*. A kind is named after
a short text of that kind. So `(?<!ing)` has the kinds "i", "in", "ing", and "\0" for any other ending.
The empty text is always a kind of its own, since `^` sees it.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, reduce

from structured_output.constraints.regex import nodes
from structured_output.constraints.regex.char_sets import by_outcome, edge_sets
from structured_output.constraints.regex.edges import ending_with, first_chars
from structured_output.constraints.regex.rounds import solved
from structured_output.language.flattening import texts_between
from structured_output.language.search import TooLargeError
from structured_output.language.terms import BLANK, NOTHING, Term, Text, both, without_blank

_MAX_KINDS = 40


class Behind:
    """For the look-behinds in `regexes`. Raises TooLargeError if they tell too many kinds apart."""

    def __init__(self, regexes: Iterable[nodes.Syntax]) -> None:
        looks = [part for regex in regexes for part in nodes.walk(regex) if isinstance(part, nodes.Preceded)]
        self.span = max((look.span for look in looks), default=0)
        """This many characters decide the kind of a text that ends in them."""
        self._moves = _moves(tuple(dict.fromkeys(look.texts for look in looks)))
        self.kinds = [kind for kind in self._moves if kind]
        """All but that of the empty text."""
        self.sets = frozenset(members for onward in self._moves.values() for members in onward.values())
        """The sets that decide what the next character does."""
        self._texts_between = cache(self._find_texts_between)

    def after(self, kind: str, text: str) -> str:
        return reduce(self._after_char, text, kind)

    def _after_char(self, kind: str, char: str) -> str:
        return next(target for target, members in self._moves[kind].items() if members.matches(char))

    def forgotten(self, kind: str) -> str:
        """The first kind that is the same as `kind` after any more text."""
        return next(other for other, onward in self._moves.items() if onward == self._moves[kind])

    def leading_to(self, targets: frozenset[str], term: Term, kind: str) -> Term:
        """The texts of `term`, but for the empty one, that lead from `kind` to one of `targets`."""
        if len(targets) == len(self.kinds):
            return without_blank(term)
        if isinstance(term, Text):
            return term if self.after(kind, term.text) in targets else NOTHING
        if self.span <= 1:
            lasts = [members for target, members in self._moves[""].items() if target in targets]
            return ending_with(term, tuple(pair for members in lasts for pair in first_chars(members)))
        start = "" if term.shortest >= self.span else self.forgotten(kind)
        texts = both([term, self._texts_between(start, targets)])
        try:  # Engines bear few intersections.
            return solved(texts)
        except TooLargeError:
            return texts

    def _find_texts_between(self, start: str, targets: frozenset[str]) -> Term:
        first, end = 0, 1  # Two more states, which no kind can be taken for.
        paths: dict[str | int, dict[str | int, Term]] = {first: dict(self._moves[start].items())}
        for kind in self.kinds:
            paths[kind] = dict(self._moves[kind].items())
            if kind in targets:
                paths[kind][end] = BLANK
        return texts_between(first, end, paths)


def _moves(looks: tuple[Term, ...]) -> dict[str, dict[str, Term]]:
    """For each kind, the kinds that one character can lead to, with those characters."""
    moves: dict[str, dict[str, Term]] = {}
    names: dict[tuple[Term, ...], str] = {}
    todo = [("", looks)]
    for kind, rests in todo:
        if len(names) > _MAX_KINDS:
            raise TooLargeError
        moves[kind] = {}
        for later, members in _steps(rests).items():
            if later not in names:
                names[later] = kind + chr(first_chars(members)[0][0])
                todo.append((names[later], later))
            moves[kind][names[later]] = members
    return moves


def _steps(rests: tuple[Term, ...]) -> dict[tuple[Term, ...], Term]:
    return by_outcome(edge_sets(rests), lambda char: tuple(rest.after(char) for rest in rests))
