"""One place in an answer at which the model wanted something else, and whether that could matter.

Masks overrule a model all the time, and mostly to no harm: they drop its preamble, its code fence and its
indents, and put its facts under the schema's keys. What is left may have changed what the answer says.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from structured_output.replies.json_place import Place, place_of, value_at

STOP = "<stop>"

_SCALAR_START = re.compile(r"-|-?[0-9].*|true|false|null")
_GOES_ON_WITH_NUMBER = re.compile("[0-9.eE]")
_KEY_OR_SCALAR = re.compile(r'(?P<scalar>"(?:[^"\\]|\\.)*+"|[^\s,:\[\]{}"]++)(?P<colon>\s*:)?')


@dataclass(frozen=True)
class Spot:
    text: str
    position: int
    wanted: str
    prompt: str
    declared_keys: Collection[str] | None
    """Those of the whole schema. None if the answer is not JSON."""

    @property
    def before(self) -> str:
        return self.text[: self.position]

    @property
    def after(self) -> str:
        return self.text[self.position :]

    @cached_property
    def fork(self) -> tuple[int, str]:
        """Where the two texts really part, whitespace aside, and what is left of the wanted one."""
        at, rest = self.position, "".join(self.wanted.split())
        while rest:
            following = len(self.text) - len(self.text[at:].lstrip())
            if not self.text.startswith(rest[0], following):
                break
            at, rest = following + 1, rest[1:]
        return at, rest

    @cached_property
    def place(self) -> Place | None:
        at, _ = self.fork
        return None if self.declared_keys is None else place_of(self.text[:at], at)

    @cached_property
    def wanted_key(self) -> str | None:
        """The start of the key that the model wanted, with the closing quote if it got that far."""
        if self.place is None or self.place.wants != "key" or not self.place.token.startswith('"'):
            return None
        start, quote, _ = (self.place.token[1:] + self.fork[1]).partition('"')
        return start + quote

    @cached_property
    def meant_key(self) -> str | None:
        """A key of the schema that starts so, and that this object does not have yet."""
        written = self.place.path[-1].members if self.place and self.place.path else {}
        return next(
            (key for key in self.declared_keys or () if key not in written and self._means(key)), None
        )

    @property
    def is_layout(self) -> bool:
        """The answer has what the model wanted, but for whitespace or the order of keys."""
        if self.wanted[:1].isspace() and self.before[-1:].isalnum() and self.after[:1].isalnum():
            return False  # The space would have parted two words or numbers.
        return not self.fork[1] or self._is_key_put_off()

    @property
    def is_beside_the_answer(self) -> bool:
        """The model wanted words around its answer, or another shape for the same facts."""
        if not self.before.strip():
            return self._is_preamble()
        if not self.after.strip():
            return self._is_epilogue()
        return self._wants_another_shape() and self._is_next_value_given()

    def _means(self, key: str) -> bool:
        return bool(self.wanted_key) and f'{key}"'.startswith(self.wanted_key or "")

    def _is_key_put_off(self) -> bool:
        """That key came later in the same object, or in one inside it."""
        if self.place is None or not self.wanted_key:
            return False
        container = self.place.path[-1]
        whole = value_at(self.text, container.start)
        members = whole.items() if isinstance(whole, dict) else ()
        return any(
            map(self._means, _keys({key: each for key, each in members if key not in container.members}))
        )

    def _is_preamble(self) -> bool:
        """One token cannot tell a preamble from an answer in words, so only JSON's own values count."""
        if self.after.lstrip().startswith(("{", "[", '"')):
            return not self.wanted.lstrip().startswith(("{", "["))
        return not _SCALAR_START.fullmatch(self.wanted.strip())

    def _is_epilogue(self) -> bool:
        """The model would have gone on, but not with the last word or number."""
        last, following = self.before[-1], self.wanted[:1]
        if self.place is not None and last.isdigit() and following == ".":
            return False
        return not (last.isalnum() and following.isalnum())

    def _wants_another_shape(self) -> bool:
        """In an object: a key that the schema lacks, an early end, or quotes or braces around a value."""
        place, (at, rest) = self.place, self.fork
        if place is None or not place.path or not place.path[-1].is_object:
            return False
        if place.wants == "value":
            # Several words in the place of an object may be several facts in one.
            is_one_word = " " not in str(self._next_value)
            return not place.token and (rest.startswith('"') or (rest.startswith("{") and is_one_word))
        if place.wants == "comma" and self.text[at - 1].isdigit():
            return not (_GOES_ON_WITH_NUMBER.match(rest) or _GOES_ON_WITH_NUMBER.match(self.text, at))
        return self.meant_key is None

    def _is_next_value_given(self) -> bool:
        """A value that stands in the prompt was not made up to fill the schema."""
        value = self._next_value
        if value is None:
            return True
        pattern = rf"(?<![^\W_]){re.escape(str(value))}(?!\d)"
        return not isinstance(value, bool) and re.search(pattern, self.prompt, re.IGNORECASE) is not None

    @cached_property
    def _next_value(self) -> Any:
        """None if it is null, or if none follows."""
        for found in _KEY_OR_SCALAR.finditer(self.text, self.place.start if self.place else 0):
            if not found["colon"]:
                return value_at(self.text, found.start())
        return None


def declared_keys(schema: str) -> list[str]:
    return _listed_under("properties", dict, schema)


def required_keys(schema: str) -> list[str]:
    return _listed_under("required", list, schema)


def _listed_under(keyword: str, kind: type, schema: str) -> list[str]:
    """In any subschema."""
    keys, parts = [], [json.loads(schema)]
    for part in parts:
        if isinstance(part, dict):
            if isinstance(part.get(keyword), kind):
                keys += part[keyword]
            parts += part.values()
        elif isinstance(part, list):
            parts += part
    return keys


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield key
            yield from _keys(each)
