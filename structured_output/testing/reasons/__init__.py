"""Says why the masks refuse a character, in the terms of the constraint's author."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from structured_output.constraints.constraint import Constraint
from structured_output.constraints.json_text import parse_json
from structured_output.constraints.schema.document import Document
from structured_output.constraints.schema.wording import listed
from structured_output.errors import StructuredOutputError
from structured_output.language.rules import Rule
from structured_output.language.terms import BLANK, one_of
from structured_output.pacing import TimeLimit
from structured_output.testing.outline import LIMITS, Outline, outline_of, style_of
from structured_output.testing.reasons.chart import Chart
from structured_output.testing.reasons.json_text import why_not_json
from structured_output.testing.reasons.wording import expectation
from structured_output.tokens.vocabulary import Vocabulary

_SECONDS = 5.0
_MAX_NAMES = 4


def why_refused(
    constraint: Constraint, vocabulary: Vocabulary, text: str, offset: int, allowed: list[str]
) -> str:
    """`offset` is that of the refused character, or the length of a text that ends too early."""
    reason = None
    # Where the rules are past the default limits, or too slow to follow, the mask still tells something.
    with suppress(StructuredOutputError, TimeoutError, RecursionError), TimeLimit(_SECONDS, TimeoutError):
        if constraint.kind == "json":
            schema = Document(parse_json(constraint.source, "schema", LIMITS)).root
            reason = why_not_json(schema, style_of(constraint), text, offset)
        if reason is None and (outline := outline_of(constraint, vocabulary)):
            reason = _by_rules(outline, text, offset)
    reason = reason or _by_mask(allowed, text[offset : offset + 1])
    return reason if offset < len(text) else f"the text ends too early: {reason}"


def _by_rules(outline: Outline, text: str, offset: int) -> str | None:
    chart = Chart(outline.root)
    for char in text[:offset]:
        chart.read(char)
    values = [(*outline.values[rule], start) for rule, start in chart.open_rules() if rule in outline.values]
    if len(values) == 1:
        [(schema, style, start)] = values
        if reason := why_not_json(schema, style, text[start:], offset - start):
            return reason
    reason = expectation(chart.next_terms(), text[offset : offset + 1])
    return reason and reason + _rule_names(outline, chart, offset)


def _rule_names(outline: Outline, chart: Chart, offset: int) -> str:
    def named(rules: Iterable[Rule]) -> list[str]:
        return list(dict.fromkeys(outline.names[rule] for rule in rules if rule in outline.names))[
            :_MAX_NAMES
        ]

    begun = [(rule, start) for rule, start in chart.open_rules() if start < offset]
    # A rule that could end here, such as one for spaces, is seldom the one that the text breaks.
    inside = named(rule for rule, start in begun if not chart.may_end(rule, start))
    inside = inside or named(rule for rule, _ in begun) or named([outline.root])
    coming = named(rule for rule in chart.coming_rules() if rule is not outline.root and rule.shortest > 0)
    words = f", in the rule {inside[0]}" if inside else ""
    if len(inside) > 1:
        words += f" (inside {', '.join(inside[1:])})"
    if coming:
        words += f", where {listed(coming, 'or')} could start"
    return words


def _by_mask(allowed: list[str], found: str) -> str:
    terms = [one_of("".join(token for token in allowed if len(token) == 1 and token.isascii()))]
    if "<stop>" in allowed:
        terms.append(BLANK)
    return expectation(terms, found) or "the constraint allows something else here"
