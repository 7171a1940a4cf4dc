"""Tokens a second through the whole of vLLM's engine loop, with a model that costs almost nothing."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from benchmarks import traffic
from benchmarks.common import drawn, freeze_heap, in_new_process, parser, print_table, read_lines, written
from benchmarks.sides import Setting, import_vllm, preload
from benchmarks.traffic import Document
from benchmarks.vocabularies import model_of
from structured_output import Constraint, Request, StructuredOutputManager

FREE, PLUGIN = "no constraint", "the plugin"
BACKENDS = {FREE: "auto", PLUGIN: "auto", "vLLM, xgrammar": "xgrammar", "vLLM, guidance": "guidance"}
MAX_LENGTH = 1024


def cold_documents(args: argparse.Namespace, tokenizer: Any) -> list[Document]:
    """The cold traffic is smaller than one batch, so more are drawn from where it came from."""
    count = 2 * args.batch
    if args.data is None:
        return traffic.load("cold", None, tokenizer, schemas=count)
    documents = traffic.load("cold", args.data, tokenizer)
    longest = max(len(each.source) for each in documents), max(len(each.tokens) for each in documents)
    known, manager = {each.source for each in documents}, StructuredOutputManager(tokenizer, synchronous=True)

    def more() -> Iterator[Document]:
        entries = read_lines(args.data / "maskbench.jsonl.gz")
        for entry in drawn(entries, len(entries)):
            source = json.dumps(entry["schema"])
            for text in [written(test["data"]) for test in entry["tests"] if test["valid"]][:1]:
                tokens = [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]
                is_alike = len(source) <= longest[0] and len(tokens) <= longest[1] and source not in known
                if is_alike and _all_sides_accept(manager, source, text, tokens):
                    known.add(source)
                    yield Document(source, tokens)

    return drawn([*documents, *islice(more(), max(count - len(documents), 0))], count)


def _all_sides_accept(manager: StructuredOutputManager, source: str, text: str, tokens: list[int]) -> bool:
    import llguidance
    import xgrammar
    from vllm.v1.structured_output.backend_xgrammar import has_xgrammar_unsupported_json_features

    try:
        if has_xgrammar_unsupported_json_features(json.loads(source)):
            return False
        compiled = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([])).compile_json_schema(source)
        grammar = llguidance.LLMatcher.grammar_from_json_schema(source)
    except (RuntimeError, ValueError, TypeError):
        return False
    by_bytes = llguidance.LLMatcher(llguidance.LLTokenizer("byte"), grammar, log_level=0)
    request = Request("r", (), Constraint(json=source, closed_objects=True, infer_types=True))
    manager.grammar_init(request)
    request.append_output_token_ids(tokens)
    return (
        xgrammar.GrammarMatcher(compiled).accept_string(text)
        and by_bytes.consume_tokens(list(text.encode()))
        and manager.advance(request)
    )


def start_engine(side: str, model: str, batch: int, documents: list[Document]) -> Any:
    import vllm

    from benchmarks.replaying_executor import ReplayingExecutor
    from structured_output.integrations.vllm.plugin import SWITCH, register

    os.environ[SWITCH] = str(int(side == PLUGIN))
    register()
    engine = vllm.LLM(
        model,
        distributed_executor_backend=ReplayingExecutor,
        structured_outputs_config={"backend": BACKENDS[side]},
        max_num_seqs=batch,
        max_model_len=MAX_LENGTH,
        block_size=16,
        num_gpu_blocks_override=batch * MAX_LENGTH // 16 + 1,
    ).llm_engine
    engine.engine_core.engine_core.model_executor.outputs = [document.tokens for document in documents]
    return engine


def serve(engine: Any, documents: list[Document], numbers: range, batch: int, is_free: bool) -> None:
    """Keeps `batch` requests in the engine while any are left. A request's prompt is its number."""
    from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

    waiting, running = list(reversed(numbers)), 0
    while waiting or running:
        while waiting and running < batch:
            number, running = waiting.pop(), running + 1
            structured = None if is_free else StructuredOutputsParams(json=documents[number].source)
            params = SamplingParams(
                max_tokens=None, structured_outputs=structured, output_kind=RequestOutputKind.FINAL_ONLY
            )
            engine.add_request(str(number), {"type": "token", "prompt_token_ids": [number]}, params)
        for result in engine.step():
            (output,), running = result.outputs, running - 1
            if output.finish_reason != "stop" or output.token_ids != documents[int(result.request_id)].tokens:
                raise RuntimeError(f"request {result.request_id} was refused: {output.stop_reason}")
        if not engine.engine_core.last_step_model_executed:
            time.sleep(0.001)  # All are compiling. vLLM's own loop then sleeps as long.


def tokens_a_second(side: str, setting: Setting, documents: list[Document]) -> float:
    tokenizer, count = setting.tokenizer, len(documents)
    # Some sides build their token tables for the first request.
    first = Document(
        '{"type": "null"}', [*tokenizer.encode("null", add_special_tokens=False), tokenizer.eos_token_id]
    )
    engine = start_engine(side, setting.model, setting.batch, [*documents, first])
    serve(engine, [*documents, first], range(count, count + 1), 1, side == FREE)
    freeze_heap()
    began = time.perf_counter()
    serve(engine, documents, range(count), setting.batch, side == FREE)
    seconds = time.perf_counter() - began
    engine.engine_core.shutdown()
    return sum(len(document.tokens) for document in documents) / seconds


def measure(kind: str, setting: Setting, args: argparse.Namespace) -> list[object]:
    if kind == "cold":
        documents = in_new_process(cold_documents, args, setting.tokenizer)
    else:
        documents = traffic.load(kind, args.data, setting.tokenizer)
    rounds = [
        {side: in_new_process(tokens_a_second, side, setting, documents) for side in BACKENDS}
        for _ in range(args.rounds)
    ]
    rates = {side: statistics.harmonic_mean([each[side] for each in rounds]) for side in BACKENDS}
    gain = rates[PLUGIN] / max(rate for side, rate in rates.items() if side not in (FREE, PLUGIN))
    return [len(documents), *(f"{rate:,.0f}" for rate in rates.values()), f"{gain:.2f}×"]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--vocabulary", nargs="+", choices=["gpt2", "tekken"], default=["gpt2"])
    arguments.add_argument("--traffic", nargs="+", choices=["hot", "cold"], default=["hot", "cold"])
    arguments.add_argument("--batch", type=int, default=256)
    arguments.add_argument("--rounds", type=int, default=2)
    args = arguments.parse_args()
    os.environ.update(VLLM_ENABLE_V1_MULTIPROCESSING="0", VLLM_HOST_IP="127.0.0.1", OMP_NUM_THREADS="1")
    import_vllm()
    import vllm.entrypoints.llm  # noqa: F401

    import benchmarks.replaying_executor  # noqa: F401

    rows = []
    for vocabulary in args.vocabulary:
        with model_of(vocabulary) as (model, tokenizer):
            preload(setting := Setting(model, tokenizer, args.batch, drafts=0))
            rows += [[kind, vocabulary, *measure(kind, setting, args)] for kind in args.traffic]
    header = ["Traffic", "Vocabulary", "Requests", *BACKENDS, "gain over vLLM's faster backend"]
    print_table(f"Tokens a second, with {args.batch} requests in the engine", header, rows)


if __name__ == "__main__":
    main()
