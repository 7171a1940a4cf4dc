"""Free text in which a trigger starts something constrained."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf

from structured_output.backends.interface import Abilities
from structured_output.constraints.schema.cases import String
from structured_output.errors import StructuredOutputError
from structured_output.language.flattening import flattened
from structured_output.language.rules import Loop, Rule, Symbol
from structured_output.language.search import is_empty
from structured_output.language.terms import (
    ANY_CHAR,
    ANYTHING,
    Term,
    alt,
    both,
    chars,
    complement,
    literal,
    seq,
)


def any_but(characters: str) -> Term:
    return chars(complement((ord(char), ord(char)) for char in characters))


def containing(texts: Iterable[str]) -> Term:
    return seq(ANYTHING, alt(map(literal, texts)), ANYTHING)


def free_of(texts: Term, *, is_limited: bool) -> Term:
    """Anything but `texts`. `is_limited` says that it will be met with a length or a pattern."""
    rest = both([ANYTHING], texts)
    # To see that a difference has run dry, llguidance would try every length, and run out of fuel.
    return flattened(rest) if is_limited else rest


def without_marks(term: Term, case: String, banned: Term, engine: Abilities) -> Term:
    """`term`, which spells `case` in quotes, less the texts in `banned`. An escape can still write those."""
    if any(is_empty(both([shape, banned])) for shape, _ in case.shapes):
        return term
    is_limited = bool(case.among or case.shapes or case.low or case.high < inf)
    guarded = both([term, free_of(banned, is_limited=is_limited)])
    return guarded if engine.can_match(guarded) else term  # The schema's own limits come first.


def in_free_text(rests: dict[str, Symbol], excluded: tuple[str, ...], *, once: bool) -> Symbol:
    """Free text in which each trigger must be followed by its rest."""
    if "" in rests:
        raise StructuredOutputError("invalid structural tag: a trigger cannot be empty")
    too_late = seq(containing(rests), ANY_CHAR)
    call = Rule((both([_up_to(trigger, excluded)], too_late), rest) for trigger, rest in rests.items())
    text = both([ANYTHING], containing([*rests, *excluded]))
    return Rule([(call,), (text,)] if once else [(Loop(call), text)])


def _up_to(trigger: str, excluded: tuple[str, ...]) -> Term:
    """The texts that end in `trigger`, and hold nothing excluded unless it lies within that trigger."""
    inside = [text for text in excluded if text in trigger]
    straddling = (text[:i] for text in inside for i in range(1, len(text)) if trigger.startswith(text[i:]))
    before = alt([containing(inside), seq(ANYTHING, alt(map(literal, straddling)))])
    outside = containing(text for text in excluded if text not in trigger)
    return both([seq(ANYTHING, literal(trigger))], alt([seq(before, literal(trigger)), outside]))
