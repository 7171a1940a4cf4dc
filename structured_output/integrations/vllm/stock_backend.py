"""Works out which backend vLLM's `auto` would give a constraint to.

vLLM finds out by having xgrammar convert the whole schema. That can take minutes and hold up every other
request, so this looks only at the keywords for which xgrammar is known to refuse a schema.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import partial
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached

from structured_output.constraint import Constraint
from structured_output.integrations.stock.deep_stack import on_a_deep_stack
from structured_output.integrations.stock.meaning import digest

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_OPENERS_OF_AN_OBJECT = {
    "additionalProperties",
    "unevaluatedProperties",
    "patternProperties",
    "propertyNames",
}


class AutoChoice:
    """What no backend would serve counts as xgrammar's, as most requests are."""

    def __init__(self, tokenizer: Any) -> None:
        import xgrammar  # noqa: F401  Loaded now, so that no request waits for it.
        from vllm.utils.mistral import is_mistral_tokenizer

        is_mistral = is_mistral_tokenizer(tokenizer)
        self._is_tekken = is_mistral and tokenizer.is_tekken
        self._second_choice = "outlines" if is_mistral and not tokenizer.is_tekken else "guidance"

    def backend_for(self, constraint: Constraint) -> str:
        if constraint.kind == "grammar":
            return "guidance" if self._is_tekken else "xgrammar"  # The choice matters only for Lark.
        if constraint.kind != "choice" and _passes_to_guidance(constraint.kind, constraint.source):
            return self._second_choice
        return "xgrammar"


# A walk of a schema costs as much as all the masks of a short answer.
@cached(LRUCache(4096), key=lambda kind, source: (kind, digest(source)), lock=Lock())
def _passes_to_guidance(kind: str, source: str) -> bool:
    """Whether xgrammar refuses the constraint, and guidance takes it."""
    try:
        return not _xgrammar_takes(kind, source) and _guidance_takes(kind, source)
    except Exception:
        return False  # It is malformed, and its compile will say where.


def _xgrammar_takes(kind: str, source: str) -> bool:
    from vllm.v1.structured_output.backend_xgrammar import has_xgrammar_unsupported_json_features
    from xgrammar import Grammar

    if kind == "regex":
        return _succeeds(partial(Grammar.from_regex, source), len(source))
    value = json.loads(source)
    if kind == "json" and has_xgrammar_unsupported_json_features(value):
        return False
    if kind == "structural_tag" and "structures" not in value:
        return True  # guidance cannot read a tag in the long form.
    schemas = list(_objects_in(value))
    if any(map(_is_too_small_once_closed, schemas)):
        return False
    scalars = {json.dumps(scalar) for schema in schemas if (scalar := _doubtful_scalar(schema))}
    return not scalars or _succeeds(lambda: list(map(Grammar.from_json_schema, scalars)), len(source))


def _is_too_small_once_closed(schema: dict[str, Any]) -> bool:
    match schema:
        case {"type": "object", "minProperties": int(least)} if _OPENERS_OF_AN_OBJECT.isdisjoint(schema):
            return least > len(schema.get("properties", ()))
        case {"type": "array", "minItems": int(least), "prefixItems": list(items)} if "items" not in schema:
            return least > len(items)
    return False


def _doubtful_scalar(schema: dict[str, Any]) -> dict[str, Any] | None:
    """A pattern or a huge bound, as a schema that xgrammar converts at once if it can."""
    if isinstance(schema.get("pattern"), str):
        return {"type": "string", "pattern": schema["pattern"]}
    if schema.get("type") != "integer":
        return None
    huge = {name: schema[name] for name in _BOUNDS if abs(schema.get(name) or 0) > 2**53}
    return {"type": "integer", **huge} if huge else None


def _guidance_takes(kind: str, source: str) -> bool:
    from llguidance import LLMatcher
    from vllm.v1.structured_output import backend_guidance
    from vllm.v1.structured_output.backend_types import StructuredOutputOptions

    if kind == "json" and backend_guidance.has_guidance_unsupported_json_features(json.loads(source)):
        return False  # vLLM turns to outlines, which reads a schema as xgrammar does.
    grammar = backend_guidance.serialize_guidance_grammar(StructuredOutputOptions[kind.upper()], source)
    return not on_a_deep_stack(partial(LLMatcher.validate_grammar, grammar), len(source))


def _succeeds(convert: Callable[[], object], size: int) -> bool:
    try:
        on_a_deep_stack(convert, size)
    except RuntimeError:
        return False
    return True


def _objects_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value:
        if isinstance(child, dict | list):
            yield from _objects_in(child)
