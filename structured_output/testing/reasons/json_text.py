"""Says why a character cannot come next in the JSON text of a schema.

It walks down the open objects and arrays with the same cases that the rules were written from, and keeps
those that fit what is written. The cause is then JSON's syntax, a keyword, or the way that masks write JSON.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

from structured_output.constraints.schema.cases import Array, Object, Slot
from structured_output.constraints.schema.document import FALSE, Node, shorten
from structured_output.constraints.schema.keywords import keywords_of
from structured_output.constraints.schema.other_keys import is_closed
from structured_output.constraints.schema.style import Style
from structured_output.constraints.schema.unsatisfiable import conjuncts
from structured_output.constraints.schema.wording import likely, listed, shown
from structured_output.constraints.schema.writer import Writer
from structured_output.replies.json_place import UNREADABLE, OpenContainer, place_of, token_at, value_at
from structured_output.testing.outline import LIMITS
from structured_output.testing.reasons.keywords import KeywordJudge
from structured_output.testing.reasons.wording import quoted

_NUMBER_AT_END = re.compile(r"(?<![\w.+-])-?[0-9][0-9.eE+-]*\Z")


def why_not_json(schema: Node, style: Style, text: str, offset: int) -> str | None:
    # A number may still grow, so one that is too small is refused only at the character after it.
    if number := _NUMBER_AT_END.search(text, 0, offset):
        inside = _Refused(schema, style, text, number.start())
        if inside.place.start == number.start() and (reason := inside.broken_keyword()):
            return reason
    return _Refused(schema, style, text, offset).reason()


class _Refused:
    def __init__(self, schema: Node, style: Style, text: str, offset: int) -> None:
        self.place = place_of(text, offset)
        self._text, self._offset, self._style = text, offset, style
        self._writer, self._judge = Writer(schema, style, LIMITS), KeywordJudge()
        self._levels: list[list[Slot]] = [[(schema,)]]
        """The alternatives for each open container, and last for the value that is being read."""
        self._cases: list[Object | Array] = []
        for container in self.place.path:
            self._cases = self._fitting(container)
            self._levels.append(list(dict.fromkeys(_slot(case, container.key) for case in self._cases)))

    def reason(self) -> str | None:
        place = self.place
        if place.token.isspace() and place.path and self._style.separators:
            return f"the only whitespace is that of separators={self._style.separators}"
        if place.token.isspace() and place.path:
            return f"more whitespace in a row than max_whitespace={self._style.max_whitespace}"
        if place.token.isspace():
            return "whitespace is allowed inside the JSON value, but not around it"
        if place.token == self._closer() and place.may_close:
            return self._missing_keys() or self._around()
        if place.token == "," and place.wants == "comma":
            following = len(self._text) - len(self._text[place.start + 1 :].lstrip())
            return self._bad_key(following) or self._around() or f'expected "{self._closer()}", not ","'
        if place.wants == "key" and isinstance(value_at(self._text, place.start), str):
            return self._bad_key(place.start) or self._spelling() or self._around()
        if place.wants == "value" and self._value() is not UNREADABLE:
            return self.broken_keyword() or self._spelling() or self._around()
        return self._syntax()

    def broken_keyword(self) -> str | None:
        value = self._value()
        if value is UNREADABLE or all(FALSE in slot for slot in self._levels[-1]):
            return None
        return self._judge.why_not(self._levels[-1], value)

    def _fitting(self, container: OpenContainer) -> list[Object | Array]:
        kind = Object if container.is_object else Array
        cases = [case for slot in self._levels[-1] for case in self._writer.cases(slot) if type(case) is kind]
        containers = [case for case in cases if isinstance(case, Object | Array)]
        if len(containers) == 1:
            return containers
        members = container.members.items()
        return [case for case in containers if all(self._judge.fits(_slot(case, k), v) for k, v in members)]

    def _value(self) -> Any:
        value = value_at(self._text, self.place.start)
        if value is UNREADABLE and self.place.token in ("{", "["):
            return {} if self.place.token == "{" else []
        return value

    def _closer(self) -> str | None:
        if not self.place.path:
            return None
        return "}" if self.place.path[-1].is_object else "]"

    def _objects(self) -> list[Object]:
        return [case for case in self._cases if isinstance(case, Object)]

    def _around(self) -> str | None:
        """The keyword that the nearest enclosing value breaks."""
        for container, slots in reversed(list(zip(self.place.path, self._levels, strict=False))):
            value = value_at(self._text, container.start)
            if value is not UNREADABLE and (reason := self._judge.why_not(slots, value)):
                return reason
        return None

    def _missing_keys(self) -> str | None:
        return _for_all(
            self._missing([name for name in case.required if name not in self.place.path[-1].members])
            for case in self._objects()
        )

    def _missing(self, names: list[str]) -> str | None:
        if not names:
            return None
        nodes = (node for slot in self._levels[-2] for node in conjuncts(slot))
        asking = next((node for node in nodes if names[0] in keywords_of(node).get("required", ())), None)
        keys = listed([shown(name) for name in names], "and")
        reason = (
            f"the required key {keys} is missing"
            if len(names) == 1
            else f"the required keys {keys} are missing"
        )
        if asking is not None:
            return f"{reason} ({shorten(asking.pointer)}/required)"
        return f"{reason} (require_all=True)" if self._style.require_all else reason

    def _bad_key(self, start: int) -> str | None:
        name = value_at(self._text, start)
        if not isinstance(name, str) or not self._objects():
            return None
        if name in self.place.path[-1].members:
            return f"the key {shown(name)} is there already"
        return _for_all(self._forbidden(case, name) or self._early(case, name) for case in self._objects())

    def _forbidden(self, case: Object, name: str) -> str | None:
        is_named = name in case.properties or name in case.required
        if not case.names.matches(name):
            return f"the key {shown(name)} is not allowed ({shorten(case.name_pointers[0])})"
        if is_named and not self._writer.cases(case.slot(name)):
            return f"the key {shown(name)} is not allowed, since no value fits it"
        if is_named or not (FALSE in case.slot(name) or is_closed(case, self._writer)):
            return None
        closing = next(
            (keys.pointer for keys in case.others if FALSE in keys.slot(name)), "closed_objects=True"
        )
        unwritten = [key for key in case.declared if key not in self.place.path[-1].members]
        reason = f"the key {shown(name)} is not allowed ({shorten(closing)})"
        if meant := likely(name, unwritten):
            return f"{reason}; did you mean {shown(meant)}?"
        return (
            f"{reason}; expected {listed([shown(key) for key in unwritten], 'or')}" if unwritten else reason
        )

    def _early(self, case: Object, name: str) -> str | None:
        key_order = self._style.key_order
        is_free = name not in case.required and (name in case.properties or bool(case.others))
        if key_order == "any" or (key_order == "required" and is_free):
            return None
        container = self.place.path[-1]
        order = list(dict.fromkeys([*case.properties, *case.required, name]))
        awaited = [key for key in order[: order.index(name)] if key in case.required]
        awaited = [key for key in awaited if key not in container.members]
        if not awaited:
            return None
        whole = value_at(self._text, container.start)
        if whole is not UNREADABLE and awaited[0] not in whole:
            return self._missing([key for key in awaited if key not in whole])
        return (
            f"the key {shown(name)} is out of order: the required key {shown(awaited[0])} must come "
            'before it, unless key_order is "any"'
        )

    def _spelling(self) -> str | None:
        """Why masks would not write this valid key or value so."""
        token, value = self.place.token, value_at(self._text, self.place.start)
        if isinstance(value, str):
            if "\\" in token and token != json.dumps(value, ensure_ascii=False):
                return f"here a string has one spelling, with no needless escape: {shown(value)}"
        elif type(value) in (int, float):
            if max(map(len, re.findall("[0-9]+", token))) > self._style.max_digits:
                return f"more digits in a row than max_digits={self._style.max_digits}"
            if value % 1 == 0 and token != str(int(value)):
                return f"here a whole number is written plainly: {shown(int(value))}, not {token}"
            if "e" in token.lower():
                return "this number is valid, but here it must be written without that exponent"
        return None

    def _syntax(self) -> str | None:
        place, found = self.place, self._text[self._offset : self._offset + 1]
        if place.token.startswith('"') and place.start < self._offset:
            if not found:
                return "the string is not closed"
            if found < " ":
                return f"in a JSON string, a control character must be escaped: {shown(found)}"
            return "JSON has no such escape" if "\\" in self._text[self._offset - 5 : self._offset] else None
        expected = {
            "value": ["a JSON value"],
            "key": ["a key in double quotes"],
            "colon": ['":"'],
            "comma": ['","'],
            "end": ["the end"],
        }[place.wants]
        missing = self._missing_keys()
        if missing and not found and place.wants in ("key", "comma"):
            return missing
        if place.may_close and not missing:
            expected.append(f'"{self._closer()}"')
        token = token_at(self._text, place.start)
        return f"expected {listed(expected, 'or')}" + (f", not {quoted(token)}" if token else "")


def _slot(case: Object | Array, key: Any) -> Slot:
    if isinstance(case, Array):
        return case.item(key) if key < case.high else (FALSE,)
    return case.slot(key) if isinstance(key, str) else ()


def _for_all(reasons: Iterable[str | None]) -> str | None:
    """The reasons of the alternatives, if each has one."""
    distinct = dict.fromkeys(reasons)
    return None if None in distinct else "; or ".join(filter(None, list(distinct)[:3])) or None
