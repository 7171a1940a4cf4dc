"""Edits a schema that rules out something which its author listed, and which a stock backend writes.

`{"type": "string", "enum": ["low", null]}` is an example. No validator takes its null, but xgrammar writes
it. A model that means null would otherwise have to say "low".
"""

from __future__ import annotations

from typing import Any

from structured_output.constraints.schema.keywords import HOLD_NAMED_SCHEMAS, HOLD_SCHEMAS, KEYWORDS
from structured_output.integrations.stock.subschemas import Schema, Subschemas, stated_types

_TYPE_OF_VALUE = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_LATER_THAN = {
    "draft-04": {"const", "propertyNames", "prefixItems", "unevaluatedItems", "unevaluatedProperties"},
    "draft-06": {"prefixItems", "unevaluatedItems", "unevaluatedProperties"},
    "draft-07": {"prefixItems", "unevaluatedItems", "unevaluatedProperties"},
    "draft/2019": {"prefixItems"},
}
_CONDITIONS = ("not", "if")  # An edit there would have the opposite effect.


def edit_schema(root: Any, backend: str, *, closes: bool) -> bool:
    """Edits `root` in place, and says whether it did. `closes` is the constraint's `closed_objects`."""
    if not isinstance(root, dict):
        return False
    subschemas = Subschemas(root)
    schemas = _reachable(subschemas)
    edits = [_forget_draft(root, schemas, backend)]
    for schema in schemas if backend != "guidance" else ():  # That one keeps to the letter too.
        edits.append(_widen_type(schema, subschemas))
        edits.append(_drop_forbidden_names(schema, subschemas))
        edits.append(_allow_overlap(schema, subschemas))
        if closes:
            edits.append(_leave_closing_to_branches(schema, subschemas))
            edits.append(_close_tuple(schema))
    return any(edits)


def _reachable(subschemas: Subschemas) -> list[Schema]:
    found: dict[int, Schema] = {}
    todo: list[Any] = [subschemas.root]
    while todo:
        schema = todo.pop()
        if isinstance(schema, list):
            todo += schema
        if not isinstance(schema, dict) or id(schema) in found:
            continue
        found[id(schema)] = schema
        for keyword, value in schema.items():
            if keyword == "$ref":
                todo.append(subschemas.target(value))
            elif keyword in HOLD_SCHEMAS and keyword not in _CONDITIONS:
                todo.append(value)
            elif keyword in HOLD_NAMED_SCHEMAS and isinstance(value, dict):
                todo += value.values()
    return list(found.values())


def _forget_draft(root: Schema, schemas: list[Schema], backend: str) -> bool:
    """No stock backend reads `$schema`, so `const` holds in draft 4 too."""
    declared = str(root.get("$schema"))
    later = next((keywords for draft, keywords in _LATER_THAN.items() if draft in declared), None)
    if later is None:
        return False
    for schema in schemas:
        is_beside_a_ref = "$ref" in schema and len(KEYWORDS.intersection(schema)) > 1
        if not later.isdisjoint(schema) or (is_beside_a_ref and backend == "guidance"):
            del root["$schema"]
            return True
    return False


def _widen_type(schema: Schema, subschemas: Subschemas) -> bool:
    """`type` gains the types of the values and the branches that are listed beside it."""
    types = stated_types(schema)
    if not types:
        return False
    listed = [_type_of(value) for value in _list_at(schema, "enum")]
    if "const" in schema:
        listed.append(_type_of(schema["const"]))
    covered = {*types, "integer"} if "number" in types else set(types)
    for branch in (*_list_at(schema, "anyOf"), *_list_at(schema, "oneOf")):
        of_branch = stated_types(subschemas.resolved(branch))
        if covered.isdisjoint([*of_branch, "integer"] if "number" in of_branch else of_branch):
            listed += of_branch
    missing = [name for name in dict.fromkeys(listed) if name not in covered]
    if missing:
        schema["type"] = types + missing
    return bool(missing)


def _type_of(value: Any) -> str:
    return "integer" if type(value) is float and value.is_integer() else _TYPE_OF_VALUE[type(value)]


def _drop_forbidden_names(schema: Schema, subschemas: Subschemas) -> bool:
    """A closed object cannot hold a required name that it does not declare, so that name is left out."""
    if not _is_closed(schema):
        return False
    required = _list_at(schema, "required")
    declared = _declared(schema).union(*map(_declared, _branches(schema, subschemas)))
    kept = [name for name in required if not isinstance(name, str) or name in declared]
    if kept != required:
        schema["required"] = kept
    return kept != required


def _leave_closing_to_branches(schema: Schema, subschemas: Subschemas) -> bool:
    """`additionalProperties` does not see the keys of an `anyOf` beside it. `closed_objects` does."""
    if not _is_closed(schema):
        return False
    own = _declared(schema)
    if all(_declared(branch) <= own for branch in _branches(schema, subschemas)):
        return False
    del schema["additionalProperties"]
    return True


def _allow_overlap(schema: Schema, subschemas: Subschemas) -> bool:
    """xgrammar reads `oneOf` as `anyOf`. So do we, where one branch would rule out the whole of another."""
    branches = _list_at(schema, "oneOf")
    if "anyOf" in schema or not subschemas.has_covered_branch(branches):
        return False
    schema["anyOf"] = schema.pop("oneOf")
    return True


def _close_tuple(schema: Schema) -> bool:
    """xgrammar closes a tuple as it closes an object."""
    length = len(_list_at(schema, "prefixItems"))
    if not length or not schema.keys().isdisjoint(("items", "unevaluatedItems", "contains")):
        return False
    least = schema.get("minItems", 0)
    if schema.get("maxItems") == length or not isinstance(least, int) or least > length:
        return False
    schema["items"] = False
    return True


def _is_closed(schema: Schema) -> bool:
    return schema.get("additionalProperties") is False and not schema.get("patternProperties")


def _branches(schema: Schema, subschemas: Subschemas) -> list[Schema]:
    referred = [{"$ref": schema["$ref"]}] if "$ref" in schema else []
    listed = [branch for keyword in ("allOf", "anyOf", "oneOf") for branch in _list_at(schema, keyword)]
    return [subschemas.resolved(branch) for branch in (*referred, *listed)]


def _declared(schema: Schema) -> set[str]:
    properties = schema.get("properties")
    return set(properties) if isinstance(properties, dict) else set()


def _list_at(schema: Schema, keyword: str) -> list[Any]:
    value = schema.get(keyword)
    return value if isinstance(value, list) else []
