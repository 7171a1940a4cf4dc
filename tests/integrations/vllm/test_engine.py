"""vLLM's own engine core and schedulers, with the plugin on."""

import gc
import json
import re
import weakref

import jsonschema
import numpy as np
import pytest

pytest.importorskip("vllm")

import vllm
from vllm.exceptions import VLLMValidationError
from vllm.sampling_params import StructuredOutputsParams
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.scheduler import Scheduler

from structured_output import Constraint, Request, StructuredOutputManager
from tests.integrations.vllm.conftest import MODEL
from tests.integrations.vllm.executors import TransformersExecutor, flags

pytestmark = pytest.mark.usefixtures("plugin")

PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 20}, "age": {"type": "integer", "maximum": 99}},
    "required": ["name", "age"],
    "additionalProperties": False,
}
# Each of vLLM's backends refuses `not`.
NOT_YES = {"enum": ["yes", "no", "maybe"], "not": {"const": "yes"}}
DRAFTS = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 3}


def params(max_tokens=60, stop_token_ids=None, **constraint):
    return vllm.SamplingParams(
        temperature=0,
        max_tokens=max_tokens,
        stop_token_ids=stop_token_ids,
        structured_outputs=StructuredOutputsParams(**constraint) if constraint else None,
    )


def test_a_mixed_batch_on_a_real_model(start):
    llm, _ = start(MODEL, TransformersExecutor)
    batch = [
        ("Ada, 36, as JSON:", params(json=PERSON)),
        ("The year is", params(regex=r" \d{4}\.")),
        ("The sky is", params(choice=[" blue", " green"])),
        ("Say yes:", params(json=NOT_YES)),
        ("1 + 1 =", params(grammar='root ::= " " [0-9] "!"')),
        ("Left to vLLM:", params(regex=" a$b")),
        ("Broken:", params(regex="(a")),
        ("The capital of France is", params(max_tokens=1)),
    ]
    results = llm.generate(*map(list, zip(*batch, strict=True)), use_tqdm=False)
    person, year, colour, answer, sum_, left, broken, free = (result.outputs[0] for result in results)
    jsonschema.validate(json.loads(person.text), PERSON)
    assert re.fullmatch(r" \d{4}\.", year.text)
    assert json.loads(answer.text) in ("no", "maybe")
    assert (colour.text, sum_.text, left.text, free.text) == (" blue", " 2!", " ab", " Paris")
    assert {output.finish_reason for output in (person, year, colour, answer, sum_)} == {"stop"}
    assert (broken.finish_reason, broken.text) == ("error", "")
    assert "regex" in broken.stop_reason


@pytest.mark.parametrize("overlapped", [False, True], ids=["Scheduler", "AsyncScheduler"])
def test_every_row_is_exact_through_drafts_preemption_and_an_abort(start, thinker, overlapped):
    llm, core = start(
        thinker,
        overlapped=overlapped,
        speculative_config=dict(DRAFTS),
        reasoning_parser="qwen3",
        num_gpu_blocks_override=12,
        max_num_batched_tokens=128,
    )
    assert type(core.scheduler) is (AsyncScheduler if overlapped else Scheduler)
    engine, worker, tokenizer = llm.llm_engine, core.model_executor, llm.get_tokenizer()
    think_end, tool_call = tokenizer.convert_tokens_to_ids(["</think>", "<tool_call>"])
    thought = "Let me see who that is, and how old they might be by now."
    answer = '{"name": "Ada Lovelace", "age": 36}'
    call = r"<tool_call>[a-z]{1,9}\(\d\)"
    cases = [
        ("<think>", f"{thought}</think>{answer}", {"json": PERSON}),
        ("<think></think>", answer, {"json": PERSON}),
        ("<think>", f"{thought}<tool_call>look(1)", {"regex": call}),
        ("<think>", f"Hm<tool_call>so</think>{answer}", {"json": PERSON}),  # The call must be banned.
        ("<think></think>", "It wants to write prose.", {"regex": r"[0-9a-f]{30}"}),
        ("<think>", thought, {}),
    ] * 3
    for number, (opening, script, constraint) in enumerate(cases):
        prompt = tokenizer.encode(f"Question {number}: {opening}")
        worker.scripts[tuple(prompt)] = [*tokenizer.encode(script), tokenizer.eos_token_id]
        engine.add_request(str(number), {"prompt_token_ids": prompt}, params(**constraint))
    requests = list(core.scheduler.requests.values())
    aborted = requests.pop(6)
    aborted_state, finished = None, {}
    while engine.has_unfinished_requests():
        finished |= {int(result.request_id): result.outputs[0] for result in engine.step() if result.finished}
        if aborted is not None and aborted.num_output_tokens > 3:
            aborted_state = weakref.ref(aborted.structured_output_request.grammar.output)
            engine.abort_request(["6"])
            aborted = None

    assert sum(request.num_preemptions for request in requests if request.use_structured_output) > 0
    assert sum(sample.is_after_draft for sample in worker.samples) > 50
    assert sorted(finished) == [number for number in range(len(cases)) if number != 6]
    for number, output in finished.items():
        _, script, constraint = cases[number]
        text = output.text.rpartition("</think>")[2]
        assert output.finish_reason == "stop"
        if "json" in constraint:
            assert text == answer
            assert tool_call not in output.token_ids
        elif constraint == {"regex": r"[0-9a-f]{30}"}:
            assert re.fullmatch(constraint["regex"], text)
        else:
            assert text == script
    gc.collect()
    assert aborted_state() is None

    with StructuredOutputManager(tokenizer, worker.width, synchronous=True) as oracle:
        for sample in worker.samples:
            opening, _, constraint = cases[int(sample.request_id.partition("-")[0])]
            output = sample.output
            if opening == "<think>":
                ends = [
                    at + (token == think_end)
                    for at, token in enumerate(output)
                    if token in (think_end, tool_call)
                ]
                if not ends:
                    banned = np.flatnonzero(~flags(sample.row)[: len(tokenizer)])
                    assert banned.tolist() == ([tool_call] if "json" in constraint else [])
                    continue
                output = output[ends[0] :]
            fresh = Request("fresh", [], Constraint(**constraint))
            oracle.grammar_init(fresh)
            fresh.append_output_token_ids(output)
            assert oracle.advance(fresh)
            assert np.array_equal(sample.row, oracle.masks([fresh]).bitmask[0])


def test_options_and_failures_of_single_requests(start, thinker):
    llm, core = start(thinker)
    tokenizer, scripts = llm.get_tokenizer(), core.model_executor.scripts
    (bang,) = tokenizer.encode("!")

    def run(*batch):
        prompts = [tokenizer.encode(f"Prompt {number}") for number in range(len(batch))]
        for prompt, (script, _) in zip(prompts, batch, strict=True):
            scripts[tuple(prompt)] = [*tokenizer.encode(script), tokenizer.eos_token_id]
        results = llm.generate(prompts, [sampling for _, sampling in batch], use_tqdm=False)
        return [result.outputs[0] for result in results]

    stopped, endless, huge, nested, empty, repeated = run(
        ("12!", params(regex=r"\d+", stop_token_ids=[bang])),
        (
            "12",
            vllm.SamplingParams(
                max_tokens=6, ignore_eos=True, structured_outputs=StructuredOutputsParams(regex="12")
            ),
        ),
        ("", params(json={"const": 10**30})),
        ("", params(json='{"items":' * 500 + "{}" + "}" * 500)),
        ("", params(choice=[])),
        ("[1,1]", params(json={"type": "array", "uniqueItems": True})),
    )
    assert (stopped.text, stopped.finish_reason, stopped.stop_reason) == ("12", "stop", bang)
    assert (endless.text, len(endless.token_ids), endless.finish_reason) == ("12", 6, "length")
    assert json.loads(huge.text) == 10**30
    assert nested.finish_reason == empty.finish_reason == repeated.finish_reason == "error"
    assert "uniqueItems" in repeated.stop_reason
    with pytest.raises(VLLMValidationError, match="exactly one of"):
        run(("", params(json_object=False)))
    budget = params(max_tokens=20, json={"type": "string"})
    budget.extra_args = {"finish_within_budget": True}
    steered, whole = run((json.dumps("a " * 30), budget), ('"a"', budget))
    assert [(each.finish_reason, each.stop_reason) for each in (steered, whole)] == [
        ("stop", "steered"),
        ("stop", None),
    ]
    assert run(("no", params(choice=["yes", "no"])))[0].text == "no"


@pytest.mark.parametrize("drafts", [None, DRAFTS], ids=["plain", "drafts"])
def test_a_stop_string_does_not_skip_the_final_check(start, thinker, drafts):
    llm, core = start(thinker, speculative_config=drafts and dict(drafts))
    tokenizer, distinct = llm.get_tokenizer(), {"type": "array", "uniqueItems": True}
    tag = {"structures": [{"begin": "<f>", "schema": distinct, "end": "</f>"}], "triggers": ["<f"]}
    schema, tagged = {"json": distinct}, {"structural_tag": json.dumps(tag)}
    cases = [
        ("[1,1]", schema, {"stop": "]"}, None),
        ("[1,1]", schema, {"stop": "1]", "include_stop_str_in_output": True}, None),
        ("[1,2]", schema, {"stop": "]"}, "[1,2"),
        ("[1,1,2]", schema, {"stop": "2"}, "[1,1,"),
        ("<f>[1,1]</f> and so on", tagged, {"stop": "</f>"}, None),
        ("<f>[1]</f> end <f>[1,1]</f>", tagged, {"stop": " end"}, "<f>[1]</f>"),
        ("a b c d e f g a", tagged, {"stop": "a", "min_tokens": 3}, "a b c d e f g "),
    ] * 3  # The drafts differ from one request to the next.
    prompts = [tokenizer.encode(f"Prompt {number}") for number in range(len(cases))]
    batch = []
    for prompt, (script, constraint, stop, _) in zip(prompts, cases, strict=True):
        core.model_executor.scripts[tuple(prompt)] = [*tokenizer.encode(script), tokenizer.eos_token_id]
        batch.append(
            vllm.SamplingParams(
                max_tokens=60, structured_outputs=StructuredOutputsParams(**constraint), **stop
            )
        )
    for result, (*case, text) in zip(llm.generate(prompts, batch, use_tqdm=False), cases, strict=True):
        (output,) = result.outputs
        if text is None:
            assert output.finish_reason == "error" and "uniqueItems" in output.stop_reason, case
        else:
            assert (output.finish_reason, output.text) == ("stop", text), case
