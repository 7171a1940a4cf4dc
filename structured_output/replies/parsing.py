"""The way back: from an answer to its value."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from structured_output.constraints.grammars.read_grammar import grammar_root
from structured_output.constraints.json_answer import json_value
from structured_output.constraints.json_text import parse_json
from structured_output.constraints.regex.patterns import read_regex
from structured_output.constraints.schema.document import Document
from structured_output.constraints.schema.judge import Judge
from structured_output.constraints.schema.style import Style
from structured_output.constraints.tools.tool_set import ToolSet
from structured_output.errors import StructuredOutputError
from structured_output.language.freezing import freeze, is_text_of
from structured_output.language.rules import Rule, settle
from structured_output.limits import Limits
from structured_output.replies.reply import ReplyParser

_LIMITS = Limits()


@dataclass
class JsonParser:
    judge: Judge

    def parse(self, text: str, *, partial: bool) -> Any:
        return json_value(text, partial=True) if partial else self.judge.valid_value(text)


@dataclass
class TextParser:
    fits: Callable[[str, bool], bool]
    """Takes the text, and whether it may be only a beginning."""
    problem: str

    def parse(self, text: str, *, partial: bool) -> str:
        if not self.fits(text, partial):
            raise StructuredOutputError(f"the output {self.problem}", kind="invalid_output")
        return text


AnswerParser = JsonParser | TextParser | ReplyParser


@lru_cache(maxsize=32)
def parser_for(kind: str, source: str, style: Style) -> AnswerParser:
    """Its `parse` gives an answer's value, or raises with the kind "invalid_output"."""
    try:
        return _parser(kind, source, style)
    except StructuredOutputError as error:
        raise StructuredOutputError(str(error), kind="constraint") from None
    except (RecursionError, UnicodeError):
        raise StructuredOutputError("the constraint is too deep, or holds a lone surrogate") from None


def _parser(kind: str, source: str, style: Style) -> AnswerParser:
    if kind == "json":
        return JsonParser(Judge(Document(parse_json(source, "schema", _LIMITS)).root, style, _LIMITS))
    if kind == "tools":
        return ReplyParser(ToolSet.from_json(json.loads(source)), style, _LIMITS)
    if kind == "choice":
        return TextParser(partial(_is_choice, frozenset(json.loads(source))), "is not one of the choices")
    if kind == "regex":
        settle(whole := Rule([(read_regex(source, _LIMITS),)]))
        return _by_rules(whole, "does not match the regex in full")
    if kind == "grammar" and (root := grammar_root(source, _LIMITS)):
        return _by_rules(root, "is not a whole text of the grammar")
    # llguidance's dialect and tags may speak of tokens, which only a manager can judge.
    return TextParser(lambda text, is_partial: True, "")


def _is_choice(choices: frozenset[str], text: str, is_partial: bool) -> bool:
    return text in choices or (is_partial and any(choice.startswith(text) for choice in choices))


def _by_rules(root: Rule, problem: str) -> TextParser:
    grammar = freeze(root)
    return TextParser(
        lambda text, is_partial: is_text_of(grammar, text, _LIMITS, partial=is_partial), problem
    )
