"""The refusals that protect a server, and that are therefore never left to a stock backend."""

from __future__ import annotations

import re
from collections.abc import Collection

from structured_output.errors import StructuredOutputError

_NAMED_LIMIT = re.compile(r"the limit (\w+)=")
# Past the other limits, xgrammar can take minutes to compile, and cannot be stopped.
_HARMLESS_TO_PASS = ("max_choices", "max_repeat")


def is_guard(refusal: StructuredOutputError, chosen_limits: Collection[str] = ()) -> bool:
    """`chosen_limits` are the names of those that the operator has set."""
    named = _NAMED_LIMIT.search(str(refusal))
    if named is None:
        return refusal.kind == "limit"
    return named[1] in chosen_limits or named[1] not in _HARMLESS_TO_PASS
