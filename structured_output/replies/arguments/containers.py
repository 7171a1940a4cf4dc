"""An object or an array whose members do not say their types.

A schema with alternatives may give one text several values. Each alternative that the members so far fit is
a candidate. What all candidates read alike is sent at once, and the rest waits until they agree.

Say that `id` is a number where `kind` is "row", and a string where it is "tag". If `id` comes first and holds
`7`, then its value waits until `kind` has been read.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from json.encoder import encode_basestring

from structured_output.constraints.schema.cases import OBJECT, Array, Case, Object, Slot
from structured_output.constraints.schema.document import FALSE
from structured_output.replies.arguments.values import ValueReading
from structured_output.replies.cursor import Send


@dataclass(eq=False)
class _Candidate:
    owner: Slot
    """The slot of which it is a case."""
    case: Object | Array
    misfits: int = 0
    unnamed: int = 0
    """How many of the keys it does not name. So `<item>` is an array's item before it is a free key."""
    strings: int = 0
    slot: Slot = ()
    """Of the member that is being read."""
    unsent: list[str] = field(default_factory=list)


def _rank(candidate: _Candidate) -> tuple[int, ...]:
    return candidate.misfits, len(candidate.case.loose), candidate.unnamed, candidate.strings


class UntypedContainer:
    def __init__(self, cases: Mapping[Slot, Sequence[Case]], send: Send) -> None:
        self._send = send
        self._candidates = [
            _Candidate(slot, case)
            for slot in cases
            for case in cases[slot]
            if isinstance(case, Object | Array)
        ] or [_Candidate(next(iter(cases)), OBJECT, misfits=1)]
        self._keys: list[str] = []
        self._distinct_keys: set[str] = set()
        self._is_waiting = False
        """Whether the candidates disagree, so that each keeps its own text in `unsent`."""
        self._write(["{" if isinstance(each.case, Object) else "[" for each in self._candidates])

    @property
    def key(self) -> str:
        return self._keys[-1]

    def begin_member(self, key: str) -> list[Slot]:
        """The slots that its value may be in."""
        index = len(self._keys)
        self._keys.append(key)
        is_repeated = key in self._distinct_keys
        self._distinct_keys.add(key)
        for each in self._candidates:
            if isinstance(each.case, Object):
                each.slot = each.case.slot(key)
                is_wrong = is_repeated
                each.unnamed += key not in each.case.properties and key not in each.case.required
            else:
                each.slot = each.case.item(index)
                is_wrong = key != "item"
            each.misfits += is_wrong or FALSE in each.slot or index >= each.case.high
        self._narrow()
        comma = "," if index else ""
        name = f"{encode_basestring(key)}:"
        self._write([comma + name if isinstance(each.case, Object) else comma for each in self._candidates])
        return list(dict.fromkeys(each.slot for each in self._candidates))

    def sender(self) -> Send:
        """For the part of a member's value that is the same in each of its slots."""
        return self._hold if self._is_waiting else self._send

    def end_member(self, readings: dict[Slot, ValueReading]) -> None:
        self._candidates = [each for each in self._candidates if each.slot in readings]
        for each in self._candidates:
            each.misfits += readings[each.slot].misfits
            each.strings += readings[each.slot].strings
        self._narrow()
        self._write([readings[each.slot].text for each in self._candidates])

    def close(self) -> dict[Slot, ValueReading]:
        """For each slot that has a candidate left, the best way to finish."""
        for each in self._candidates:
            each.misfits += not self._is_complete(each.case)
        readings: dict[Slot, ValueReading] = {}
        for each in sorted(self._candidates, key=_rank):
            if each.owner not in readings:
                text = "".join(each.unsent) + ("}" if isinstance(each.case, Object) else "]")
                readings[each.owner] = ValueReading(text, each.misfits, each.strings)
        return readings

    def _is_complete(self, case: Object | Array) -> bool:
        if isinstance(case, Array):
            return len(self._keys) >= case.low
        keys = self._distinct_keys
        is_beyond = not any(keys <= names for names in case.beyond)
        return len(keys) >= case.low and keys.issuperset(case.required) and is_beyond

    def _narrow(self) -> None:
        """Text that no mask held may fit no candidate. The nearest stay, and the validator decides."""
        fewest = min(each.misfits for each in self._candidates)
        kept = [each for each in self._candidates if each.misfits == fewest]
        has_changed = len(kept) < len(self._candidates)
        self._candidates = kept
        if self._is_waiting and (has_changed or len(kept) == 1):
            texts = {"".join(each.unsent) for each in kept}
            if len(texts) == 1:
                self._send(texts.pop())
                self._is_waiting = False
                for each in kept:
                    each.unsent.clear()

    def _write(self, texts: list[str]) -> None:
        """One text for each candidate."""
        self._is_waiting = self._is_waiting or len(set(texts)) > 1
        if not self._is_waiting:
            return self._send(texts[0])
        for each, text in zip(self._candidates, texts, strict=True):
            each.unsent.append(text)

    def _hold(self, text: str) -> None:
        for each in self._candidates:
            each.unsent.append(text)
