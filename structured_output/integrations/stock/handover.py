"""Which requests are left to a stock backend."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached

from structured_output.errors import StructuredOutputError, UnsupportedError
from structured_output.integrations.stock.meaning import digest
from structured_output.step.request import Request

_NAMED_LIMIT = re.compile(r"the limit (\w+)=")
# Past the other limits, xgrammar can take minutes to compile, and cannot be stopped.
_HARMLESS_TO_PASS = ("max_choices", "max_repeat")
_MOST_MOVING_KEYS = 4  # In our rules for xgrammar.


def reason_to_hand_over(request: Request) -> StructuredOutputError | None:
    """For a request whose compile has ended: its error, or else why a stock backend would serve it better."""
    tag = request.constraint
    if (
        request.backend == "xgrammar"
        and tag
        and tag.kind == "structural_tag"
        and _moves_many_keys(tag.source)
    ):
        return UnsupportedError(f"on xgrammar, any_order holds for at most {_MOST_MOVING_KEYS} keys")
    return request.error


def is_guard(refusal: StructuredOutputError, chosen_limits: Collection[str] = ()) -> bool:
    """Whether the refusal protects the server, and so must stand. The operator has set `chosen_limits`."""
    named = _NAMED_LIMIT.search(str(refusal))
    if named is None:
        return refusal.kind == "limit"
    return named[1] in chosen_limits or named[1] not in _HARMLESS_TO_PASS


@cached(LRUCache(4096), key=digest, lock=Lock())
def _moves_many_keys(tag: str) -> bool:
    def has_large_object(node: Any, is_any_order: bool) -> bool:
        if isinstance(node, list):
            return any(has_large_object(child, is_any_order) for child in node)
        if not isinstance(node, dict):
            return False
        properties = node.get("properties")
        if is_any_order and isinstance(properties, dict) and len(properties) > _MOST_MOVING_KEYS:
            return True
        return has_large_object(list(node.values()), is_any_order or node.get("any_order") is True)

    return '"any_order"' in tag and has_large_object(json.loads(tag.removeprefix("\ufeff")), False)
