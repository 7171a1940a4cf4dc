"""Reads where a prompt leaves the model. Only the last turn counts."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import Enum, auto
from itertools import compress, count

from reasoners.patterns import Patterns

_RECENT_TOKENS = 32
_ASSISTANT_LABELS = ("Assistant:", "assistant:", "ASSISTANT:")
_LABEL_AT_END = re.compile(r"\n[# ]*\w{1,16}:\s*\Z")
_ROLE = re.compile(r"\s*\w{0,16}\s*")
_BEFORE_MENTION = re.compile(r"""(?:[\w,] |[`'"(])\Z""")
_AFTER_MENTION = re.compile(r"""[`'"),]|\.(?!\.)""")


class Block(Enum):
    NONE = auto()
    OPEN = auto()
    CLOSED = auto()
    CLOSED_EARLIER = auto()
    """Text follows it, and nothing shows whether that is its answer or a later turn."""


def last_block(prompt: Sequence[int], patterns: Patterns) -> Block:
    recent = patterns.alphabet.write(prompt[-patterns.memory - _RECENT_TOKENS :])
    for marker in patterns.in_prompt.finditer(recent):
        if patterns.nothing_more.fullmatch(recent, marker.end()):
            return Block.OPEN if _kind(marker) == "start" else Block.CLOSED
    turn, is_framed = _last_turn(prompt, recent, patterns)
    block = Block.NONE
    for marker in patterns.in_prompt.finditer(turn):
        if block is not Block.OPEN and _is_mention(marker):
            continue
        if _kind(marker) == "start":
            block = Block.OPEN
        else:
            block = Block.CLOSED if is_framed else Block.CLOSED_EARLIER
    return block


def _last_turn(prompt: Sequence[int], recent: str, patterns: Patterns) -> tuple[str, bool]:
    """Its text, and whether a template's token or a label shows where it began."""
    if recent.rstrip().endswith(_ASSISTANT_LABELS):
        return "", True
    is_turn_token = map(patterns.turn_tokens.__contains__, reversed(prompt))
    start = len(prompt) - next(compress(count(), is_turn_token), len(prompt))
    # One such token at the very start is only the beginning of the text.
    if start > 1:
        return patterns.alphabet.write(prompt[start:]), True
    if _LABEL_AT_END.search(recent):
        return "", True
    text = patterns.alphabet.write(prompt[start:])
    at, label = max((text.rfind(label), label) for label in _ASSISTANT_LABELS)
    return (text, False) if at < 0 else (text[at + len(label) :], True)


def _is_mention(marker: re.Match[str]) -> bool:
    """Whether the marker is a word in a sentence, as in "think inside <think> tags"."""
    turn, start = marker.string, marker.start()
    before = turn[max(start - 2, 0) : start]
    if before.endswith("\n") or _ROLE.fullmatch(turn, 0, start):
        return False
    return bool(_BEFORE_MENTION.search(before) or _AFTER_MENTION.match(turn, marker.end()))


def _kind(marker: re.Match[str]) -> str:
    return str(marker.lastgroup).partition("_")[0]
