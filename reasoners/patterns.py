"""A format's markers, written for one tokenizer. Every request with that pair shares them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import cache, lru_cache
from typing import NamedTuple

from reasoners.alphabet import Alphabet, any_of
from reasoners.formats import ANSWER, NOTE, Format
from reasoners.spellings import Spellings

_NOTE_LENGTH = 64
_NOTE = f"(?s:.{{0,{_NOTE_LENGTH}}}?)"

_ASCII_WORD = re.compile("[!-~]+")

LEAD_LENGTH = 2
_TAG = re.compile(r"[<\[\]].*[>\]]")
# A tag is only mentioned after a word and a space, or after what opens a quotation or an emphasis.
_WORD_END, _OPENING, _QUOTE = "[A-Za-z0-9,:]", "[`(*]", " [\"']"
_NO_MENTION = f"(?<!{_WORD_END} )(?<!{_OPENING})(?<!{_QUOTE})"
_LEADS = {"a": _WORD_END, "a ": f"{_WORD_END} ", "`": f"{_OPENING}|{_QUOTE}", " ": " "}
_CALL_STARTS = ("\n{", "\n<", "<|")
"""With one of these after it, a tag begins a call wherever it stands."""


class Expected(Enum):
    """What a request's answer is, which decides the implicit ends that count."""

    CALLS = auto()
    """It may call tools. All of them count."""
    TEXT = auto()
    """It obeys another constraint. One that is on the way to an end marker does not count."""
    ANYTHING = auto()
    """Nothing holds it to a call, so nor does a tag, unless a call follows it."""


class _End(NamedTuple):
    head: str
    after_note: str
    """Empty if the marker has no note."""

    @property
    def longest(self) -> int:
        return len(self.head) + (_NOTE_LENGTH + len(self.after_note) if self.after_note else 0)

    @property
    def exact(self) -> str:
        return re.escape(self.head) + (_NOTE + re.escape(self.after_note) if self.after_note else "")

    @property
    def loose(self) -> str:
        """Templates differ in the whitespace around a marker, and may write only its first line."""
        if self.after_note or self.head.isspace():
            return self.exact
        first, *others = map(re.escape, self.head.strip(" \n").split("\n"))
        return first + "".join(rf"(?:\s*{line})?" for line in others)


@lru_cache(maxsize=64)
def patterns_for(spellings: Spellings, format: Format, expected: Expected) -> Patterns:
    return Patterns(spellings, format, expected)


class Patterns:
    """Every string and pattern here is in the symbols of `alphabet`."""

    def __init__(self, spellings: Spellings, format: Format, expected: Expected) -> None:
        self.alphabet = Alphabet(spellings, {} if format.as_text else _matched_by_id(format, spellings))
        write = self.alphabet.write_text
        # A grammar for calls has the header of a text too, and must be able to refuse it.
        starts = [text for text in format.start if expected is not Expected.CALLS or text not in format.end]
        self.starts = tuple(map(write, starts))
        self._ends = [_End(*map(write, text.partition(NOTE)[::2])) for text in format.end]
        off_the_way = [
            text for text in format.implicit_end if text.replace(ANSWER, "") not in (format.closing or "")
        ]
        implicit = {
            Expected.CALLS: list(format.implicit_end),
            Expected.TEXT: list(off_the_way),
            Expected.ANYTHING: [text for text in off_the_way if not _is_tag(text)],
        }[expected]
        if expected is not Expected.TEXT:
            implicit += [
                tag + start for tag in filter(_is_tag, format.implicit_end) for start in _CALL_STARTS
            ]
        self._implicit_parts = [[*map(write, text.rpartition(ANSWER)[::2])] for text in implicit]
        self._implicit_ends = ["".join(parts) for parts in self._implicit_parts]
        self._tags = {write(text) for text in implicit if _is_tag(text)}
        self._implicit_in_prompt = [write(text.replace(ANSWER, "")) for text in off_the_way]
        self.closing = write(format.closing) if format.closing else "".join(self._ends[0])
        self.closing_length = len(spellings.spell(self.alphabet.to_bytes(self.closing)))
        openers = _whole_tokens(format.after_end, spellings).values()
        self.after_end = frozenset(twin for token in openers for twin in spellings.twins_of(token))
        self.turn_tokens = _turn_tokens(format, spellings)

        lengths = [len(self.closing), *map(len, self._implicit_ends), *(end.longest for end in self._ends)]
        self.memory = max(lengths) - 1
        """How many symbols back an unfinished marker can have begun."""
        self.ending = self._ending_pattern()
        self._unfinished = self._unfinished_pattern()
        self.in_prompt = self._prompt_pattern()
        self.nothing_more = re.compile(rf"\s*(?:{any_of(map(re.escape, map(write, format.after_end)))})?\s*")

        self._continuing = cache(self._find_continuing)
        self._completing = cache(self._find_completing)

    def tail_of(self, text: str) -> str:
        """The end of `text` that may be the beginning of an end marker. Usually there is none."""
        found = self._unfinished.search(text)
        return found[0] if found else ""

    def lead_of(self, text: str) -> str:
        """One of a few short texts, after which a tag is a mention exactly if it is one after `text`."""
        return _lead(text[-LEAD_LENGTH:]) if self._tags else ""

    def opening_tokens(self, written: str) -> list[int]:
        """The tokens that take `written` further along a start marker."""
        rests = [start[len(written) :] for start in self.starts if start.startswith(written)]
        return [token for rest in rests for token in self._continuing(rest)]

    def ending_tokens(self, tail: str) -> list[int]:
        """The tokens that may complete an end after `tail`, implicit or not. None that does is left out."""
        markers = [*self._implicit_ends, *(end.head for end in self._ends)]
        markers += [end.after_note for end in self._ends if end.after_note and end.head in tail]
        return [
            token
            for marker in markers
            for size in _overlaps(tail, marker)
            for token in self._completing(marker, size)
        ]

    def closing_tokens(self, tail: str) -> list[int]:
        """The tokens that lead from `tail` towards the end of the reasoning, longest first."""
        markers = [self.closing, *map("".join, self._ends)]
        for head, after_note in self._ends:
            if after_note and head in tail[-len(head) - _NOTE_LENGTH :]:
                markers = [after_note]
        # A marker that the model has begun is finished, not begun again.
        begun = {marker: _overlaps(tail, marker)[-1] for marker in markers}
        marker = max(begun, key=begun.__getitem__)
        return self.alphabet.prefixes_of(marker[begun[marker] :])

    def without_closing(self, text: str) -> str:
        """`text` less what the closing has before its end marker, such as the end of a message."""
        found = self.ending.search(self.closing)
        lead = self.closing[: found.start() + 1] if found else self.closing
        return text[: len(text) - _overlaps(text, lead)[-1]]

    def _ending_pattern(self) -> re.Pattern[str]:
        """Any end. For an implicit one the group `explicit` is unset, and the match starts the answer."""
        explicit = any_of(end.exact for end in self._ends)
        implicit = [
            (_NO_MENTION if answer in self._tags else "") + f"(?<={re.escape(before)}){re.escape(answer)}"
            for before, answer in self._implicit_parts
        ]
        return re.compile("|".join([f"(?P<explicit>{explicit})", *implicit]))

    def _unfinished_pattern(self) -> re.Pattern[str]:
        markers = [self.closing, *self._implicit_ends, *(end.head for end in self._ends)]
        beginnings = {re.escape(marker[:size]) for marker in markers for size in range(1, len(marker))}
        in_notes = [
            f"{re.escape(end.head)}.{{0,{end.longest - len(end.head)}}}"
            for end in self._ends
            if end.after_note
        ]
        return re.compile(rf"(?:{any_of([*sorted(beginnings), *in_notes])})\Z", re.DOTALL)

    def _prompt_pattern(self) -> re.Pattern[str]:
        """Any marker as a template writes it. An empty last group names the kind, which keeps search fast."""
        kinds = {
            "end": [end.loose for end in self._ends],
            "implicit": [re.escape(marker) for marker in self._implicit_in_prompt],
            "start": [re.escape(start.strip(" \n") or start) for start in self.starts],
        }
        return re.compile(
            "|".join(f"{marker}(?P<{kind}_{at}>)" for kind in kinds for at, marker in enumerate(kinds[kind]))
        )

    def _find_continuing(self, rest: str) -> list[int]:
        return self.alphabet.prefixes_of(rest) + self.alphabet.starting_with(rest)

    def _find_completing(self, marker: str, written: int) -> list[int]:
        return self.alphabet.starting_with(marker[written:]) if written else self.alphabet.containing(marker)


def _is_tag(marker: str) -> bool:
    return ANSWER not in marker and _TAG.fullmatch(marker) is not None


@lru_cache(maxsize=4096)
def _lead(text: str) -> str:
    return next((lead for lead, pattern in _LEADS.items() if re.search(rf"(?:{pattern})\Z", text)), "")


def _overlaps(text: str, marker: str) -> list[int]:
    """The sizes of the unfinished beginnings of `marker` that `text` ends with, from 0 up."""
    return [size for size in range(len(marker)) if text.endswith(marker[:size])]


def _matched_by_id(format: Format, spellings: Spellings) -> dict[str, int]:
    """The control tokens inside markers, and the vocabulary entries that are whole markers."""
    texts = {*format.start, *format.end, *format.implicit_end, *format.after_end, format.closing or ""}
    joined = "\0".join(texts)
    parts = {name: token for name, token in spellings.added.items() if name[0] in "<[" and name in joined}
    # A word that is also inside another marker stays text, or that marker would have only one split.
    whole = [text for text in texts if text in spellings.added or joined.count(text) == 1]
    return parts | _whole_tokens(whole, spellings)


def _whole_tokens(markers: Iterable[str], spellings: Spellings) -> dict[str, int]:
    """The markers that are one token each.

    A learned token does not count if it has whitespace or is not ASCII. A model splits those in other ways
    too, as it does two newlines.
    """
    single = (text for text in markers if text in spellings.added or _ASCII_WORD.fullmatch(text))
    return {text: token for text in single if (token := spellings.id_of(text)) is not None}


def _turn_tokens(format: Format, spellings: Spellings) -> frozenset[int]:
    """The tokens that a chat template frames turns with. Some vocabularies do not call them special."""
    markers = "\0".join([*format.start, *format.end, *format.after_end])
    return frozenset(
        twin
        for name, token in spellings.added.items()
        if (token in spellings.special or name.startswith(("<|", "<｜")))
        and name not in markers
        and name not in format.implicit_end
        for twin in spellings.twins_of(token)
    )
