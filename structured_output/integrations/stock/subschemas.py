"""Quick looks at a schema that has not been checked yet. Whatever is malformed is left for the compile."""

from __future__ import annotations

from typing import Any
from urllib.parse import unquote

from structured_output.constraints.schema.keywords import KEYWORDS

Schema = dict[str, Any]

_MAX_LINKS = 8
_MAX_DEPTH = 4
_MAX_COMPARISONS = 50_000


class Subschemas:
    def __init__(self, root: Schema) -> None:
        self.root = root
        self._comparisons = 0

    def target(self, ref: Any) -> Any:
        """What a pointer from the root leads to. None for any other reference."""
        if not isinstance(ref, str) or not (ref == "#" or ref.startswith("#/")):
            return None
        found: Any = self.root
        for part in unquote(ref).split("/")[1:]:
            if not isinstance(found, dict):
                return None
            found = found.get(part.replace("~1", "/").replace("~0", "~"))
        return found

    def resolved(self, schema: Any) -> Schema:
        """`schema`, or its target if it is only a reference."""
        for _ in range(_MAX_LINKS):
            if not isinstance(schema, dict):
                return {} if schema is True else {"not": {}}
            if KEYWORDS.intersection(schema) != {"$ref"} or (target := self.target(schema["$ref"])) is None:
                break
            schema = target
        return schema if isinstance(schema, dict) else {"not": {}}

    def has_covered_branch(self, branches: list[Any]) -> bool:
        """Whether one branch takes every value of another, as `number` takes every `integer`.

        An object's values are those that have only its declared keys. In doubt, the answer is no.
        """
        schemas = [self.resolved(branch) for branch in branches]
        for index, wide in enumerate(schemas):
            if "const" in wide or "enum" in wide:
                continue  # A long list of titled constants would use up the comparisons.
            for narrow in schemas[:index] + schemas[index + 1 :]:
                if self._covers(wide, narrow, _MAX_DEPTH):
                    return True
                if self._comparisons > _MAX_COMPARISONS:
                    return False
        return False

    def _covers(self, wide: Schema, narrow: Schema, depth: int) -> bool:
        self._comparisons += 1
        if wide is narrow:
            return True
        if depth == 0 or self._comparisons > _MAX_COMPARISONS or narrow == {"not": {}}:
            return False
        keywords = (keyword for keyword in wide if keyword in KEYWORDS)
        return all(self._follows(keyword, wide, narrow, depth) for keyword in keywords)

    def _follows(self, keyword: str, wide: Schema, narrow: Schema, depth: int) -> bool:
        """Whether every value of `narrow` meets this keyword of `wide`."""
        match keyword, wide[keyword], narrow.get(keyword):
            case "type", _, _:
                allowed, types = stated_types(wide), stated_types(narrow)
                allowed += ["integer"] if "number" in allowed else []
                return bool(types) and set(types) <= set(allowed)
            case "required", list(names), list(others):
                self._comparisons += len(names) + len(others)
                return set(map(str, names)) <= set(map(str, others))
            case "properties", dict(properties), dict(others):
                self._comparisons += len(others)
                is_closed = wide.get("additionalProperties") is False
                if is_closed and not others.keys() <= properties.keys():
                    return False
                return all(
                    self._covers(self.resolved(properties[name]), self.resolved(others[name]), depth - 1)
                    for name in others
                    if name in properties
                )
            case "additionalProperties", True, _:
                return True
            case "items", dict(items), dict(others):
                return self._covers(self.resolved(items), self.resolved(others), depth - 1)
        return keyword in narrow and bool(wide[keyword] == narrow[keyword])


def stated_types(schema: Schema) -> list[str]:
    stated = schema.get("type")
    names: list[Any] = stated if isinstance(stated, list) else [stated]
    return names[:] if all(isinstance(name, str) for name in names) else []
