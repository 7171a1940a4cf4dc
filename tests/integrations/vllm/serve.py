"""Starts `vllm serve` with a model that writes what each prompt says, and asks it."""

import json

from prometheus_client.parser import text_string_to_metric_families

from tests.integrations.servers import serving

NUMBER = {"type": "integer"}
PAIR = {"type": "object", "properties": {"a": NUMBER, "b": NUMBER}}
DISTINCT = {"type": "array", "items": NUMBER, "uniqueItems": True}


def vllm_serve(model, log, *more, environment=None, **waiting):
    options = {"structured_output": {"limits": {"max_choices": 5}, "max_digits": 3}}
    arguments = [
        *("-m", "vllm.entrypoints.cli.main", "serve", model),
        *("--served-model-name", "m", "--max-model-len", "256", "--block-size", "16"),
        *("--distributed-executor-backend", "tests.integrations.vllm.executors.ObedientExecutor"),
        *("--tool-call-parser", "hermes", "--enable-auto-tool-choice"),
        *("--additional-config", json.dumps(options), *more),
    ]
    switches = {"STRUCTURED_OUTPUT_VLLM": "1", "VLLM_ENABLE_V1_MULTIPROCESSING": "1", **(environment or {})}
    return serving(arguments, switches, log, **waiting)


def wanting(answer, thought="Hm.¶", schema=None, xargs=None, **more):
    """The arguments of a request in which the model wants to think, and then to write `answer`."""
    if schema is not None:
        more["response_format"] = {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}
    if xargs is not None:
        more["extra_body"] = {"vllm_xargs": xargs}
    return {"model": "m", "messages": [{"role": "user", "content": f"«{thought}{answer}»"}], **more}


def content(response):
    return json.loads(response.choices[0].message.content)


def total(server, name, path="/metrics", **labels):
    families = text_string_to_metric_families(server.http.get(path).text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())
