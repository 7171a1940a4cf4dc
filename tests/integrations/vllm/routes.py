"""One request through each of the server's three APIs. Each gives the answer's text, or raises `Failure`."""

import json

import openai


class Failure(Exception):
    def __init__(self, message, is_the_clients):
        super().__init__(message)
        self.is_the_clients = is_the_clients
        """Whether the error's status or type tells a client that a retry is pointless."""


def _openai_failure(error, stream):
    code = error.body["code"] if stream else error.status_code
    assert code in (400, 500)
    return Failure(error.message, code == 400)


def chat(server, prompt, schema, stop, stream):
    form = {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}
    messages = [{"role": "user", "content": prompt}]
    try:
        reply = server.client.chat.completions.create(
            model="m", messages=messages, response_format=form, stop=stop, stream=stream
        )
        choices = [chunk.choices[0] for chunk in reply] if stream else reply.choices
    except openai.APIError as error:
        raise _openai_failure(error, stream) from None
    assert choices[-1].finish_reason == "stop"
    return "".join((choice.delta if stream else choice.message).content or "" for choice in choices)


def responses(server, prompt, schema, stop, stream):
    text = {"format": {"type": "json_schema", "name": "s", "schema": schema}}
    try:
        reply = server.client.responses.create(
            model="m", input=prompt, text=text, stream=stream, extra_body={"stop": stop}
        )
        response = list(reply)[-1].response if stream else reply
    except openai.APIError as error:
        raise _openai_failure(error, stream) from None
    assert response.status == "completed"
    return response.output_text


def messages(server, prompt, schema, stop, stream):
    body = {
        "model": "m",
        "messages": [{"role": "user", "content": prompt}],
        "max_tokens": 100,
        "output_config": {"format": {"type": "json_schema", "schema": schema}},
        "stop_sequences": stop,
        "stream": stream,
    }
    reply = server.http.post("/v1/messages", json=body)
    events = events_of(reply) if stream else [reply.json()]
    if error := events[-1].get("error"):
        is_the_clients = error["type"] == "invalid_request_error"
        assert stream or reply.status_code == (400 if is_the_clients else 500)
        raise Failure(error["message"], is_the_clients)
    assert events[-1]["type"] == ("message_stop" if stream else "message")
    parts = [event.get("delta", {}) for event in events] if stream else events[0]["content"]
    return "".join(part.get("text", "") for part in parts)


def steering_marks(server, prompt, schema, stream, stop):
    """What each API shows in the field that marks a steered answer, with a budget of 24 tokens."""
    common = {"model": "m", "stream": stream, "vllm_xargs": {"finish_within_budget": 1}}
    messages = [{"role": "user", "content": prompt}]
    form = {"type": "json_schema", "name": "s", "schema": schema}
    openai_style = {"response_format": {"type": "json_schema", "json_schema": form}, "max_tokens": 24}

    def bodies(path, **body):
        reply = server.http.post(path, json=common | body)
        assert reply.status_code == 200, reply.text
        return events_of(reply) if stream else [reply.json()]

    chat = bodies("/v1/chat/completions", messages=messages, stop=stop, **openai_style)[-1]
    completion = bodies("/v1/completions", prompt=prompt, stop=stop, **openai_style)[-1]
    response = bodies("/v1/responses", input=prompt, stop=stop, text={"format": form}, max_output_tokens=24)[
        -1
    ]
    anthropic = bodies(
        "/v1/messages", messages=messages, stop_sequences=stop, output_config={"format": form}, max_tokens=24
    )
    return [
        chat["choices"][0]["stop_reason"],
        completion["choices"][0]["stop_reason"],
        (response["response"] if stream else response).get("stop_reason"),
        (anthropic[-2]["delta"] if stream else anthropic[0]).get("stop_sequence"),
    ]


def events_of(reply):
    lines = (line.removeprefix("data: ") for line in reply.text.splitlines() if line.startswith("data: {"))
    return [json.loads(line) for line in lines]
