"""Says why the masks refuse a character, in the terms of the constraint's author."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress

from structured_output.checkpoints import time_limit
from structured_output.constraint import Constraint, style_of
from structured_output.constraints.json_text import parse_json
from structured_output.constraints.schema.document import Document
from structured_output.constraints.schema.wording import listed
from structured_output.errors import StructuredOutputError
from structured_output.language.rules import Rule
from structured_output.testing.outline import LIMITS, Outline, outline_of
from structured_output.testing.reasons.follower import Follower
from structured_output.testing.reasons.json_text import why_not_json
from structured_output.testing.reasons.wording import expectation, expected
from structured_output.tokens.vocabulary import ModelVocabulary

_SECONDS = 5.0
_MAX_NAMES = 4


def why_refused(
    constraint: Constraint, vocabulary: ModelVocabulary, text: str, offset: int, allowed: list[str]
) -> str:
    """`offset` is that of the refused character, or the length of a text that ends too early."""
    reason = None
    # Where the rules are past the default limits, or too slow to follow, the mask still tells something.
    with suppress(StructuredOutputError, TimeoutError, RecursionError), time_limit(_SECONDS):
        if constraint.kind == "json":
            schema = Document(parse_json(constraint.source, "schema", LIMITS)).root
            reason = why_not_json(schema, style_of(constraint), text, offset)
        if reason is None and (outline := outline_of(constraint, vocabulary)):
            reason = _by_rules(outline, text, offset)
    reason = reason or _by_mask(allowed, text[offset : offset + 1])
    if constraint.kind == "tools" and (broken := _broken_keyword(constraint, text)):
        reason = f"{reason}; {broken}"
    return reason if offset < len(text) else f"the text ends too early: {reason}"


def _broken_keyword(constraint: Constraint, text: str) -> str | None:
    """The parser reads arguments in every family's spelling, and its validator names the keyword."""
    try:
        constraint.parse(text)
    except StructuredOutputError as error:
        return str(error) if re.search("/tools/|/response_format|no argument", str(error)) else None
    return None


def _by_rules(outline: Outline, text: str, offset: int) -> str | None:
    follower = Follower(outline)
    positions = follower.positions(text[:offset])
    values = _open_values(outline, follower, positions, text)
    if len(values) == 1:
        [(rule, start)] = values
        if reason := why_not_json(*outline.values[rule], text[start:], offset - start):
            return reason
    reason = expectation(follower, positions[-1], text[offset : offset + 1])
    # Ignored space belongs to the terminal after it, so it would seem to begin each rule that could come.
    before_space = positions[len(text[:offset].rstrip())] if outline.is_lark else positions[-1]
    return reason and reason + _rule_names(outline, follower, before_space, positions[-1])


def _open_values(
    outline: Outline, follower: Follower, positions: list[int], text: str
) -> set[tuple[Rule, int]]:
    """Each JSON value that the next character could be part of, with the offset at which it starts."""
    offset = len(positions) - 1
    values = {(rule, offset) for rule in outline.values if follower.can_start(rule, positions[offset])}
    for rule, ends in follower.open_rules(positions[offset]):
        # Of the values that are whole, only a number can go on.
        if rule in outline.values and (not ends or text[offset - 1].isdigit()):
            values.add(
                (rule, next(at for at in reversed(range(offset)) if follower.can_start(rule, positions[at])))
            )
    return values


def _rule_names(outline: Outline, follower: Follower, before_space: int, position: int) -> str:
    def named(rules: Iterable[Rule]) -> list[str]:
        return list(dict.fromkeys(outline.names[rule] for rule in rules if rule in outline.names))[
            :_MAX_NAMES
        ]

    # A rule that could end here, such as one for spaces, is seldom the one that the text breaks.
    first = list(outline.names)[:1]
    inside = named(rule for rule, ends in follower.open_rules(before_space) if not ends) or named(first)
    others = (rule for rule, name in outline.names.items() if name not in named(first) and rule.shortest > 0)
    coming = named(
        rule for rule in others if any(follower.can_start(rule, at) for at in (before_space, position))
    )
    words = f", in the rule {inside[0]}" if inside else ""
    if len(inside) > 1:
        words += f" (inside {', '.join(inside[1:])})"
    if coming:
        words += f", where {listed(coming, 'or')} could start"
    return words


def _by_mask(allowed: list[str], found: str) -> str:
    singles = [token for token in allowed if len(token) == 1 and token.isascii()]
    texts, ranges = (singles, []) if len(singles) == 1 else ([], [(ord(char), ord(char)) for char in singles])
    reason = expected(texts, ranges, found, may_end="<stop>" in allowed)
    return reason or "the constraint allows something else here"
