"""Checks a subschema's keywords and respells them as draft 2020-12. Annotations are dropped."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from structured_output.constraints.schema.document import Node, escape, shorten
from structured_output.constraints.schema.pydantic_keyword import PYDANTIC, reader_for
from structured_output.constraints.schema.repairs import TYPES, repaired
from structured_output.errors import StructuredOutputError

_FIRST_DRAFT = {
    **dict.fromkeys(["const", "contains", "propertyNames"], 6),
    **dict.fromkeys(["if", "then", "else"], 7),
    **dict.fromkeys(["dependentRequired", "dependentSchemas", "minContains", "maxContains"], 2019),
    **dict.fromkeys(["unevaluatedItems", "unevaluatedProperties", "$recursiveRef"], 2019),
    **dict.fromkeys(["prefixItems", "$dynamicRef"], 2020),
}


def keywords_of(node: Node) -> dict[str, Any]:
    """The assertions of `node` in its author's order, with each subschema as a Node."""
    if node.keywords is None:
        node.keywords = _read(node)
    return node.keywords


def _read(node: Node) -> dict[str, Any]:
    raw, draft = node.raw, node.document.draft
    if type(raw) is dict and len(stated := _SPEAKING.intersection(raw)) == 1:
        # Most subschemas are just a type or a reference, and need no mending.
        if "type" in stated and raw["type"] in TYPES:
            return {"type": [raw["type"]]}
        if "$ref" in stated and raw["$ref"] is not None:
            return {"$ref": node.document.resolve(node, "$ref")}
    if isinstance(raw, bool):
        return {} if raw else {"enum": []}
    if raw == []:  # PHP and Lua write an empty object so.
        return {}
    if not isinstance(raw, dict):
        where = shorten(node.pointer) or "the root"
        raise StructuredOutputError(f"invalid schema at {where}: a schema must be an object or a boolean")
    raw = repaired(raw)
    if draft <= 7 and "$ref" in raw:
        raw = {"$ref": raw["$ref"]}
    keywords = {
        keyword: _READERS[keyword](node, keyword, value)
        for keyword, value in raw.items()
        if keyword in _READERS and _FIRST_DRAFT.get(keyword, 0) <= draft
    }
    if not _RESPELLED.isdisjoint(keywords):
        _respell(keywords)
    if raw.get("nullable") is True and "type" in keywords:
        keywords["type"] = [*keywords["type"], "null"]
    return keywords


def _respell(keywords: dict[str, Any]) -> None:
    for exclusive, inclusive in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(keywords.get(exclusive), bool) and keywords.pop(exclusive) and inclusive in keywords:
            keywords[exclusive] = keywords.pop(inclusive)
    # These stand in a Python type's schema for readers who know only the standard, such as a model.
    for standard, own in (("pattern", "pattern"), ("format", "spelling")):
        if own in keywords.get(PYDANTIC, ()):
            keywords.pop(standard, None)
    additional = keywords.pop("additionalItems", None)
    if isinstance(keywords.get("items"), list):
        keywords["prefixItems"] = keywords.pop("items")
        if additional:
            keywords["items"] = additional
    for keyword in ("$dynamicRef", "$recursiveRef"):
        if keyword in keywords:
            keywords["allOf"] = [*keywords.get("allOf", ()), keywords.pop(keyword)]


def _expect(node: Node, keyword: str, value: Any, holds: bool, what: str) -> Any:
    return value if holds else node.fail(keyword, f"must be {what}")


def _of_type(what: str, *types: type) -> Callable[[Node, str, Any], Any]:
    return lambda node, keyword, value: _expect(node, keyword, value, type(value) in types, what)


_list = _of_type("an array", list)
_map = _of_type("an object", dict)
_number = _of_type("a number", int, float)


def _count(node: Node, keyword: str, value: Any) -> int:
    whole = type(value) in (int, float) and value >= 0 and value % 1 == 0
    return int(_expect(node, keyword, value, whole, "a whole number, 0 or more"))


def _positive(node: Node, keyword: str, value: Any) -> Any:
    return _expect(node, keyword, value, _number(node, keyword, value) > 0, "above 0")


def _names(node: Node, keyword: str, value: Any) -> Any:
    holds = type(value) is list and set(map(type, value)) <= {str}
    return _expect(node, keyword, value, holds, "an array of strings")


def _types(node: Node, keyword: str, value: Any) -> list[str]:
    names = value if type(value) is list else [value]
    for name in names:
        if name not in TYPES:
            node.fail(keyword, f"{shorten(repr(name))} is not one of {', '.join(TYPES)}")
    return names


def _schema(node: Node, keyword: str, value: Any) -> Node:
    return node.child(value, keyword)


def _schemas(node: Node, keyword: str, value: Any) -> list[Node]:
    return [node.child(item, f"{keyword}/{i}") for i, item in enumerate(_list(node, keyword, value))]


def _named_schemas(node: Node, keyword: str, value: Any) -> dict[str, Node]:
    members = _map(node, keyword, value).items()
    return {name: node.child(item, f"{keyword}/{escape(name)}") for name, item in members}


def _items(node: Node, keyword: str, value: Any) -> Node | list[Node]:
    return (_schemas if type(value) is list else _schema)(node, keyword, value)


def _dependencies(node: Node, keyword: str, value: Any) -> dict[str, Node]:
    """A list of names becomes the schema that requires them."""
    if keyword == "dependentSchemas":
        return _named_schemas(node, keyword, value)
    schemas = {
        name: {"required": _names(node, f"{keyword}/{escape(name)}", item)}
        if type(item) is list or keyword == "dependentRequired"
        else item
        for name, item in _map(node, keyword, value).items()
    }
    return _named_schemas(node, keyword, schemas)


def _pydantic(node: Node, keyword: str, value: Any) -> Any:
    try:
        reader_for(_map(node, keyword, value))
    except ValueError as error:
        node.fail(keyword, shorten(str(error)))
    return value


def _reference(node: Node, keyword: str, value: Any) -> Node:
    return node.document.resolve(node, keyword)


DEPENDENCIES = ("dependencies", "dependentRequired", "dependentSchemas")
_RESPELLED = {
    "exclusiveMinimum",
    "exclusiveMaximum",
    "items",
    "additionalItems",
    "$dynamicRef",
    "$recursiveRef",
    PYDANTIC,
}
_READERS: dict[str, Callable[[Node, str, Any], Any]] = {
    "type": _types,
    "enum": _list,
    "const": lambda node, keyword, value: value,
    "required": _names,
    "items": _items,
    PYDANTIC: _pydantic,
    "multipleOf": _positive,
    "uniqueItems": _of_type("a boolean", bool),
    **dict.fromkeys(["pattern", "format"], _of_type("a string", str)),
    **dict.fromkeys(["minimum", "maximum"], _number),
    **dict.fromkeys(["exclusiveMinimum", "exclusiveMaximum"], _of_type("a number", int, float, bool)),
    **dict.fromkeys(["minLength", "minItems", "minContains", "minProperties"], _count),
    **dict.fromkeys(["maxLength", "maxItems", "maxContains", "maxProperties"], _count),
    **dict.fromkeys(["additionalItems", "additionalProperties", "contains", "propertyNames"], _schema),
    **dict.fromkeys(["not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties"], _schema),
    **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], _schemas),
    **dict.fromkeys(["properties", "patternProperties"], _named_schemas),
    **dict.fromkeys(DEPENDENCIES, _dependencies),
    **dict.fromkeys(["$ref", "$dynamicRef", "$recursiveRef"], _reference),
}
KEYWORDS = frozenset(_READERS)
_SPEAKING = KEYWORDS | {"nullable"}
HOLD_SCHEMAS = frozenset(name for name, read in _READERS.items() if read in (_schema, _schemas, _items))
"""The keywords whose value is a schema or a list of them."""
HOLD_NAMED_SCHEMAS = frozenset(
    ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"]
)
