"""The known ways in which llguidance is inexact (docs/json-schema.md and docs/tools.md).

Each test asks for the cause in the constraint, and for a difference in the direction that it explains.
Where the text can show the place, it asks for that too.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from benchmarks.subjects import Subject

# llguidance's rules carry this much state for an object: a bit for each key, and some for a count.
_STATE_BITS = 64
_NAMING = ("properties", "required", "dependencies", "dependentRequired", "dependentSchemas")
_IN_PLACE = ("allOf", "anyOf", "oneOf", "if", "then", "else")
_STRING_LIMITS = ("minLength", "maxLength", "pattern", "format", "enum", "const")
_LAST_KEY = re.compile(r'.*[{,]\s*("[^"]*"?|$)', re.DOTALL)
_BRACKETED_VALUE = re.compile(r"<parameter=([^>]*)>\s*[\[{]")


class Difference(NamedTuple):
    """Two rows that differ after the same text."""

    subject: Subject
    text: str
    only_ours: list[str]
    only_theirs: list[str]
    relaxed: set[str]
    """The keywords that we enforce and the oracle does not."""


def kind_of(difference: Difference) -> str | None:
    return next((name for name, explains in KINDS.items() if explains(difference)), None)


def _repeats_a_key(difference: Difference) -> bool:
    """A key for which llguidance has no bit may come again."""
    subject, text, only_ours, only_theirs, _ = difference

    def starts_an_earlier_key(token: str) -> bool:
        key = _LAST_KEY.match(text + token)
        return key is not None and key[1] in text[: key.start(1)]

    return not only_ours and _has_wide_object(subject.source) and all(map(starts_an_earlier_key, only_theirs))


def _keeps_required_keys_in_blocks(difference: Difference) -> bool:
    subject, text, only_ours, *_ = difference
    if (
        subject.constraint.key_order != "any"
        or not only_ours
        or not _has_wide_object(subject.source, ("required",))
    ):
        return False
    keys = (_LAST_KEY.match(text + token) for token in only_ours)
    return all(key is not None and key.end() >= len(text) for key in keys)


def _relaxes_a_keyword(difference: Difference) -> bool:
    return bool(difference.relaxed) and not difference.only_ours


def _bans_a_bracket_in_a_string(difference: Difference) -> bool:
    """A string that stands beside a container cannot start as that does."""
    subject, text, only_ours, only_theirs, _ = difference

    def is_in_such_a_value(whole: str) -> bool:
        value = _BRACKETED_VALUE.match(whole, max(whole.rfind("<parameter="), 0))
        return value is not None and "</parameter>" not in text[value.end() :] and value[1] in mixed

    if subject.constraint.kind != "tools" or only_theirs:
        return False
    mixed = _mixed_properties(subject.source)
    return all(is_in_such_a_value(text + token) for token in only_ours)


KINDS: dict[str, Callable[[Difference], bool]] = {
    "Over 64 named keys: one may repeat": _repeats_a_key,
    "Over 64 required keys: they come in blocks": _keeps_required_keys_in_blocks,
    "An XML string beside a container": _bans_a_bracket_in_a_string,
    "A keyword is relaxed": _relaxes_a_keyword,
}


def _has_wide_object(root: Any, keywords: tuple[str, ...] = _NAMING) -> bool:
    for schema in _dicts(root):
        parts = _merged(schema, root)
        listed = [
            part[word] for part in parts for word in keywords if isinstance(part.get(word), dict | list)
        ]
        counts = [part.get(word) for part in parts for word in ("minProperties", "maxProperties")]
        count_bits = max((count.bit_length() for count in counts if isinstance(count, int)), default=0)
        if len({str(name) for names in listed for name in names}) + count_bits > _STATE_BITS:
            return True
    return False


def _mixed_properties(tools: Any) -> set[str]:
    """The names of the properties that may be a limited string and may be a container."""
    names = set()
    for schema in _dicts(tools):
        properties = schema.get("properties")
        for name, own in properties.items() if isinstance(properties, dict) else ():
            parts = _merged(own, schema)
            types = {kind for part in parts for kind in _as_list(part.get("type", []))}
            is_mixed = not types or ("string" in types and types & {"array", "object"})
            if is_mixed and any(word in part for part in parts for word in _STRING_LIMITS):
                names.add(name)
    return names


def _dicts(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _dicts(part)


def _merged(schema: Any, root: Any) -> list[dict[str, Any]]:
    """`schema`, and the schemas that apply to the same value."""
    found, waiting = {}, [schema]
    while waiting:
        part = waiting.pop()
        if isinstance(part, dict) and id(part) not in found:
            found[id(part)] = part
            waiting += [each for word in _IN_PLACE for each in _as_list(part.get(word))]
            waiting.append(_target(part.get("$ref"), root))
    return list(found.values())


def _target(reference: Any, root: Any) -> Any:
    if not isinstance(reference, str):
        return None
    for name in unquote(reference.partition("#")[2]).split("/")[1:]:
        root = root.get(name.replace("~1", "/").replace("~0", "~")) if isinstance(root, dict) else None
    return root


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
