"""vLLM with its structured outputs served by this library. It takes vLLM's engine flags."""

import os

os.environ["STRUCTURED_OUTPUT_VLLM"] = "1"

from vllm import LLM, EngineArgs, SamplingParams
from vllm.sampling_params import StructuredOutputsParams
from vllm.utils.argparse_utils import FlexibleArgumentParser

JOBS = {
    "The capital of France is": StructuredOutputsParams(choice=[" Rome", " Paris"]),
    "The Second World War ended in": StructuredOutputsParams(regex=r" \d{4}"),
    # vLLM's own backends refuse a schema with `not`.
    "A colour, as JSON: ": StructuredOutputsParams(json={"enum": ["red", "blue"], "not": {"const": "red"}}),
}

if __name__ == "__main__":  # vLLM starts its engine in a new process, which imports this file.
    parser = EngineArgs.add_cli_args(FlexibleArgumentParser(description=__doc__))
    parser.set_defaults(model="HuggingFaceTB/SmolLM2-135M-Instruct", max_model_len=256)
    llm = LLM.from_engine_args(EngineArgs.from_cli_args(parser.parse_args()))
    sampling = [SamplingParams(temperature=0, max_tokens=32, structured_outputs=job) for job in JOBS.values()]
    for result in llm.generate(list(JOBS), sampling):
        print(f"{result.prompt}{result.outputs[0].text} ({result.outputs[0].finish_reason})")
