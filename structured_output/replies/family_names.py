"""Finds a model family by any of its names, or from a tokenizer."""

from __future__ import annotations

from typing import Any

from reasoners.names import plain
from structured_output.constraints.tools.families import FAMILIES
from structured_output.errors import StructuredOutputError
from structured_output.replies.family_detection import family_shown_by

# What reasoners and vLLM's parsers call them, and their models' names.
# Case and punctuation do not matter.
_OTHER_NAMES = {
    "cohere_command3": ["cohere_command4"],
    "deepseek_r1": ["deepseek_v3"],
    "glm_4_7": ["glm45", "glm46", "glm5", "glm5.3"],
    "harmony": ["gpt_oss", "openai", "openai_gptoss"],
    "kimi": ["kimi_k2"],
    "llama": ["llama3_json", "llama4_json", "llama3.1", "llama3.2"],
    "minimax": ["minimax_m2"],
    "mistral": ["mistral_large_4", "mistral_medium_3.5"],
    "lfm2": ["lfm2.5"],
    "olmo3": ["olmo3_instruct"],
    "llama4_pythonic": ["pythonic"],
    "muse": ["muse_glimmer", "muse_spark"],
    "qwen_3": ["hermes", "qwen3_json", "qwen2.5"],
    "qwen_3_5": ["qwen3.6", "nemotron3", "nemotron_v3"],
    "qwen_3_coder": ["qwen3_xml", "step3p5", "step35", "qwen3_coder_next"],
}
_BY_NAME = {plain(name): family for family in FAMILIES for name in [family, *_OTHER_NAMES.get(family, [])]}


def family_name(model_family: Any) -> str:
    """The key in `FAMILIES` for a name or a tokenizer."""
    if isinstance(model_family, str):
        found = _BY_NAME.get(plain(model_family))
        problem = f"unknown model_family {model_family!r}"
    else:
        try:
            found = family_shown_by(model_family)
            problem = "the tokenizer shows no known format for tool calls"
        except ValueError as error:
            found, problem = None, f"model_family is no name or usable tokenizer: {error}"
    if found is None:
        raise StructuredOutputError(f"{problem}; name one of {', '.join(FAMILIES)}")
    return found
