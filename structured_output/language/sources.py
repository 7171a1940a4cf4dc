"""What a reader hands to a backend: rules, or else a text that no rules can express."""

from __future__ import annotations

from typing import Any, NamedTuple

from structured_output.language.rules import Rule


class Rules(NamedTuple):
    root: Rule
    is_json: bool = False
    """Whether the whole output is one JSON value."""
    has_tokens: bool = False
    """Whether a rule is one of `Tokens`."""


class Lark(NamedTuple):
    """A grammar in llguidance's dialect."""

    text: str
    schemas: list[Any]
    """Those that follow a `%json` in the text."""


class NativeTag(NamedTuple):
    """A structural tag in xgrammar's own form, with the rules that replace some of its formats."""

    tag: dict[str, Any]
    parts: list[tuple[dict[str, Any], Rule]]
    schemas: list[Any]
    """Those that follow a `%json` in its Lark grammars."""


Source = Rules | Lark | NativeTag
