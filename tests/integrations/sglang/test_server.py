"""SGLang's server on 127.0.0.1 with SmolLM2's weights, driven by the `openai` client."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import pytest

pytest.importorskip("sglang")

import openai
from huggingface_hub import snapshot_download
from openai.lib.streaming.chat import ChatCompletionStreamState
from pydantic import BaseModel
from transformers import AutoTokenizer

from tests.integrations.servers import serving
from tests.integrations.sglang.scheduler import OURS

MARKS = {
    "<repo_name>": "<think>",
    "<reponame>": "</think>",
    "<file_sep>": "<tool_call>",
    "<filename>": "</tool_call>",
}
NUMBER = {"type": "integer"}
PAIR = {"type": "object", "properties": {"a": NUMBER, "b": NUMBER}}
DISTINCT = {"type": "array", "items": NUMBER, "uniqueItems": True}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": PAIR | {"required": ["a"]}, "strict": True}}
    for name in ("add", "subtract")
]


class Capital(BaseModel):
    country: Literal["France", "Peru"]
    city: Literal["Lima", "Paris"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """SmolLM2, with four tokens that it never writes renamed to Qwen3's markers."""
    source = Path(
        snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.*"])
    )
    folder = tmp_path_factory.mktemp("model")
    for name in "config.json", "generation_config.json", "model.safetensors":
        (folder / name).symlink_to(source / name)

    def as_text(entry):
        return entry | {"special": False} if entry.get("content") in MARKS.values() else entry

    for name in "tokenizer.json", "tokenizer_config.json":
        text = re.sub("|".join(MARKS), lambda found: MARKS[found[0]], (source / name).read_text())
        (folder / name).write_text(json.dumps(json.loads(text, object_hook=as_text)))
    return str(folder)


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    arguments = [
        *("-m", "tests.integrations.sglang.launch", "--model-path", model, "--served-model-name", "m"),
        *("--device", "cpu", "--dtype", "float32", "--attention-backend", "torch_native"),
        *("--max-total-tokens", "4096", "--context-length", "1024", "--watchdog-timeout", "900"),
        *("--grammar-backend", OURS, "--reasoning-parser", "qwen3", "--tool-call-parser", "hermes"),
        *("--enable-custom-logit-processor", "--skip-server-warmup"),
    ]
    environment = {"SGLANG_USE_CPU_ENGINE": "1", "TORCHDYNAMO_DISABLE": "1"}
    log = tmp_path_factory.mktemp("server") / "log"
    with serving(arguments, environment, log, ready="Uvicorn running on") as started:
        yield started


@pytest.fixture(scope="module")
def chat(server):
    return server.client.chat.completions


@pytest.fixture(scope="module")
def wanting(model):
    """Gives the arguments of a request in which the model wants to write `wish`."""
    from tests.integrations.sglang.wishes import Wish

    tokenizer = AutoTokenizer.from_pretrained(model)
    texts = ["1", '"', "]", "}", "</tool_call>", tokenizer.eos_token]
    endings = [token for text in texts for token in tokenizer.encode(text)]

    def wanting(wish, schema=None, thinks=False, **more):
        request = asking("Hello", schema, thinks, **more)
        params = {"wish": tokenizer.encode(wish), "endings": endings}
        request["extra_body"] |= {"custom_logit_processor": Wish.to_str(), "custom_params": params}
        return request

    return wanting


def asking(question, schema=None, thinks=False, extra_body=None, **more):
    if schema is not None:
        more["response_format"] = {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}
    return {
        "model": "m",
        "messages": [{"role": "user", "content": question}],
        "temperature": 0,
        "max_tokens": 60,
        "extra_body": {"chat_template_kwargs": {"enable_thinking": thinks}, **(extra_body or {})},
        **more,
    }


def reply(chat, request, stream):
    """The one choice. OpenAI's client joins the pieces of a stream."""
    if not stream:
        return chat.create(**request).choices[0]
    state = ChatCompletionStreamState()
    for chunk in chat.create(**request, stream=True):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot.choices[0]


def calls_in(choice):
    functions = [call.function for call in choice.message.tool_calls or ()]
    return [(function.name, json.loads(function.arguments)) for function in functions]


both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def test_the_log_names_the_backend(server):
    assert "Structured outputs are served by structured-output." in server.log.read_text()


def test_the_model_fills_a_python_type(chat):
    response = chat.parse(**asking("What is the capital of France? Answer in JSON."), response_format=Capital)
    assert response.choices[0].message.parsed == Capital(country="France", city="Paris")


def test_a_batch_of_each_kind(chat):
    tag = {"type": "structural_tag", "format": {"type": "const_string", "value": "<f>1</f>"}}
    cases = [
        ({"extra_body": {"regex": r"In \d{4}\."}}, r"In \d{4}\."),
        ({"extra_body": {"ebnf": 'root ::= "(" [a-c] ")"'}}, r"\([a-c]\)"),
        ({"extra_body": {"regex": "a{3,9}", "min_tokens": 2}}, "a{3,9}"),
        ({"response_format": tag}, "<f>1</f>"),
        ({"schema": {"enum": ["yes", "no"], "not": {"const": "yes"}}}, '"no"'),
        ({"max_tokens": 3}, r"(?s).{3,}"),
    ]
    requests = [asking("When did people first walk on the Moon?", **options) for options, _ in cases]
    with ThreadPoolExecutor(len(cases)) as pool:
        choices = list(pool.map(lambda request: reply(chat, request, stream=False), requests))
    for choice, (_, pattern) in zip(choices, cases, strict=True):
        assert re.fullmatch(pattern, choice.message.content)
    assert [choice.finish_reason for choice in choices] == ["stop"] * 5 + ["length"]


@both_ways
@pytest.mark.parametrize(
    ("wish", "schema", "stop", "expected"),
    [
        ('{"a":5 or so', PAIR, None, '{"a":5}'),
        ('{"a":5,"junk":1}', PAIR | {"maxProperties": 1}, None, '{"a":5}'),
        ('"Hamlet"', {"properties": {}}, None, "{}"),
        ("[1,2]", DISTINCT, "]", "[1,2"),
        ("[1,1,2]", DISTINCT, "2", "[1,1,"),
    ],
)
def test_a_schema(chat, wanting, stream, wish, schema, stop, expected):
    choice = reply(chat, wanting(wish, schema, stop=stop), stream)
    assert (choice.message.content, choice.finish_reason) == (expected, "stop")


@both_ways
def test_the_schema_holds_only_after_the_reasoning(chat, wanting, stream):
    message = reply(chat, wanting('Let me see.</think>{"a":5 or so', PAIR, thinks=True), stream).message
    assert (message.reasoning_content, message.content) == ("Let me see.", '{"a":5}')


@both_ways
def test_a_named_tool_is_called_whatever_the_model_wants(chat, wanting, stream):
    named = {"type": "function", "function": {"name": "subtract"}}
    [(name, arguments)] = calls_in(reply(chat, wanting("[1]", tools=TOOLS, tool_choice=named), stream))
    assert name == "subtract" and type(arguments["a"]) is int


@both_ways
def test_a_required_tool_is_called(chat, wanting, stream):
    choice = reply(chat, wanting("Hello", tools=TOOLS, tool_choice="required"), stream)
    [(name, arguments)] = calls_in(choice)
    assert (
        name in ("add", "subtract") and type(arguments["a"]) is int and choice.finish_reason == "tool_calls"
    )


@both_ways
def test_an_automatic_tool_may_be_left_or_called_but_not_wrongly(chat, wanting, stream):
    choice = reply(chat, wanting("Hello", tools=TOOLS), stream)
    assert (choice.message.content, calls_in(choice)) == ("Hello", [])
    wish = '<tool_call>{"name":"add", "arguments":{"a":5 or so'
    assert calls_in(reply(chat, wanting(wish, tools=TOOLS), stream)) == [("add", {"a": 5})]


@both_ways
@pytest.mark.parametrize(
    ("schema", "more", "cause"),
    [
        ({"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}}, {}, "nowhere"),
        (DISTINCT, {}, "uniqueItems"),
        (DISTINCT, {"stop": "]"}, "uniqueItems"),
        (DISTINCT, {"extra_body": {"stop_regex": r"\d\]"}}, "uniqueItems"),
    ],
    ids=["bad schema", "final check", "final check at a stop string", "final check at a stop pattern"],
)
def test_a_failure_is_a_400_with_its_cause(chat, wanting, stream, schema, more, cause):
    with pytest.raises(openai.APIError, match=cause) as caught:
        reply(chat, wanting("[1,1]", schema, **more), stream)
    assert caught.value.body["code"] == 400
    assert reply(chat, wanting("[1,2]", DISTINCT), stream).message.content == "[1,2]"
