"""Our speculative methods, in vLLM's engine and in `vllm serve`."""

import json
from copy import copy
from types import SimpleNamespace

import pytest
import torch

pytest.importorskip("vllm")

from prometheus_client.parser import text_string_to_metric_families
from vllm.config import SpeculativeConfig

from structured_output import StructuredOutputError
from tests.integrations.servers import serving
from tests.integrations.vllm.conftest import MODEL
from tests.integrations.vllm.test_engine import PERSON, params

METHOD = {"method": "structured_output"}
TEXT = {"type": "string", "maxLength": 20}
FIELDS = {"first_name": TEXT, "last_name": TEXT, "age_in_years": {"type": "integer"}, "home_town": TEXT}
RECORD = {"type": "object", "properties": FIELDS, "required": list(FIELDS), "additionalProperties": False}


@pytest.mark.parametrize("overlapped", [False, True], ids=["Scheduler", "AsyncScheduler"])
def test_drafts_change_no_output_through_preemption_an_abort_and_free_requests(
    plugin, start, thinker, overlapped
):
    llm, core = start(
        thinker,
        overlapped=overlapped,
        speculative_config=dict(METHOD),
        reasoning_parser="qwen3",
        num_gpu_blocks_override=14,
        max_num_batched_tokens=128,
    )
    engine, worker, tokenizer = llm.llm_engine, core.model_executor, llm.get_tokenizer()
    question, answer = "Who is Ada Lovelace of London, 36?", '{"name": "Ada Lovelace", "age": 36}'
    cases = [
        ("<think>", f"{question} I know.</think>{answer}", {"json": PERSON}),
        ("<think></think>", answer, {"json": PERSON}),
        ("<think></think>", f"{question} {question}", {}),
        ("<think></think>", " ab", {"regex": " a$b"}),  # It is left to vLLM's own backend.
    ] * 3
    for number, (opening, script, constraint) in enumerate(cases):
        prompt = tokenizer.encode(f"{number}. {question}{opening}")
        worker.scripts[tuple(prompt)] = [*tokenizer.encode(script), tokenizer.eos_token_id]
        engine.add_request(str(number), {"prompt_token_ids": prompt}, params(**constraint))
    requests = list(core.scheduler.requests.values())
    texts, is_aborted = {}, False
    while engine.has_unfinished_requests():
        texts |= {
            int(result.request_id): result.outputs[0].text for result in engine.step() if result.finished
        }
        if not is_aborted and requests[4].num_output_tokens > 2:
            engine.abort_request(["4"])
            is_aborted = True
    for _ in range(2):
        engine.step()  # The worker hears of the last ends.

    assert texts == {number: script for number, (_, script, _) in enumerate(cases) if number != 4}
    assert sum(request.num_preemptions for request in requests if request.use_structured_output) > 0
    shadows = worker.model_runner.speculator.shadows
    stats = shadows.manager.stats()
    assert (
        stats.drafts_proposed > stats.drafts_accepted > sum(each.num_output_tokens for each in requests) / 3
    )
    assert not shadows._requests


def test_beside_eagle_only_greedy_drafts_are_exact(plugin):
    from structured_output.integrations.vllm.drafts.methods import BesideEagle3

    spec = SimpleNamespace(
        custom_method="structured_output_eagle3",
        draft_sample_method="probabilistic",
        draft_model_config=None,
        draft_lm_head_quantization=None,
    )
    with pytest.raises(StructuredOutputError, match="greedy"):
        BesideEagle3.apply_options(spec)
    assert SpeculativeConfig.draft_sample_method == "greedy"


def test_beside_eagle_only_the_sure_drafts_replace_its_own(plugin, base_config, tokenizer, monkeypatch):
    from vllm.v1.worker.gpu.spec_decode.eagle.speculator import EagleSpeculator

    from structured_output.integrations.vllm.drafts.eagle import GrammarEagleSpeculator

    # EAGLE's own model needs a GPU.
    monkeypatch.setattr(EagleSpeculator, "__init__", lambda *_: None)
    monkeypatch.setattr(EagleSpeculator, "propose", lambda *_, **__: torch.full((1, 3), 7))
    [prompt, one, two] = tokenizer.encode("Hi one two")
    states = SimpleNamespace(
        all_token_ids=SimpleNamespace(gpu=torch.tensor([[prompt, one, 0, 0]])),
        total_len=SimpleNamespace(gpu=torch.tensor([2])),
    )
    config = copy(base_config)
    config.additional_config = {}
    speculator = GrammarEagleSpeculator(config, torch.device("cpu"), states)
    wanted = params(regex=r" one two( [a-z]+)+")
    speculator.add_request(
        0, SimpleNamespace(req_id="a", prefill_token_ids=[prompt], prompt_len=1, sampling_params=wanted)
    )
    speculator.shadows.manager.wait(speculator.shadows._requests["a"])
    batch = SimpleNamespace(req_ids=["a"], num_reqs=1, idx_mapping=torch.tensor([0]))
    drafts = speculator.propose(batch, {}, {}, None, None, torch.tensor([1]))
    assert (drafts[0, 0], drafts[0, 2]) == (two, 7)
    speculator.shadows.close()


def answers_of_a_server(log, *more):
    """For a schema and for tools, the real model's text and the passes that it took; and the metrics."""
    arguments = [
        *("-m", "vllm.entrypoints.cli.main", "serve", MODEL),
        *("--served-model-name", "m", "--max-model-len", "256", "--block-size", "16"),
        *("--distributed-executor-backend", "tests.integrations.vllm.executors.TransformersExecutor"),
        *("--tool-call-parser", "hermes", "--enable-auto-tool-choice", *more),
    ]
    switches = {"STRUCTURED_OUTPUT_VLLM": "1", "VLLM_ENABLE_V1_MULTIPROCESSING": "1"}
    tool = {"type": "function", "function": {"name": "add_person", "parameters": RECORD, "strict": True}}
    kinds = [
        {"response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": RECORD}}},
        {"tools": [tool], "tool_choice": "required", "parallel_tool_calls": False},
    ]
    messages = [{"role": "user", "content": "Write as JSON: Ada Lovelace is 36, and lives in London."}]
    with serving(arguments, switches, log, ready="Application startup complete") as server:

        def metrics():
            families = text_string_to_metric_families(server.http.get("/metrics").text)
            return {sample.name: sample.value for family in families for sample in family.samples}

        def ask(max_tokens, kind):
            before = metrics()["vllm:iteration_tokens_total_count"]
            response = server.client.chat.completions.create(
                model="m", messages=messages, temperature=0, max_tokens=max_tokens, logprobs=False, **kind
            )
            message = response.choices[0].message
            text = message.tool_calls[0].function.arguments if message.tool_calls else message.content
            return text, metrics()["vllm:iteration_tokens_total_count"] - before

        for kind in kinds:
            ask(2, kind)  # On a busy machine, a worker's first compile could come after the answer.
        return [ask(90, kind) for kind in kinds], metrics()


def test_a_server_gives_the_same_text_in_half_the_passes(tmp_path):
    plain, _ = answers_of_a_server(tmp_path / "plain")
    drafted, metrics = answers_of_a_server(tmp_path / "drafted", "--speculative-config", json.dumps(METHOD))
    for (text, passes), (drafted_text, drafted_passes) in zip(plain, drafted, strict=True):
        assert drafted_text == text and all(f'"{key}":' in text for key in FIELDS)
        assert 0 < drafted_passes <= passes / 2
    proposed, accepted = (
        metrics[f"structured_output_drafts_{name}_total"] for name in ("proposed", "accepted")
    )
    assert 0 < accepted < proposed
