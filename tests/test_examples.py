"""The examples that need no model."""

import json
import runpy

import pytest

from structured_output import Constraint, Request
from tests.harness import ROOT


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("async_overlap", "phones FINISHED"),
        ("draft_acceptance", "kept 3 of 5"),
        ("offline_grammar_test", "at most 5 (/properties/stars/maximum), not 11"),
        ("reasoning_boundary", "answer"),
        ("streaming", "data: [DONE]"),
        ("tool_calls", "pods_log {'name': '42', 'tail': 42}"),
    ],
)
def test_example(name, printed, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert printed in capsys.readouterr().out


def test_the_openai_package_puts_the_chunks_of_a_stream_back_together(auto):
    from openai.lib.streaming.chat import ChatCompletionStreamState
    from openai.types.chat import ChatCompletionChunk

    example = runpy.run_path(str(ROOT / "examples" / "streaming.py"))
    constraint, state = (
        Constraint.from_tools(example["TOOLS"], model_family="qwen_3_coder"),
        ChatCompletionStreamState(),
    )
    for chunk in example["chunks"](
        auto, Request("r", [1], constraint), auto.tokenizer.encode(example["REPLY"])
    ):
        state.handle_chunk(ChatCompletionChunk.model_validate(chunk))
    [choice], reply = state.get_final_completion().choices, constraint.parse(example["REPLY"])
    calls = [(each.function.name, json.loads(each.function.arguments)) for each in choice.message.tool_calls]
    assert calls == [(call.name, call.arguments) for call in reply.calls]
    assert len({each.id for each in choice.message.tool_calls}) == 2
    assert (len(calls), choice.message.content, choice.finish_reason) == (2, reply.content, "tool_calls")
