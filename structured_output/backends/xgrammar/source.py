"""The text that xgrammar is given."""

from __future__ import annotations

import json
from typing import Literal, NamedTuple

from structured_output.backends.objects import fit_objects
from structured_output.backends.xgrammar.ebnf_text import write_ebnf
from structured_output.backends.xgrammar.inline_schemas import check_enforced
from structured_output.backends.xgrammar.members import fit_members
from structured_output.errors import UnsupportedError
from structured_output.language.search import TooLargeError
from structured_output.language.sources import Lark, Rules, Source


class XgrammarText(NamedTuple):
    syntax: Literal["ebnf", "lark", "tag"]
    text: str
    wide_states: int = 0
    """As in `Ebnf`."""


def xgrammar_text(source: Source) -> XgrammarText:
    try:
        return _text_of(source)
    except TooLargeError:
        raise UnsupportedError("the constraint has too many states for xgrammar") from None


def _text_of(source: Source) -> XgrammarText:
    if isinstance(source, Rules):
        fit_objects(source.root, fit_members)
        return XgrammarText("ebnf", *write_ebnf(source.root, is_json=source.is_json))
    check_enforced(source.schemas)
    if isinstance(source, Lark):
        return XgrammarText("lark", source.text)
    for part, rule in source.parts:
        fit_objects(rule, fit_members)
        part.clear()
        part.update(type="grammar", grammar=write_ebnf(rule).text)
    return XgrammarText("tag", json.dumps({"type": "structural_tag", **source.tag}))
