"""Reads a format into rules, or failing that into a check for the finished input."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from structured_output.constraints.grammars.inline_schemas import inline_schemas
from structured_output.constraints.grammars.lark_definitions import NotPlainError
from structured_output.constraints.grammars.lark_limits import check_lark
from structured_output.constraints.grammars.lark_stops import without_stops
from structured_output.constraints.grammars.read_grammar import grammar_root
from structured_output.constraints.regex.patterns import read_regex
from structured_output.constraints.result import settled
from structured_output.constraints.schema.style import Style
from structured_output.constraints.tools.formats.dialect import dialect_root
from structured_output.constraints.tools.formats.plain_text import without_tokens
from structured_output.constraints.tools.tool_set import Tool
from structured_output.errors import StructuredOutputError
from structured_output.language.freezing import freeze, is_text_of
from structured_output.language.rules import Rule
from structured_output.limits import Limits
from structured_output.packages import require

Check = Callable[[str], bool]


def input_format(tool: Tool, style: Style, limits: Limits) -> Rule | Check:
    if tool.syntax == "regex":
        return settled(read_regex(tool.definition, limits), "regex", limits)
    if (root := grammar_root(tool.definition, limits, shares_runs=False)) is not None:
        return root
    check_lark(tool.definition, limits)
    inline_schemas(tool.definition, limits)  # Raises for a bad one.
    source = without_tokens(without_stops(tool.definition))
    with suppress(NotPlainError):
        return dialect_root(source, style, limits)
    return _check_by_llguidance(source)


def input_check(tool: Tool, style: Style, limits: Limits) -> Check:
    found = input_format(tool, style, limits)
    return partial(is_text_of, freeze(found), limits=limits) if isinstance(found, Rule) else found


def _check_by_llguidance(source: str) -> Check:
    require("this Lark grammar of a custom tool", "llguidance")
    from llguidance import LLMatcher, LLTokenizer

    start = LLMatcher(LLTokenizer("byte"), LLMatcher.grammar_from_lark(source), log_level=0)
    if start.is_error():
        raise StructuredOutputError(f"invalid grammar: {start.get_error().splitlines()[0][:200]}")

    def check(text: str) -> bool:
        matcher = start.deep_copy()
        return bool(matcher.consume_tokens(list(text.encode(errors="replace"))) and matcher.is_accepting())

    return check
