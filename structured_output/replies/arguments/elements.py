"""Reads arguments that are XML-like elements. Either a label says what type a value has, or the schema."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from json.encoder import encode_basestring
from typing import NamedTuple

from structured_output.constraints.schema.cases import Case, Object, Slot
from structured_output.constraints.schema.judge import Judge
from structured_output.constraints.tags.arguments import with_named_keys_only
from structured_output.constraints.tags.markup import MARKUPS, Markup
from structured_output.replies.arguments.brackets import read_string
from structured_output.replies.arguments.containers import UntypedContainer
from structured_output.replies.arguments.values import JsonText, UntypedValue
from structured_output.replies.cursor import (
    BLANKS,
    Cursor,
    PartialPattern,
    Send,
    Waiting,
    any_of,
    filled,
    run_of,
)


class _ElementPatterns(NamedTuple):
    opener: PartialPattern
    """Of a member or an item."""
    closer: PartialPattern
    spaced_closer: PartialPattern


@cache
def _patterns(style: str) -> _ElementPatterns:
    markup = MARKUPS[style]
    key = run_of(r'[^"<>\n]', 1)
    if markup.repeats_key:
        key = PartialPattern(r'[^"<>\n/]', "") + run_of(r'[^"<>\n]')
    fields: Mapping[str, PartialPattern] = {
        "{key}": key.named("key"),
        "{type}": run_of(r"\w", 1).named("type"),
        "{space}": BLANKS,
    }
    openers = [filled(template, fields) for template in (markup.opener, markup.item) if template]
    closer = filled(markup.closer, fields)
    return _ElementPatterns(any_of(openers), closer, BLANKS + closer)


def read_elements(style: str, judge: Judge, cursor: Cursor, send: Send, *, closed: bool) -> Waiting[None]:
    markup = MARKUPS[style]
    patterns = _patterns(style)
    if markup.labels is not None:
        return _read_labelled(markup, markup.labels, patterns, cursor, send)

    def cases_of(slot: Slot) -> list[Case]:
        cases = judge.cases(slot)
        return [with_named_keys_only(each) if closed and isinstance(each, Object) else each for each in cases]

    return _read_unlabelled(markup, patterns, judge, cases_of, cursor, send)


def _read_labelled(
    markup: Markup, labels: dict[str, str], patterns: _ElementPatterns, cursor: Cursor, send: Send
) -> Waiting[None]:
    brackets = {labels["object"]: "{}", labels["array"]: "[]"} if markup.item else {}
    send("{")
    closers = ["}"]
    comma = ""
    while closers:
        opened = yield from cursor.take(patterns.opener)
        if opened is None:
            send(closers.pop())
            if closers:
                yield from cursor.expect(patterns.spaced_closer)
            comma = ","
            continue
        key = opened["key"]
        label = opened["type"]
        send(comma if key is None else f"{comma}{encode_basestring(key)}:")
        comma = ","
        if label == labels["string"]:
            yield from read_string(cursor, patterns.closer, send)
        elif label in brackets:
            send(brackets[label][0])
            closers.append(brackets[label][1])
            comma = ""
        else:
            value = JsonText(markup.constants, send)
            yield from cursor.until(patterns.closer, value.add)
            send(value.rest())


def _read_unlabelled(
    markup: Markup,
    patterns: _ElementPatterns,
    judge: Judge,
    cases_of: Callable[[Slot], list[Case]],
    cursor: Cursor,
    send: Send,
) -> Waiting[None]:
    objects = [case for case in cases_of((judge.root,)) if isinstance(case, Object)]
    containers = [UntypedContainer({(): objects}, send)]
    while True:
        opened = yield from cursor.take(patterns.opener)
        if opened is None:
            readings = containers.pop().close()
            if not containers:
                return send(readings[()].text)
            closed = yield from cursor.expect(patterns.spaced_closer)
        else:
            container = containers[-1]
            slots = container.begin_member(opened["key"] or "item")
            if markup.item and (yield from cursor.peek(patterns.opener)):
                cases = {slot: cases_of(slot) for slot in slots}
                containers.append(UntypedContainer(cases, container.sender()))
                continue
            value = UntypedValue(judge, markup, slots, container.sender())
            closed = yield from cursor.until(patterns.closer, value.add)
            readings = value.readings()
        if markup.repeats_key and closed["key"] != containers[-1].key:
            raise cursor.malformed()
        containers[-1].end_member(readings)
