"""The model families: what each is called, how it reasons, and how it calls tools.

One name serves for both `reasoners.get` and `model_family`. The names are those of the models, and of the
parsers in vLLM and SGLang.
"""

from __future__ import annotations

import re
from typing import NamedTuple


class ModelFamily(NamedTuple):
    names: tuple[str, ...]
    reasoner: str
    """The name of one of the `FORMATS` in formats.py."""
    calls: str | None
    """A key of `CALL_FORMATS` in structured_output/constraints/tools/known_formats.py, if it has one."""


MODEL_FAMILIES = [
    ModelFamily(("cohere",), "cohere", "cohere"),
    ModelFamily(("cohere_command3", "cohere_command4"), "cohere", "cohere_command3"),
    ModelFamily(("deepseek_r1",), "deepseek_r1", "deepseek_r1"),
    ModelFamily(("deepseek_v3",), "deepseek_v3", "deepseek_r1"),
    ModelFamily(("deepseek_v3_1",), "deepseek_v3", "deepseek_v3_1"),
    ModelFamily(("deepseek_v3_2",), "deepseek_v4", "deepseek_v3_2"),
    ModelFamily(("deepseek_v4",), "deepseek_v4", "deepseek_v4"),
    ModelFamily(("deepseek_v4_1",), "deepseek_v4", "deepseek_v4_1"),
    ModelFamily(("ernie45",), "ernie45", None),
    ModelFamily(("exaone",), "qwen3", "exaone"),
    ModelFamily(("gemma_4",), "gemma4", "gemma_4"),
    ModelFamily(("glm_4_7", "glm45", "glm46", "glm5", "glm5.3"), "glm45", "glm_4_7"),
    ModelFamily(("granite",), "granite", None),
    ModelFamily(("harmony", "gpt_oss", "openai", "openai_gptoss"), "gpt_oss", "harmony"),
    ModelFamily(("hunyuan_a13b",), "hunyuan_a13b", None),
    ModelFamily(("inkling",), "inkling", "inkling"),
    ModelFamily(("kimi", "kimi_k2"), "kimi_k2", "kimi"),
    ModelFamily(("kimi_k3",), "kimi_k3", "kimi_k3"),
    ModelFamily(("lfm2", "lfm2.5"), "deepseek_v3", "lfm2"),
    ModelFamily(("llama", "llama3_json", "llama4_json", "llama3.1", "llama3.2"), "deepseek_v3", "llama"),
    ModelFamily(("llama4_pythonic", "pythonic"), "deepseek_v3", "llama4_pythonic"),
    ModelFamily(("mimo",), "qwen3", "mimo"),
    ModelFamily(("minimax", "minimax_m2"), "minimax_m2", "minimax"),
    ModelFamily(("minimax_m3",), "minimax_m3", "minimax_m3"),
    ModelFamily(("mistral", "mistral_large_4", "mistral_medium_3.5"), "mistral", "mistral"),
    ModelFamily(("muse", "muse_glimmer", "muse_spark"), "muse", "muse"),
    ModelFamily(("olmo3", "olmo3_instruct"), "olmo3", "olmo3"),
    ModelFamily(("qwen_3", "hermes", "qwen3_json", "qwen2.5"), "qwen3", "qwen_3"),
    ModelFamily(("qwen_3_5", "qwen3.6", "nemotron3", "nemotron_v3"), "qwen3", "qwen_3_5"),
    ModelFamily(("qwen_3_coder", "qwen3_xml", "qwen3_coder_next"), "qwen3", "qwen_3_coder"),
    ModelFamily(("seed_oss",), "seed_oss", "seed_oss"),
    ModelFamily(("step3p5", "step35"), "step3p5", "qwen_3_coder"),
]


def plain(name: str) -> str:
    """`name` as names are compared: case and punctuation do not matter."""
    return re.sub(r"[\W_]", "", name.lower())


_BY_NAME = {plain(name): family for family in MODEL_FAMILIES for name in family.names}


def family_named(name: str) -> ModelFamily | None:
    return _BY_NAME.get(plain(name))
