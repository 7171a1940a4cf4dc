"""One `vllm serve` on 127.0.0.1, driven by the `openai` client. Each prompt says what the model wants."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from typing import Literal

import pytest

pytest.importorskip("vllm")

import httpx
import openai
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel

from tests.harness import ROOT

NUMBER = {"type": "integer"}
PAIR = {"type": "object", "properties": {"a": NUMBER, "b": NUMBER}}
DISTINCT = {"type": "array", "items": NUMBER, "uniqueItems": True}


class Pet(BaseModel):
    kind: Literal["cat"]
    age: int


@pytest.fixture(scope="module")
def url(thinker, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {"structured_output": {"limits": {"max_choices": 5}, "max_digits": 3}}
    command = [
        *(sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", thinker),
        *f"--host 127.0.0.1 --port {port} --served-model-name m --max-model-len 256 --block-size 16".split(),
        *("--distributed-executor-backend", "tests.integrations.vllm.executors.ObedientExecutor"),
        *("--reasoning-parser", "deepseek_r1", "--tool-call-parser", "hermes", "--enable-auto-tool-choice"),
        *("--additional-config", json.dumps(options)),
    ]
    switches = {"STRUCTURED_OUTPUT_VLLM": "1", "VLLM_ENABLE_V1_MULTIPROCESSING": "1", "PYTHONPATH": str(ROOT)}
    log = tmp_path_factory.mktemp("server") / "log"
    with log.open("w") as out:
        server = subprocess.Popen(
            command, cwd=ROOT, env=os.environ | switches, stdout=out, stderr=out, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 500
        while "Application startup complete" not in (printed := log.read_text()):
            assert server.poll() is None and time.monotonic() < deadline, printed[-5000:]
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)  # The engine is a child of the server.
        server.wait()


@pytest.fixture(scope="module")
def chat(url):
    local = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, http_client=local) as client:
        yield client.chat.completions


def wanting(answer, thought="Hm.¶", schema=None, xargs=None, **more):
    """The arguments of a request in which the model wants to think, and then to write `answer`."""
    if schema is not None:
        more["response_format"] = {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}
    if xargs is not None:
        more["extra_body"] = {"vllm_xargs": xargs}
    return {"model": "m", "messages": [{"role": "user", "content": f"«{thought}{answer}»"}], **more}


def content(response):
    return json.loads(response.choices[0].message.content)


def test_parse(chat):
    message = chat.parse(**wanting('{"kind":"cat","age":7 years'), response_format=Pet).choices[0].message
    assert (message.parsed, message.reasoning) == (Pet(kind="cat", age=7), "Hm.")


def test_streaming(chat):
    choices = [chunk.choices[0] for chunk in chat.create(**wanting('{"a":5 or so', schema=PAIR), stream=True)]
    assert json.loads("".join(choice.delta.content or "" for choice in choices)) == {"a": 5}
    assert len(choices) > 1 and choices[-1].finish_reason == "stop"


def test_two_choices(chat):
    choices = chat.create(**wanting('{"a":5 or so', schema=PAIR), n=2).choices
    assert [json.loads(choice.message.content) for choice in choices] == [{"a": 5}] * 2


@pytest.mark.parametrize(("strict", "arguments"), [(True, {"a": 5}), (False, {"a": 5, "junk": 1})])
def test_a_required_tool_gets_no_junk_key_if_it_is_strict(chat, strict, arguments):
    parameters = {"type": "object", "properties": {"a": NUMBER}}
    tool = {"type": "function", "function": {"name": "add", "parameters": parameters, "strict": strict}}
    wanted = '<tool_call>\n{"name": "add", "arguments": {"a": 5, "junk": 1}}\n</tool_call>'
    response = chat.create(**wanting(wanted), tools=[tool], tool_choice="required")
    [call] = response.choices[0].message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("add", arguments)


def test_a_bad_schema(chat):
    with pytest.raises(openai.BadRequestError, match="whole number"):
        chat.create(**wanting("1", schema={"type": "whole number"}))


@pytest.mark.parametrize("more", [{}, {"n": 2}, {"stream": True}])
def test_a_failed_final_check_shows_its_cause(chat, more):
    with pytest.raises(openai.APIError, match="uniqueItems") as caught:
        list(chat.create(**wanting("[1,1]", schema=DISTINCT), **more))
    assert more.get("stream") or caught.value.status_code == 400
    assert content(chat.create(**wanting("[1,2]", schema=DISTINCT))) == [1, 2]


def test_a_model_that_never_ends_its_reasoning(chat):
    with pytest.raises(openai.BadRequestError, match="while reasoning"):
        chat.create(**wanting("I give up.", thought="", schema=PAIR))
    assert chat.create(**wanting('{"a":1}', thought="", schema=PAIR)).choices[0].finish_reason == "stop"


def test_the_engines_options(chat):
    assert content(chat.create(**wanting("123456", schema=NUMBER))) == 123
    with pytest.raises(openai.BadRequestError, match="max_choices=5"):
        chat.create(**wanting("1", schema={"enum": list(range(6))}))


def test_finish_within_budget(chat):
    request = {"answer": f'["{"very " * 40}long"]', "schema": {"type": "array"}, "max_tokens": 15}
    assert chat.create(**wanting(**request)).choices[0].finish_reason == "length"
    response = chat.create(**wanting(**request, xargs={"finish_within_budget": 1}))
    assert content(response)[0].startswith("very very") and response.choices[0].finish_reason == "stop"


def test_key_order_and_require_all(chat):
    backwards = {"answer": '{"b":2,"a":3}', "schema": PAIR | {"required": ["a", "b"]}}
    assert list(content(chat.create(**wanting(**backwards)))) == ["a", "b"]
    assert list(content(chat.create(**wanting(**backwards, xargs={"key_order": "any"})))) == ["b", "a"]
    filled = content(chat.create(**wanting('{"a":3}', schema=PAIR, xargs={"require_all": True})))
    assert list(filled) == ["a", "b"]


@pytest.mark.parametrize(
    ("xargs", "cause"),
    [
        ({"strict": 1}, "cannot enforce /uniqueItems"),
        ({"key_order": "sorted"}, "key_order"),
        ({"finish_within_buget": 1}, "unknown option"),
    ],
)
def test_strict_and_wrong_options(chat, xargs, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        chat.create(**wanting("[1]", schema=DISTINCT, xargs=xargs))


def test_metrics(url, chat):
    def total(name, **labels):
        families = text_string_to_metric_families(httpx.get(f"{url}/metrics", trust_env=False).text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    finished = {"name": "structured_output_requests_total", "engine": "0", "outcome": "finished"}
    before = total(**finished)
    chat.create(**wanting("{}", schema=PAIR), n=2)
    assert total(**finished) == before + 2
    assert total("structured_output_cache_entries") > 0 and total("vllm:request_success_total") > 0
