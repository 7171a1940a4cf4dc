"""What the masks allow means the same to vLLM's parsers as to ours."""

import json

import pytest

pytest.importorskip("vllm")

from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.tool_parsers import ToolParserManager

from structured_output import Constraint
from structured_output.testing import random_outputs
from tests.constraints.tools.samples import TOOLS, random_replies

PARSERS = {
    "deepseek_r1": "deepseek_v3",
    "deepseek_v3_1": "deepseek_v31",
    "deepseek_v3_2": "deepseek_v32",
    "deepseek_v4": "deepseek_v4",
    "deepseek_v4_1": "deepseek_v41",
    "exaone": "hermes",
    "gemma_4": "gemma4",
    "glm_4_7": "glm47",
    "kimi": "kimi_k2",
    "kimi_k3": "kimi_k3",
    "llama": "llama3_json",
    "mimo": "mimo",
    "minimax": "minimax_m2",
    "minimax_m3": "minimax_m3",
    "mistral": "mistral",
    "qwen_3": "hermes",
    "qwen_3_5": "qwen3_xml",
    "qwen_3_coder": "qwen3_coder",
    "seed_oss": "seed_oss",
}


def calls_by_vllm(tokenizer, family, text):
    request = ChatCompletionRequest(messages=[], model="m", tools=TOOLS, tool_choice="auto")
    parser = ToolParserManager.get_tool_parser(PARSERS[family])(tokenizer, request.tools)
    functions = [call.function for call in parser.extract_tool_calls(text, request).tool_calls]
    return [(function.name, json.loads(function.arguments)) for function in functions]


@pytest.mark.parametrize("family", PARSERS)
def test_random_outputs_give_the_same_calls(marked, family):
    for choice, count in [("required", 3), ({"type": "function", "name": "get"}, 4), ("auto", 1)]:
        constraint = Constraint.from_tools(TOOLS, choice, model_family=family, max_whitespace=2, max_digits=6)
        drawn = random_replies(marked, constraint, family, count)
        for text in (*drawn, *random_outputs(marked, constraint, count)):
            ours = [(call.name, call.arguments) for call in constraint.parse(text).calls]
            assert calls_by_vllm(marked.tokenizer, family, text) == ours, text
