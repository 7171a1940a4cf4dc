"""Gives a request's constraint the meaning that it has under the stock backend which would have served it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from hashlib import sha256
from threading import Lock
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from structured_output.constraint import Constraint
from structured_output.integrations.stock.deep_stack import on_a_deep_stack
from structured_output.integrations.stock.regexes import respelled_regex
from structured_output.integrations.stock.schemas import edit_schema

_CACHE_CHARACTERS = 16 << 20
_CHARACTERS_OF_A_KEY = 1_000


class _StockReader(NamedTuple):
    backend: str
    closes: bool
    is_lenient: bool


def like_stock(
    backend: str, written: Constraint, options: Mapping[str, Any], *, is_lenient: bool = True
) -> Constraint:
    """`options` are those of `Constraint` that someone has chosen. They override the habits of `backend`.

    Unless `is_lenient`, no schema is edited.
    """
    kind = written.kind
    source = written.source
    if kind == "grammar" and backend == "xgrammar" and _has_schemas_for_xgrammar(source):
        # In a tag, Lark is read by xgrammar. llguidance would leave the objects open.
        lark = {"type": "grammar", "syntax": "lark", "grammar": source}
        return Constraint(structural_tag={"type": "structural_tag", "format": lark}, **options)
    if kind in ("choice", "grammar"):
        return written
    # guidance reads a schema as the specification does.
    habits = dict.fromkeys(("closed_objects", "infer_types", "whole_patterns"), backend != "guidance")
    arguments: dict[str, Any] = {**habits, **options}
    reader = _StockReader(backend, arguments["closed_objects"], is_lenient)
    arguments[kind] = _respelled(kind, source, reader) or source
    return Constraint(**arguments)


def digest(text: str) -> bytes:
    """A key for a cache that keeps no text alive."""
    return sha256(text.encode(errors="surrogatepass")).digest()


@cached(LRUCache(1024), key=digest, lock=Lock())
def _has_schemas_for_xgrammar(grammar: str) -> bool:
    """Whether this is Lark with a `%json` part, and xgrammar can read it."""
    if "%json" not in grammar:
        return False
    import xgrammar

    try:
        on_a_deep_stack(lambda: xgrammar.Grammar.from_lark(grammar), len(grammar))
    except Exception:
        return False
    return True


# A walk of a schema costs as much as all the masks of a short answer.
@cached(
    LRUCache(_CACHE_CHARACTERS, getsizeof=lambda source: _CHARACTERS_OF_A_KEY + len(source or "")),
    key=lambda kind, source, reader: (kind, digest(source), reader),
    lock=Lock(),
)
def _respelled(kind: str, source: str, reader: _StockReader) -> str | None:
    """None if the source is right as it stands."""
    if kind == "regex":
        return respelled_regex(source, reader.backend)
    try:
        value = json.loads(source)
        is_edited = _edit_schema(value, reader) if kind == "json" else _edit_tag(value, reader)
        return json.dumps(value) if is_edited else None
    except (ValueError, RecursionError):
        return None  # The compile will say what is wrong.


def _edit_schema(schema: Any, reader: _StockReader) -> bool:
    return reader.is_lenient and edit_schema(schema, reader.backend, closes=reader.closes)


def _edit_tag(node: Any, reader: _StockReader) -> bool:
    match node:
        case {"type": "json_schema" | "qwen_xml_parameter", "json_schema": schema}:
            return _edit_schema(schema, reader)
        case {"begin": _, "schema": schema}:
            return _edit_schema(schema, reader)
        case {"type": "regex", "pattern": str(pattern)}:
            node["pattern"] = respelled_regex(pattern, "xgrammar")  # No other backend has this format.
            return bool(node["pattern"] != pattern)
        case dict() | list():
            edits = [_edit_tag(child, reader) for child in (node.values() if type(node) is dict else node)]
            return any(edits)
    return False
