"""Finds the format of a model's calls: by its family's name, or by reading back a call from its template."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import lru_cache
from typing import Any

from reasoners.families import family_named
from reasoners.tokenizers import view_of
from structured_output.constraints.schema.style import Style
from structured_output.constraints.tags.markup import PYTHON
from structured_output.constraints.tools.choice import Choice
from structured_output.constraints.tools.known_formats import CALL_FORMATS
from structured_output.constraints.tools.tool_list import ToolList
from structured_output.constraints.tools.tool_set import ToolSet
from structured_output.errors import StructuredOutputError
from structured_output.limits import Limits
from structured_output.replies.call_ids import CallIds
from structured_output.replies.reply import ReplyParser

# A family is likely if its words are all in the chat template. An earlier row comes first.
_IN_TEMPLATE = [
    ("harmony", ["<|channel|>", "to="]),
    ("inkling", ["<|content_invoke_tool_json|>"]),
    ("muse", ["<atem:function_calls>"]),
    ("lfm2", ["<|tool_call_start|>"]),
    ("lfm2", ["List of tools: "]),
    ("olmo3", ["<|im_start|>", "<function_calls>"]),
    ("llama4_pythonic", ["func_name1("]),
    ("llama", ["<|header_start|>", '"parameters": ']),
    ("kimi_k3", ["<|open|>", "<|sep|>"]),
    ("kimi", ["<|tool_calls_section_begin|>"]),
    ("deepseek_v4_1", ["｜DSML｜", " invoke name="]),
    ("deepseek_v3_2", ["｜DSML｜", "function_calls"]),
    ("deepseek_v4", ["｜DSML｜"]),
    ("deepseek_r1", ["<｜tool▁call▁begin｜>", "```json"]),
    ("deepseek_v3_1", ["<｜tool▁call▁begin｜>"]),
    ("minimax_m3", ["]<]minimax[>["]),
    ("minimax", ["<minimax:tool_call>"]),
    ("cohere", ["<cofl:tool_call"]),
    ("cohere_command3", ["<|START_ACTION|>", '"tool_name": ']),
    ("gemma_4", ["<|tool_call>"]),
    ("mistral", ["[TOOL_CALLS]", "[ARGS]"]),
    ("seed_oss", ["<seed:tool_call>"]),
    ("glm_4_7", ["<arg_key>"]),
    ("mimo", ["<tool_call><function="]),
    ("qwen_3_5", ["<tool_call>", "<function=", "<think>"]),
    ("qwen_3_coder", ["<tool_call>", "<function="]),
    ("exaone", ["<tool_call>", "[|assistant|]"]),
    ("qwen_3", ["<tool_call>", "</tool_call>"]),
    ("llama", ["<|start_header_id|>", '"parameters": ']),
]
# Some tokenizers come without a template. These tokens belong to one family each.
_IN_VOCABULARY = [
    ("harmony", ["<|channel|>", "<|constrain|>"]),
    ("kimi", ["<|tool_calls_section_begin|>"]),
    ("minimax", ["<minimax:tool_call>"]),
    ("gemma_4", ["<|tool_call>"]),
    ("mistral", ["[TOOL_CALLS]", "[ARGS]"]),
    ("seed_oss", ["<seed:tool_call>"]),
    ("glm_4_7", ["<arg_key>"]),
    ("inkling", ["<|content_invoke_tool_json|>"]),
    ("lfm2", ["<|tool_call_start|>"]),
    ("llama", ["<|python_tag|>"]),
]

_ARGUMENTS = {"city": "Oslo", "days": 3}
_PROPERTIES = {
    "city": {"type": "string", "description": "-"},
    "days": {"type": "integer", "description": "-"},
}
_FUNCTION = {"name": "probe", "description": "-", "parameters": {"type": "object", "properties": _PROPERTIES}}
_QUESTION = "What will the weather be?"


def family_name(model_family: Any) -> str:
    """The key in `CALL_FORMATS` for a name or a tokenizer."""
    if isinstance(model_family, str):
        family = family_named(model_family)
        found = None if family is None else family.calls
        problem = f"unknown model_family {model_family!r}"
    else:
        try:
            found = _family_shown_by(model_family)
            problem = "the tokenizer shows no known format for tool calls"
        except ValueError as error:
            found = None
            problem = f"model_family is no name or usable tokenizer: {error}"
    if found is None:
        raise StructuredOutputError(f"{problem}; name one of {', '.join(CALL_FORMATS)}")
    return found


def _family_shown_by(tokenizer: Any) -> str | None:
    """Raises ValueError if `tokenizer` is none, or cannot be read."""
    view = view_of(tokenizer)
    if template := view.chat_template():
        return _family_of(template)
    id_of = view.spellings().id_of
    return next((family for family, tokens in _IN_VOCABULARY if None not in map(id_of, tokens)), None)


@lru_cache(maxsize=16)
def _family_of(template: str) -> str | None:
    """Families share marks, so if the template writes calls, the family must also read one back."""
    likely = [family for family, words in _IN_TEMPLATE if all(word in template for word in words)]
    turn = _turn_with_a_call(template) if likely else None
    return next((family for family in likely if turn is None or _reads_call(family, turn)), None)


def _turn_with_a_call(template: str) -> str | None:
    from structured_output.replies.chat_template import render  # Jinja takes a while to load.

    options: dict[str, Any] = {
        "tools": [{"type": "function", "function": _FUNCTION}],
        "bos_token": "",
        "eos_token": "",
    }
    options |= {"documents": None, "add_generation_prompt": False}
    for content, arguments in [("", _ARGUMENTS), (None, json.dumps(_ARGUMENTS))]:
        call = {"id": "abcdefghi", "type": "function", "function": {"name": "probe", "arguments": arguments}}
        answer = {"role": "assistant", "content": content, "tool_calls": [call]}
        try:
            text = render(template, messages=[{"role": "user", "content": _QUESTION}, answer], **options)
        except Exception:  # A template may raise anything at messages in a form that it does not take.
            continue
        if "Oslo" in text:
            return text.rpartition(_QUESTION)[2]
    return None


def _reads_call(family: str, turn: str) -> bool:
    """Nothing says where in `turn` the reply starts, or ends."""
    tools = ToolList([_FUNCTION], Choice("required"), family).tools
    tool_set = ToolSet(family, tools, True, True, True, None, "any")
    parser = ReplyParser(tool_set, Style(64, 64, False, "any", False), Limits())
    for start in range(turn.find("probe") + 1):
        reader = parser.reader(CallIds())
        with suppress(StructuredOutputError):
            reader.read(turn[start:], is_final=False)
        written = "".join(piece for call, piece in reader.pieces if call is not None)
        # The pythonic templates print values with no quotes or all in quotes, which their models do not copy.
        if CALL_FORMATS[family].style == PYTHON and written.startswith('{"city":'):
            return True
        if reader.calls and reader.calls[0].is_complete:
            with suppress(ValueError):
                return bool(json.loads(written) == _ARGUMENTS)
    return False
