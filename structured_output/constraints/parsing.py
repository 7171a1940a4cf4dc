"""The way back: from a finished answer to its value."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from structured_output._core import START, Grammar, Recogniser
from structured_output.constraints.grammars.reading import grammar_root
from structured_output.constraints.json_text import parse_json
from structured_output.constraints.regex.patterns import read_regex
from structured_output.constraints.schema.document import Document
from structured_output.constraints.schema.validator import Validator
from structured_output.constraints.tags.readings import valid_json
from structured_output.constraints.tools.reply import ReplyParser
from structured_output.constraints.tools.tool_set import ToolSet
from structured_output.errors import StructuredOutputError
from structured_output.language.freezing import as_bytes, freeze
from structured_output.limits import Limits

_LIMITS = Limits()


@lru_cache(maxsize=32)
def parser_for(kind: str, source: str) -> Callable[[str], Any]:
    """A function that gives an answer's value, or raises with the kind "invalid_output"."""
    try:
        return _parser(kind, source)
    except StructuredOutputError as error:
        raise StructuredOutputError(str(error), kind="constraint") from None
    except (RecursionError, UnicodeError):
        raise StructuredOutputError("the constraint is too deep, or holds a lone surrogate") from None


def _parser(kind: str, source: str) -> Callable[[str], Any]:
    if kind == "json":
        schema = Document(parse_json(source, "schema", _LIMITS)).root
        return partial(valid_json, validator=Validator(schema, _LIMITS))
    if kind == "tools":
        return ReplyParser(ToolSet.from_json(json.loads(source)), _LIMITS).parse
    if kind == "choice":
        return partial(_text, frozenset(json.loads(source)).__contains__, "is not one of the choices")
    if kind == "regex":
        return partial(_text, read_regex(source, _LIMITS).matches, "does not match the regex in full")
    if kind == "grammar" and (root := grammar_root(source, _LIMITS)):
        return partial(_text, partial(_fits, freeze(root)), "is not a whole text of the grammar")
    return str  # llguidance's dialect and tags may speak of tokens, which only a manager can judge.


def _text(fits: Callable[[str], bool], problem: str, text: str) -> str:
    if not fits(text):
        raise StructuredOutputError(f"the output {problem}", kind="invalid_output")
    return text


def _fits(grammar: Grammar, text: str) -> bool:
    rules = Recogniser(grammar, _LIMITS.max_work)
    return rules.is_complete(rules.after(START, as_bytes(text)))
