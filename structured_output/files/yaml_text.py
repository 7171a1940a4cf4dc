"""Reads YAML as the JSON that its author means."""

from __future__ import annotations

import json
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scanner import Scanner
from ruamel.yaml.tag import Tag

from structured_output.constraints.schema.keywords import KEYWORDS
from structured_output.constraints.schema.repairs import TYPES

_MAX_VALUES = 2_000_000
_DECIMAL = re.compile(r"[-+]?(?:0|[1-9][0-9]*|(?=\.[0-9]))(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?")
_YAML_TAG = "tag:yaml.org,2002:"


def parse_yaml(text: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner, yaml.Resolver, yaml.Constructor = _Scanner, _YamlResolver, _Constructor
    yaml.composer.warn_double_anchors = False  # YAML 1.2 allows them.
    value = yaml.load(text)
    values = [value]
    for item in values:
        if isinstance(item, dict):
            _name_null_types(item)
            values += item.values()
        elif isinstance(item, list):
            values += item
        if len(values) > _MAX_VALUES:
            raise ValueError(f"it holds, or its YAML aliases expand to, more than {_MAX_VALUES} values")
    return value


def _name_null_types(schema: dict[str, Any]) -> None:
    """In `type: [string, null]` the author means the type's name, which YAML reads as a value.

    So it is for a branch of a union that only says `type: null`. As a value, that would allow every type.
    """
    types = schema.get("type")
    if isinstance(types, list) and any(types) and all(name is None or name in TYPES for name in types):
        schema["type"] = ["null" if name is None else name for name in types]
    unions = [schema[keyword] for keyword in ("anyOf", "oneOf") if isinstance(schema.get(keyword), list)]
    for branch in (branch for union in unions for branch in union if isinstance(branch, dict)):
        if branch.keys() & KEYWORDS == {"type"} and branch["type"] is None:
            branch["type"] = "null"


class _Scanner(Scanner):
    """In `{a:, b:}` each colon ends a key, as YAML 1.2 says. The library takes it for part of the key."""

    def scan_plain(self) -> Any:
        token = super().scan_plain()
        if token.value.endswith(":") and self.reader.peek() in ",]}":
            token.value = token.value[:-1].rstrip()
            self.reader.pointer -= 1
            self.reader.index -= 1
            self.reader.column -= 1
        return token

    def check_value(self) -> Any:
        return super().check_value() or (self.flow_level > 0 and self.reader.peek(1) in ",]}")


class _YamlResolver(VersionedResolver):
    """YAML 1.2, less what JSON lacks: `2024-01-01`, `010` and `0x1F` stay the strings that they look like."""

    processing_version = (1, 2)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        if kind is not ScalarNode or not implicit[0]:
            return tag
        name = str(tag).removeprefix(_YAML_TAG)
        if _DECIMAL.fullmatch(value):
            return tag if name == "int" else Tag(suffix=f"{_YAML_TAG}float")
        return tag if name in ("null", "bool", "merge") else self.DEFAULT_SCALAR_TAG


class _Constructor(SafeConstructor):
    def flatten_mapping(self, node: Any) -> None:
        """A key is a string in JSON, so `3.10` keeps its spelling. A merged key may be given again."""
        if getattr(node, "merge", None) is None:  # Else it is flat already, since an alias has used it.
            names = set()
            for index, (key, value) in enumerate(node.value):
                if not isinstance(key, ScalarNode):
                    raise MarkedYAMLError(problem="a key must be a string", problem_mark=key.start_mark)
                if key.value in names:
                    problem = f"the key {json.dumps(key.value, ensure_ascii=False)} is repeated"
                    raise MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                names.add(key.value)
                if key.tag != f"{_YAML_TAG}merge":
                    node.value[index] = ScalarNode(f"{_YAML_TAG}str", key.value, key.start_mark), value
        super().flatten_mapping(node)

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (LookupError, AttributeError, ValueError):  # The library trusts a tag such as `!!bool`.
            problem = f"not a valid {node.tag.rpartition(':')[2]}"
            raise MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None
