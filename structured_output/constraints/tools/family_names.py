"""Finds a model family by any of its names, or from a tokenizer."""

from __future__ import annotations

from typing import Any

from reasoners.names import plain
from structured_output.constraints.tools.families import FAMILIES
from structured_output.errors import StructuredOutputError

# What reasoners and vLLM's parsers call them. Case and punctuation do not matter.
_OTHER_NAMES = {
    "deepseek_r1": ["deepseek_v3"],
    "glm_4_7": ["glm45", "glm46", "glm5"],
    "harmony": ["gpt_oss", "openai", "openai_gptoss"],
    "kimi": ["kimi_k2"],
    "llama": ["llama3_json", "llama4_json"],
    "minimax": ["minimax_m2"],
    "qwen_3": ["hermes", "qwen3_json"],
    "qwen_3_coder": ["qwen3_xml", "step3p5", "step35"],
}
_BY_NAME = {plain(name): family for family in FAMILIES for name in [family, *_OTHER_NAMES.get(family, [])]}

# The first row wins whose words are all in the chat template.
_IN_TEMPLATE = [
    ("harmony", ["<|channel|>", "to="]),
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
    ("llama", ["<|python_tag|>"]),
]


def family_name(model_family: Any) -> str:
    """The key in `FAMILIES` for a name or a tokenizer."""
    if isinstance(model_family, str):
        found = _BY_NAME.get(plain(model_family))
        problem = f"unknown model_family {model_family!r}"
    elif hasattr(model_family, "get_vocab"):
        found = _shown_by(model_family)
        problem = "the tokenizer shows no known format for tool calls"
    else:
        found, problem = None, f"model_family cannot be a {type(model_family).__name__}"
    if found is None:
        raise StructuredOutputError(f"{problem}; name one of {', '.join(FAMILIES)}")
    return found


def _shown_by(tokenizer: Any) -> str | None:
    template = getattr(tokenizer, "chat_template", None)
    if isinstance(template, dict):
        template = "\n".join(template.values())
    evidence, rows = (template, _IN_TEMPLATE) if template else (tokenizer.get_vocab(), _IN_VOCABULARY)
    return next((family for family, words in rows if all(word in evidence for word in words)), None)
