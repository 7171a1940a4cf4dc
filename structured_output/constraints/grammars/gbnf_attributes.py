"""xgrammar's attributes of a rule, as in `name[lazy] ::= [a-z]+`."""

from __future__ import annotations

import re

from structured_output.constraints.grammars.gbnf_pieces import GbnfText, Piece
from structured_output.language.search import branches, is_empty
from structured_output.language.terms import ANY_CHAR, Term, both, repeat, seq

_ATTRIBUTE = re.compile(r'\s*+(\w++)\s*+(?:=\s*+("[^"]*+"|[^\s,\]]++)\s*+)?[,\]]')
# These tell xgrammar which parts of the output to report. They change no text.
_CAPTURES = re.compile(r"(stop_)?capture|capture_hidden_\w+")
_MAX_STATES = 200


def length_to_end_at(attributes: Piece, text: GbnfText) -> int | None:
    """From this length on, the rule ends as soon as it can. `lazy` says so from the start."""
    lengths = []
    at = 1
    while at < len(attributes.text):
        found = _ATTRIBUTE.match(attributes.text, at) or text.fail("a bad attribute", attributes.offset)
        name, value = found.groups()
        if name == "lazy" and value is None:
            lengths.append(0)
        elif name == "max_chars" and value and value.isdecimal():
            lengths.append(int(value[:18]))
        elif name in ("max_tokens", "temperature"):
            text.fail(f"masks cannot enforce a rule's {name}", attributes.offset, "unsupported")
        elif not _CAPTURES.fullmatch(name):
            text.fail(f"the bad attribute {name[:40]!r}", attributes.offset)
        at = found.end()
    return min(lengths, default=None)


def ended_at(body: Term, length: int) -> Term:
    """The texts of `body` that do not go on past a place, at `length` or later, where it could have ended."""
    if _may_end_anywhere(body):  # The same texts, as a count that the core knows how to skip.
        return both([body, repeat(ANY_CHAR, 0, length)])
    return both([body], seq(both([body, repeat(ANY_CHAR, length)]), repeat(ANY_CHAR, 1)))


def _may_end_anywhere(body: Term) -> bool:
    """True only if every beginning of a text of `body` is a text of it."""
    states = [body]
    for state in states:
        if not state.nullable or len(states) > _MAX_STATES:
            return False
        states += [rest for rest in branches(state) if rest not in states and not is_empty(rest)]
    return True
