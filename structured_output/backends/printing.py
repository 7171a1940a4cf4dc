"""Turns rules into the text that an engine reads. A compile worker does this, so it imports no engine."""

from __future__ import annotations

from math import inf

from structured_output.backends.guidance.source import GuidanceText, guidance_text
from structured_output.backends.xgrammar.source import XgrammarText, xgrammar_text
from structured_output.errors import UnsupportedError
from structured_output.language.bounds import CORE_BOUNDS, TermBounds
from structured_output.language.lowering import MAX_STATES
from structured_output.language.sources import Rules, Source

EngineText = GuidanceText | XgrammarText

BOUNDS = {
    "native": CORE_BOUNDS,
    # With more intersections, the lexer runs out of fuel in mid-output.
    "guidance": TermBounds(search=inf, intersections=8),
    "xgrammar": TermBounds(search=inf, states=MAX_STATES),
}


def text_for(engine: str, source: Source) -> EngineText:
    """It changes the rules in place, to those that the engine will follow.

    Raises UnsupportedError if the engine cannot be exact.
    """
    if isinstance(source, Rules) and source.has_tokens:
        raise UnsupportedError(f'the {engine} backend cannot read tokens in GBNF; use backend="auto"')
    return guidance_text(source) if engine == "guidance" else xgrammar_text(source)
