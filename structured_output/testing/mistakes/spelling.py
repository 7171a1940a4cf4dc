"""Keywords and formats that are ignored, though their author meant them to count."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from structured_output.constraints.schema.document import Node
from structured_output.constraints.schema.formats import FORMATS
from structured_output.constraints.schema.keywords import keywords_of
from structured_output.constraints.schema.unsatisfiable import conjuncts
from structured_output.constraints.schema.wording import likely, listed, shown

_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_TYPE_OF = {
    **dict.fromkeys(_NUMBERS, "number"),
    **dict.fromkeys(["minLength", "maxLength", "pattern"], "string"),
    **dict.fromkeys(["minItems", "maxItems", "uniqueItems", "items", "prefixItems", "contains"], "array"),
    **dict.fromkeys(
        ["minProperties", "maxProperties", "properties", "patternProperties", "required"], "object"
    ),
}
_BOUNDS = {
    "string": ("minLength", "maxLength"),
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
    "number": ("minimum", "maximum"),
}
_ASSERTIONS = (
    *_TYPE_OF,
    *("type", "enum", "const", "format", "$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("additionalProperties", "additionalItems", "unevaluatedProperties", "unevaluatedItems", "nullable"),
    *("propertyNames", "dependencies", "dependentRequired", "dependentSchemas", "minContains", "maxContains"),
)
# Short names from other validators, which no measure of closeness would find.
_LEAST = ("min", "minlen", "minsize", "minvalue", "mincount")
_MOST = ("max", "maxlen", "maxsize", "maxvalue", "maxcount")
_KEYWORD_ALIASES = {"regex": "pattern", "regexp": "pattern"}
_FORMAT_ALIASES = {"url": "uri", "guid": "uuid", "ip-address": "ipv4"}
_CLOSENESS = 0.85

Finding = tuple[str, str]
"""A keyword as it is written, and what is wrong with it."""


def ignored_keywords(node: Node) -> Iterator[Finding]:
    raw, keywords = node.raw, keywords_of(node)
    types = {"number" if name == "integer" else name for name in keywords.get("type", ())}
    for key, value in raw.items():
        if key not in _ASSERTIONS:
            if (meant := _meant_keyword(key, value, types)) and meant not in raw:
                yield key, f"{shown(key)} is not a keyword, so it is ignored; did you mean {shown(meant)}?"
        elif "$ref" in raw and node.document.draft <= 7:
            if key not in ("$ref", "type") and _says_something(key, value) and not _is_repeated(node, key):
                yield (
                    key,
                    f"draft {node.document.draft} ignores what stands beside $ref; put both in an allOf",
                )
        elif key not in keywords and key in ("const", "if", "contains", "propertyNames", "prefixItems"):
            yield key, f"draft {node.document.draft}, which $schema names, has no {key}, so it is ignored"
        elif types and key in _TYPE_OF and _TYPE_OF[key] not in types and _says_something(key, value):
            yield key, _wrong_type(node, key, types)
    name = keywords.get("format")
    if name and name not in (*FORMATS, "regex") and (not types or "string" in types):
        meant = _FORMAT_ALIASES.get(name.lower()) or likely(name, FORMATS, closeness=_CLOSENESS)
        if meant:
            yield "format", f"{shown(name)} is not a format, so it is ignored; did you mean {shown(meant)}?"


def _meant_keyword(key: str, value: Any, types: set[str]) -> str | None:
    letters = key.lower().replace("_", "").replace("-", "")
    if letters in (*_LEAST, *_MOST):
        return _bound_for(types, is_least=letters in _LEAST) if type(value) in (int, float) else None
    if letters == "unique" and "array" in types:
        return "uniqueItems"
    if key.startswith(("x-", "@", "_", "//")):  # An extension, or a keyword that is switched off.
        return None
    meant = _KEYWORD_ALIASES.get(letters) or likely(key, _ASSERTIONS, closeness=_CLOSENESS)
    return meant if meant and _could_be_value_of(meant, value) else None


def _could_be_value_of(keyword: str, value: Any) -> bool:
    """A field that only looks like a keyword, such as `types`, has another kind of value."""
    if keyword in _NUMBERS or keyword.startswith(("min", "max")):
        return type(value) in (int, float) or (isinstance(value, str) and value.isdigit())
    if keyword in ("pattern", "format", "$ref", "type"):
        return isinstance(value, str)
    if keyword in ("enum", "required", "allOf", "anyOf", "oneOf", "prefixItems"):
        return isinstance(value, list)
    if keyword in ("uniqueItems", "nullable"):
        return isinstance(value, bool)
    return keyword == "const" or isinstance(value, dict | bool)


def _says_something(keyword: str, value: Any) -> bool:
    """Generators write keywords with their default values on every subschema, which does no harm."""
    if keyword.startswith("min") and keyword != "minimum":
        return bool(value)
    if keyword in ("additionalProperties", "additionalItems"):
        return False
    return value is not False and value not in ([], {}, "")


def _is_repeated(node: Node, keyword: str) -> bool:
    """Whether the schema that `node` refers to says the same, so that nothing is lost."""
    targets = [target.raw for target in conjuncts((node,))[1:] if isinstance(target.raw, dict)]
    return any(target.get(keyword) == node.raw[keyword] for target in targets)


def _wrong_type(node: Node, keyword: str, types: set[str]) -> str:
    written = keywords_of(node)["type"]
    problem = f"{keyword} is for the type {_TYPE_OF[keyword]}, so it is ignored on {listed(written, 'or')}"
    if _TYPE_OF[keyword] == "array" and node.pointer.endswith("/items"):
        return f"{problem}; it may belong one level up"
    if keyword[:3] in ("min", "max") and (meant := _bound_for(types, is_least=keyword.startswith("min"))):
        return f"{problem}; did you mean {shown(meant)}?"
    return problem


def _bound_for(types: set[str], *, is_least: bool) -> str | None:
    bounds = [pair for name, pair in _BOUNDS.items() if name in types]
    if len(bounds) != 1:
        return None
    least, most = bounds[0]
    return least if is_least else most
