"""Finds where a free reply names a choice as its answer, as after "The capital of France is".

A name does not count in a list ("Rome, Paris or Oslo"), in a question, in a longer quotation, or near a
"not". The words for those are English. In another language, only the punctuation is understood.
"""

from __future__ import annotations

import re
from itertools import pairwise
from typing import NamedTuple

from structured_output.asking.choice_list import Choices

_SHORTEST_INFLECTED = 4
_LONGEST_COMMON_WORD = 2
_LETTER = r"[^\W\u2e80-\U0010ffff]"  # Chinese and Japanese put no space between words.

# The full stop of "1." or of "J. Smith" ends no sentence.
_SENTENCE_END = re.compile(r"(?<!^\d)(?<!\b[A-Z])\.(?=[\"')*]*\s)|[!?。！？]", re.MULTILINE)
_CLAUSE_END = re.compile(r"[,;:.!?()\n]|\b(?:but|because|and|so|while|since)\b", re.IGNORECASE)
_QUOTATION = re.compile(r'["“]([^"“”]*)(?:["”]|\Z)')
_BETWEEN_ITEMS = re.compile(r"(?:[\s,/、\"'*•-]|\b(?:or|and|to|an?|the|in)\b|\d++[.)])+", re.IGNORECASE)

_NOT = r"(?:\bnot\b(?! only| just)|n['’]t\b|\b(?:never|neither|nor|cannot|rather than|instead of)\b)"
_NEGATION = re.compile(_NOT, re.IGNORECASE)
_NEGATION_JUST_BEFORE = re.compile(rf"{_NOT}(?: (?:an?|the|be|in|at|on|by|from))*[ \"'*]+\Z", re.IGNORECASE)
_NEGATION_JUST_AFTER = re.compile(rf"[\"'*]* \w+ ?{_NOT}", re.IGNORECASE)


class Mention(NamedTuple):
    choice: str
    start: int
    end: int


class Mentions(NamedTuple):
    answer: Mention | None
    """The first name that counts."""
    is_settled: bool
    """That name's sentence has ended, so more text would change nothing."""
    denied: set[str]
    """The choices before it that follow a "not"."""


class MentionFinder:
    def __init__(self, choices: Choices) -> None:
        pairs = [(name.strip(), choice) for choice, names in choices.items() for name in names]
        # The longest comes first, so that "New York City" wins over "New York".
        pairs = sorted((pair for pair in pairs if pair[0]), key=lambda pair: len(pair[0]), reverse=True)
        self._choices = [choice for _, choice in pairs]
        self._any_name = re.compile("|".join(f"({_pattern(name)})" for name, _ in pairs), re.IGNORECASE)

    def read(self, reply: str) -> Mentions:
        mentions = [
            Mention(self._choices[found.lastindex - 1], *found.span())
            for found in self._any_name.finditer(reply)
            if found.lastindex
        ]
        listed = _in_lists(reply, mentions)
        denied = set()
        for mention in mentions:
            sentence_end = _SENTENCE_END.search(reply, mention.end)
            is_asked = sentence_end is not None and sentence_end[0] in "?？"
            if is_asked or _is_in_quotation(reply, mention):
                continue
            if _NEGATION_JUST_BEFORE.search(reply, 0, mention.start):
                denied.add(mention.choice)
            elif mention not in listed and not _is_in_doubt(reply, mention):
                return Mentions(mention, sentence_end is not None, denied)
        return Mentions(None, False, denied)


def _pattern(name: str) -> str:
    """A whole word. "sci_fi" also finds "sci-fi", and "mammal" finds "mammals"."""
    pattern = "[-_ ]".join(map(re.escape, re.split("[-_ ]", name)))
    if len(name) >= _SHORTEST_INFLECTED and re.search(f"(?=[^\\d]){_LETTER}\\Z", name):
        pattern += r"[^\W\d]{0,2}?"
    if re.match(_LETTER, name):
        pattern = rf"(?<!{_LETTER})(?<!\d[.,]){pattern}"
    if len(name) <= _LONGEST_COMMON_WORD and name.isascii() and name.isalpha():
        return pattern + r"(?![ '’-]?\w)"  # "No," is an answer, and "no doubt" is not.
    return pattern + (rf"(?!{_LETTER}|(?<=\d)[.,]\d)" if re.match(_LETTER, name[-1]) else "")


def _in_lists(reply: str, mentions: list[Mention]) -> set[Mention]:
    listed = set()
    for one, other in pairwise(mentions):
        if one.choice != other.choice and _BETWEEN_ITEMS.fullmatch(reply, one.end, other.start):
            listed |= {one, other}
    return listed


def _is_in_quotation(reply: str, mention: Mention) -> bool:
    """A model often quotes the text that it was asked about."""
    for quotation in _QUOTATION.finditer(reply):
        start, end = quotation.span(1)
        if start <= mention.start < end:
            return any(map(str.isalnum, reply[start : mention.start] + reply[mention.end : end]))
    return False


def _is_in_doubt(reply: str, mention: Mention) -> bool:
    """As in "I do not think that it is Rome", or "Rome is not"."""
    clause = _CLAUSE_END.split(reply[: mention.start])[-1]
    return bool(_NEGATION.search(clause) or _NEGATION_JUST_AFTER.match(reply, mention.end))
