"""The constraints that SGLang's chat server makes for tool calls."""

import re
from unittest.mock import MagicMock

import pytest
from transformers import PretrainedConfig

from structured_output.testing import random_outputs
from tests.integrations.byte_tokenizer import byte_tokenizer
from tests.integrations.sglang.scheduler import OURS, Scheduler, needs_sglang

pytestmark = needs_sglang

# These need their own model's tokenizer or chat template, or a further package.
LEFT_OUT = {"ergo", "response_template", "deepseekv4", "deepseekv41", "inkling", "inkling2"}
# Of the keys that a schema does not name, xgrammar allows only identifiers in XML.
NOT_AN_IDENTIFIER = re.compile(r"(<arg_key>|<parameter=)(?![A-Za-z_]\w*[<>])[^<>]+", re.ASCII)
NAMED = {"type": "function", "function": {"name": "add"}}
PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer", "minimum": 1}},
    "required": ["name", "age"],
}


def chat_request(tool_choice, strict):
    from sglang.srt.entrypoints.openai.protocol import ChatCompletionRequest

    functions = [{"name": "add", "parameters": PERSON, "strict": strict}, {"name": "ping", "strict": strict}]
    return ChatCompletionRequest(
        model="m",
        messages=[{"role": "user", "content": "Hello"}],
        input_ids=[1, 2],
        tools=[{"type": "function", "function": function} for function in functions],
        tool_choice=tool_choice,
    )


def constraint_from_chat_server(tokenizer, backend, parser, request):
    """The sampling parameters that constrain the request, if any."""
    from sglang.srt.entrypoints.openai.serving_chat import OpenAIServingChat
    from sglang.srt.managers.tokenizer_manager import TokenizerManager
    from sglang.srt.runtime_context import get_context

    front = MagicMock(tokenizer=tokenizer)
    front.config_value = lambda name: TokenizerManager.config_value(front, name)
    front.model_config.hf_config = PretrainedConfig()
    with get_context().override_server_args(grammar_backend=backend, tool_call_parser=parser):
        processed = OpenAIServingChat(front, MagicMock())._process_messages(request, is_multimodal=False)
    params = request.to_sampling_params([], {}, processed.tool_call_constraint)
    return {name: params[name] for name in ("json_schema", "ebnf", "structural_tag") if params.get(name)}


def finishes(scheduler, params, text):
    request = scheduler.admit(**params)
    assert request.to_finish is None, request.to_finish.message
    return scheduler.accept(request, f"{text}<|eos|>") and request.grammar.is_terminated()


@pytest.fixture(scope="module")
def sides():
    tokenizer = byte_tokenizer()
    return Scheduler(tokenizer), Scheduler(tokenizer, "xgrammar")


def test_an_automatic_tag_is_written_as_for_the_default_backend(sides):
    ours, stock, other = (
        constraint_from_chat_server(sides[0].tokenizer, backend, "beam", chat_request("auto", strict=False))
        for backend in (OURS, "xgrammar", "llguidance")
    )
    assert "structural_tag" in ours and ours == stock and ours != other


@pytest.mark.parametrize(
    ("tool_choice", "strict"), [("auto", False), ("auto", True), ("required", True), (NAMED, False)], ids=str
)
def test_each_parsers_constraint_means_what_it_does_on_the_default_backend(sides, tool_choice, strict):
    from sglang.srt.function_call.function_call_parser import FunctionCallParser

    ours, stock = sides
    manager, seen = ours.grammar_manager.grammar_backend.manager, [{}]
    for parser in sorted(FunctionCallParser.ToolCallParserEnum.keys() - LEFT_OUT):
        params = constraint_from_chat_server(ours.tokenizer, OURS, parser, chat_request(tool_choice, strict))
        if params in seen:
            continue
        seen.append(params)
        request = ours.admit(**params)
        assert request.to_finish is None, f"{parser}: {request.to_finish.message}"
        (output,) = random_outputs(manager, request.grammar.request.constraint, max_tokens=600)
        assert finishes(ours, params, output), (parser, output)
        output = NOT_AN_IDENTIFIER.sub(r"\1key", output)
        assert finishes(ours, params, output) and finishes(stock, params, output), (parser, output)
        for text in ("Hello", "[1]", output[:-1], output[: len(output) // 2], output * 2):
            assert finishes(ours, params, text) == finishes(stock, params, text), (parser, text)
    assert len(seen) > 2
