"""How each model family spells a tool's arguments in XML-like elements."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

GEMMA = "gemma"
"""JSON with bare keys and its own quotation mark. It is not in the table, and nor is the next."""
PYTHON = "python"
"""The keyword arguments of a call in Python."""
GEMMA_QUOTE = '<|"|>'

UNICODE_BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001))))

# Some chat templates print a constant as Python does, and their models have learnt it.
GEMMA_CONSTANTS = {"None": "null"}
PYTHON_CONSTANTS = {"True": "true", "False": "false", "None": "null"}

PYTHON_ESCAPES = dict(zip("'\"\\bfnrt", "'\"\\\b\f\n\r\t", strict=True))
"""What each letter stands for after a backslash."""
PYTHON_BLANKS = " \t\n"
AFTER_PYTHON_STRING = ",:)]}"

_TYPES = ("string", "number", "boolean", "null", "object", "array")
_IS_STRING = dict.fromkeys(_TYPES, "false") | {"string": "true"}
_M3 = "]<]minimax[>["
_ESCAPED_IN_XML = '"<>&\n'


class PythonDialect(NamedTuple):
    """Where a family's parser departs from Python's own."""

    has_newlines: bool = True
    """False if it takes every newline for the end of a call."""
    is_lenient: bool = False
    """Whether it reads a newline in any string, a bare apostrophe as in `'it's'`, and space after `f(`."""


class Markup(NamedTuple):
    """A string is raw text up to the closer. Other scalars are JSON, and so are containers unless `item`."""

    opener: str
    """A template, in which `{key}`, `{type}` and `{space}` are filled in."""
    closer: str
    """A template too, with `{key}` at most."""
    labels: dict[str, str] | None = None
    """What `{type}` says for each JSON type. Without labels, only the schema tells 1 from "1"."""
    item: str | None = None
    """The opener of an array's item, in a style that nests its elements."""
    pads_scalars: bool = True
    frames_strings: bool = False
    """Whether a newline on each side of a string is layout, and not part of the value."""
    constants: Mapping[str, str] = {}
    """Other spellings of `true`, `false` and `null`, outside nested JSON."""
    takes_bare_strings: bool = False
    """Whether a schema that allows only strings stands for raw text, with no element around it."""
    not_in_keys: str = '"<>\n'

    @property
    def terminator(self) -> str:
        """The text at which a string ends."""
        return _M3 if self.repeats_key else self.closer

    @property
    def repeats_key(self) -> bool:
        return "{key}" in self.closer


MARKUPS = {
    "qwen_xml": Markup(
        "{space}<parameter={key}>",
        "</parameter>",
        frames_strings=True,
        constants=PYTHON_CONSTANTS,
        takes_bare_strings=True,
    ),
    "mimo_xml": Markup("{space}<parameter={key}>", "</parameter>"),
    "minimax_xml": Markup('{space}<parameter name="{key}">', "</parameter>"),
    "muse_xml": Markup('{space}<atem:parameter name="{key}">', "</atem:parameter>"),
    "glm_xml": Markup("{space}<arg_key>{key}</arg_key>{space}<arg_value>", "</arg_value>"),
    "deepseek_xml": Markup(
        '{space}<｜DSML｜parameter name="{key}" string="{type}">',
        "</｜DSML｜parameter>",
        _IS_STRING,
    ),
    "deepseek_v4_1_xml": Markup(
        '{space}<｜DSML｜ parameter name="{key}" string="{type}">',
        "</｜DSML｜ parameter>",
        _IS_STRING,
    ),
    "kimi_k3_xml": Markup(
        '{space}<|open|>argument key="{key}" type="{type}"<|sep|>',
        "<|close|>argument<|sep|>",
        {name: name for name in _TYPES},
        not_in_keys=_ESCAPED_IN_XML,
    ),
    "cohere_xml": Markup(
        '{space}<cofl:value name="{key}" type="{type}">',
        "</cofl:value>",
        dict.fromkeys(_TYPES, "json") | {"string": "raw", "object": "dict", "array": "list"},
        item='<cofl:value type="{type}">',
        not_in_keys=_ESCAPED_IN_XML,
    ),
    "minimax_m3_xml": Markup(
        "{space}" + _M3 + "<{key}>", _M3 + "</{key}>", item="{space}" + _M3 + "<item>", pads_scalars=False
    ),
}


def pieces(template: str) -> list[str]:
    """Its fixed texts and its fields, in order."""
    return re.split(r"(\{\w+\})", template)


def spelled_out(style: str) -> list[str]:
    """The texts that `style` writes, in which a tokenizer may have special tokens."""
    if style in MARKUPS:
        return [MARKUPS[style].opener, MARKUPS[style].closer]
    return [GEMMA_QUOTE] if style == GEMMA else []
