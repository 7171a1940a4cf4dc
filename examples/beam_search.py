"""The likeliest answers that a regex allows."""

from transformers import AutoModelForCausalLM, AutoTokenizer

from structured_output import Constraint, Request, StructuredOutputManager
from structured_output.beam import BeamOptions, TransformersEngine, beam_search_sync

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
prompt = tokenizer.encode("The Second World War ended in")
request = Request("year", prompt, Constraint(regex=r" \d{4}\."), max_tokens=8)

with StructuredOutputManager(tokenizer, model.config.get_text_config().vocab_size) as manager:
    for result in beam_search_sync(TransformersEngine(model), manager, request, BeamOptions(width=3)):
        print(f"{result.text} ({result.finish_reason}, log-probability {result.cumulative_logprob:.2f})")
