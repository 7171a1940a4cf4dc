"""`vllm serve` on 127.0.0.1, driven by the `openai` client. Each prompt says what the model wants."""

import json
from pathlib import Path
from typing import Literal

import pytest

pytest.importorskip("vllm")

import openai
from openai.types.responses import ResponseErrorEvent, ResponseFailedEvent
from pydantic import BaseModel

from tests.integrations.vllm import routes
from tests.integrations.vllm.serve import DISTINCT, NUMBER, PAIR, content, total, vllm_serve, wanting


class Pet(BaseModel):
    kind: Literal["cat"]
    age: int


@pytest.fixture(scope="module", params=[1, 2], ids=["one API server", "two API servers"])
def server(thinker, tmp_path_factory, request):
    parser = str(Path(__file__).with_name("faulty_parser.py"))
    with vllm_serve(
        thinker,
        tmp_path_factory.mktemp("server") / "log",
        *("--reasoning-parser", "faulty", "--reasoning-parser-plugin", parser),
        *("--api-server-count", str(request.param)),
        ready="Application startup complete",
        count=request.param,
    ) as started:
        yield started


@pytest.fixture(scope="module")
def chat(server):
    return server.client.chat.completions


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


@pytest.fixture(params=[routes.chat, routes.responses, routes.messages], ids=lambda route: route.__name__)
def route(request):
    return request.param


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    ("wanted", "schema", "stop", "expected"),
    [
        ('Hm.¶{"a":5 or so', PAIR, [], '{"a":5}'),
        ('Hm.¶"Hamlet"', {"properties": {}}, [], "{}"),
        ("Hm.¶[1,2]", DISTINCT, ["]"], "[1,2"),
        ("Hm.¶[1,1,2]", DISTINCT, ["2"], "[1,1,"),
    ],
    ids=["overruled", "untyped", "valid at a stop string", "cut short by a stop string"],
)
def test_a_success_on_each_route(server, route, stream, wanted, schema, stop, expected):
    assert route(server, f"«{wanted}»", schema, stop, stream) == expected


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    ("wanted", "schema", "stop", "cause"),
    [
        ("Hm.¶1", {"type": "whole number"}, [], "whole number"),
        ("Hm.¶[1,1]", DISTINCT, [], "uniqueItems"),
        ("Hm.¶[1,1]", DISTINCT, ["]"], "uniqueItems"),
        ("I give up.", PAIR, [], "while reasoning"),
        ("Hm, a crash now.¶{}", PAIR, [], "the parser broke"),
    ],
    ids=["bad schema", "final check", "final check at a stop string", "endless reasoning", "engine fault"],
)
def test_a_failure_on_each_route(server, route, stream, wanted, schema, stop, cause):
    with pytest.raises(routes.Failure, match=cause) as caught:
        route(server, f"«{wanted}»", schema, stop, stream)
    assert caught.value.is_the_clients == (cause != "the parser broke")


def test_a_failed_stream_of_responses_ends_as_openais_does(server):
    text = {"format": {"type": "json_schema", "name": "s", "schema": DISTINCT}}
    body = {"model": "m", "input": "«Hm.¶[1,1]»", "text": text, "stream": True}
    events = routes.events_of(server.http.post("/v1/responses", json=body))
    error, failed = ResponseErrorEvent(**events[-2]), ResponseFailedEvent(**events[-1]).response
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert (failed.id, failed.status) == (events[0]["response"]["id"], "failed")
    assert "uniqueItems" in error.message and failed.error.message == error.message


def test_one_failed_choice_fails_the_request(chat):
    with pytest.raises(openai.BadRequestError, match="uniqueItems"):
        chat.create(**wanting("[1,1]", schema=DISTINCT), n=2)


def test_a_model_that_answers_without_reasoning(chat):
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


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    ("words", "stop", "mark"), [(40, [], "steered"), (40, ["]"], "steered"), (2, [], None)]
)
def test_each_api_shows_whether_an_answer_was_steered(server, stream, words, stop, mark):
    prompt = f'«Hm.¶["{"very " * words}long"]»'
    assert routes.steering_marks(server, prompt, {"type": "array"}, stream, stop) == [mark] * 4


def test_a_steered_tool_call_shows_in_anthropics_api(server):
    tool = {"name": "say", "input_schema": {"type": "object", "properties": {"a": {"type": "string"}}}}
    call = f'<tool_call>\n{{"name": "say", "arguments": {{"a": "{"very " * 60}long"}}}}\n</tool_call>'
    body = wanting(call, max_tokens=40, tools=[tool], tool_choice={"type": "any"})
    message = server.http.post("/v1/messages", json=body | {"vllm_xargs": {"finish_within_budget": 1}}).json()
    assert (message["stop_reason"], message["stop_sequence"]) == ("tool_use", "steered")


def test_vllms_own_backend_serves_what_this_library_refuses(server, chat):
    before = total(server, "structured_output_fallbacks_total")
    schema = {"type": "object", "properties": {"pet": {"$ref": "Pet"}}}
    assert content(chat.create(**wanting('{"pet":[5] or so', schema=schema))) == {"pet": [5]}
    assert total(server, "structured_output_fallbacks_total") == before + 1
    assert "'Pet' is not in this schema" in server.log.read_text()


def test_the_one_token_of_a_disaggregated_prefill_has_no_budget(chat):
    request = wanting("", thought="¶", schema={"const": "a long answer"}, max_tokens=1)
    body = {"vllm_xargs": {"finish_within_budget": 1}}
    with pytest.raises(openai.BadRequestError, match="fits within max_tokens"):
        chat.create(**request, extra_body=body)
    response = chat.create(**request, extra_body=body | {"kv_transfer_params": {"do_remote_decode": True}})
    assert response.choices[0].finish_reason == "length"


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


def test_metrics(server, chat):
    counters = [
        {"name": "structured_output_requests_total", "engine": "0", "outcome": "finished"},
        {"name": "structured_output_requests_total", "engine": "0", "outcome": "failed"},
        {"name": "vllm:request_success_total", "finished_reason": "stop"},
        {"name": "vllm:request_success_total", "finished_reason": "error"},
    ]
    before = [total(server, **counter) for counter in counters]
    chat.create(**wanting("{}", schema=PAIR), n=2)
    with pytest.raises(openai.BadRequestError):
        chat.create(**wanting("[1,1]", schema=DISTINCT))
    for path in ["/metrics", "/metrics/"] * 3:  # Any of the API servers may answer.
        after = [total(server, path=path, **counter) for counter in counters]
        assert [now - then for now, then in zip(after, before, strict=True)] == [2, 1, 2, 1]
    assert total(server, "structured_output_cache_entries") > 0


def test_the_rust_front_end(thinker, tmp_path):
    untyped = {"items": NUMBER, "uniqueItems": True}  # The front end lets this one pass.
    switch = {"VLLM_USE_RUST_FRONTEND": "1"}
    with vllm_serve(
        thinker, tmp_path / "log", environment=switch, ready="ready to accept requests"
    ) as server:
        assert "cannot add its lines to /metrics" in server.log.read_text()
        for stream in False, True:
            assert routes.chat(server, '«{"a":12345 or so»', PAIR, None, stream) == '{"a":123}'
            for schema, cause in (untyped, "uniqueItems"), ({"type": "whole number"}, "whole number"):
                with pytest.raises(routes.Failure, match=cause) as caught:
                    routes.chat(server, "«[1,1]»", schema, None, stream)
                assert caught.value.is_the_clients
        with pytest.raises(openai.BadRequestError, match="cannot enforce"):
            server.client.chat.completions.create(**wanting("[1]", "", untyped, {"strict": 1}))
        long = wanting(
            f'["{"very " * 40}long"]', "", {"type": "array"}, {"finish_within_budget": 1}, max_tokens=15
        )
        assert server.client.chat.completions.create(**long).choices[0].stop_reason == "steered"
        # What the warning names.
        assert routes.chat(server, "«[1,1]»", untyped, ["]"], False) == "[1,1"
        assert not total(server, "structured_output_cache_entries")
        with pytest.raises(routes.Failure, match="not supported by xgrammar"):
            routes.chat(server, "«[1]»", DISTINCT, None, False)
