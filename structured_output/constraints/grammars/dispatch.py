"""Free text in which a trigger starts something constrained, for structural tags and `TagDispatch`."""

from __future__ import annotations

from collections.abc import Iterable

from structured_output.errors import StructuredOutputError
from structured_output.language.rules import Loop, Rule, Symbol
from structured_output.language.terms import ANY_CHAR, ANYTHING, Term, alt, both, literal, seq


def containing(texts: Iterable[str]) -> Term:
    return seq(ANYTHING, alt(map(literal, texts)), ANYTHING)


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
