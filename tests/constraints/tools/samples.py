"""Tools, and a tokenizer that has every family's marks as special tokens."""

import random
import re
from copy import deepcopy

from structured_output import Status
from structured_output.constraints.tags.markup import GEMMA_QUOTE, MARKUPS
from structured_output.constraints.tools.known_formats import CALL_FORMATS
from structured_output.testing.draws import random_token
from tests.harness import EOS, feed, start

NAMES = list(CALL_FORMATS)
MARKS = re.findall(
    r"\S+",
    """<think> </think> <tool_call> </tool_call> <|im_start|> <|im_end|> <|python_tag|> <|eom_id|> <|eot_id|>
    <|start_header_id|> <|end_header_id|> [INST] [/INST] [TOOL_CALLS] [ARGS] [THINK] [/THINK]
    <|start|> <|end|> <|channel|> <|constrain|> <|message|> <|call|> <|return|>
    <｜User｜> <｜Assistant｜> ｜DSML｜ <｜tool▁calls▁begin｜> <｜tool▁calls▁end｜> <｜tool▁call▁begin｜>
    <｜tool▁call▁end｜> <｜tool▁sep｜> <|user|> <|assistant|> <arg_key> </arg_key> <arg_value> </arg_value>
    <|turn> <turn|> <|channel> <channel|> <|tool_call> <tool_call|> <|tool_response> <|"|>
    <|tool_calls_section_begin|> <|tool_calls_section_end|> <|tool_call_begin|> <|tool_call_end|>
    <|tool_call_argument_begin|> <|open|> <|close|> <|sep|> <minimax:tool_call> </minimax:tool_call>
    ]<]minimax[>[ <seed:tool_call> </seed:tool_call> <seed:think> </seed:think>
    <|START_TEXT|> <|END_TEXT|> <|START_RESPONSE|> <|END_RESPONSE|>
    <|tool_call_start|> <|tool_call_end|> <function_calls> </function_calls> <|python_start|> <|python_end|>
    <|eom|> <|eot|> <|message_model|> <|message_user|> <|end_message|> <|content_text|> <|content_thinking|>
    <|content_invoke_tool_json|> <|content_model_end_sampling|> [CALL_ID] <mm:think> </mm:think>
    <|START_THINKING|> <|END_THINKING|>""",
)


def with_marks(tokenizer):
    tokenizer = deepcopy(tokenizer)
    tokenizer.add_tokens(MARKS, special_tokens=True)
    return tokenizer


def function(name, required=(), **properties):
    """In the form of Chat Completions, with the descriptions that some templates need."""
    described = {key: {"description": key, **schema} for key, schema in properties.items()}
    parameters = {"type": "object", "properties": described, "required": list(required)}
    return {"type": "function", "function": {"name": name, "description": name, "parameters": parameters}}


TYPES = {
    "text": {"type": "string"},
    "count": {"type": "integer"},
    "ratio": {"type": "number"},
    "flag": {"type": "boolean"},
    "note": {"type": ["integer", "null"]},
    "tags": {"type": "array", "items": {"type": "string"}},
    "place": {
        "type": "object",
        "properties": {"x": {"type": "integer"}, "on": {"type": "boolean"}},
        "additionalProperties": False,
    },
}
TOOLS = [function("get", ["text"], **TYPES), function("get_time")]


def random_replies(manager, constraint, family, count, length=60):
    """Drawn token by token under the masks. Chance never spells a closing mark, so those come whole."""
    rng, marks = random.Random(0), CALL_FORMATS[family]
    markup = MARKUPS.get(marks.style)
    closers = [markup.closer.format(key=key) for key in (*TYPES, "item", "x", "on")] if markup else []
    texts = [
        *marks.reply_end,
        *marks.text_end,
        *marks.section_end,
        marks.call_end,
        *closers,
        GEMMA_QUOTE,
        *"}]\"':=>",
        *(["')", "',", "']", "'}", "'''", '"""'] if marks.style == "python" else []),
    ]
    exits = [[EOS], *(manager.tokenizer.encode(text) for text in dict.fromkeys(texts) if text.strip())]
    for _ in range(count):
        request = start(manager, constraint)
        while manager.status(request) is Status.READY:
            drawn = len(request.output_token_ids)
            assert drawn < 30 * length, manager.text(request)
            tried = rng.sample(exits, len(exits)) if rng.random() < (0.2 if drawn < length else 0.8) else []
            tokens = next((each for each in tried if manager.validate_tokens(request, each) == each), None)
            assert feed(manager, request, tokens or [random_token(manager, request, rng)]), request.error
        yield manager.text(request).answer
