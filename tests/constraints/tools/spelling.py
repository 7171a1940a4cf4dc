"""Writes a reply with chosen calls in any family's spelling. test_templates.py checks the spellings."""

import json

from structured_output.constraints.tools.known_formats import CALL_FORMATS
from tests.constraints.tags.test_styles import element, gemma


def spelled(name, content, calls):
    family = CALL_FORMATS[name]
    written = [_call(name, tool, arguments) for tool, arguments in calls]
    start, end = _first(family.section_start), _first(family.section_end)
    between = _first(family.separator) if family.separator else end + start
    lead = (
        _first(family.text_start) + content + _first(family.before_calls)
        if content
        else family.without_text[0]
    )
    return lead + start + between.join(written) + end + family.reply_end[0]


def _first(marks):
    return marks[0].replace("{space}", " ").replace("{number}", "0")


def _call(name, tool, arguments):
    family = CALL_FORMATS[name]
    tool = f"functions.{tool}" if name == "harmony" and "." not in tool else tool
    before, after = map(_first, family.heads[0])
    return (
        before + tool + after.replace("{name}", tool) + _arguments(family.style, arguments) + family.call_end
    )


def _arguments(style, arguments):
    if style == "json":
        return json.dumps(arguments, ensure_ascii=False)
    if style == "gemma":
        return gemma(arguments)
    if style == "python":
        return ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    return "".join(element(key, value, style) for key, value in arguments.items())
