"""Constrained and free requests in one batch, with drafts, on a real model."""

from structured_output import Constraint, Request, StructuredOutputManager
from structured_output.decoding import DecodeLoop, Sampling, load_model

PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
    "additionalProperties": False,
}
JOBS = {
    "person": ("Give the name and age as JSON: Ada Lovelace is 36.", Constraint(json=PERSON)),
    "city": ("Which city is the capital of France?", Constraint(choice=["Rome", "Paris", "Madrid"])),
    "free": ("What is the capital of Spain?", None),
}

loaded = load_model("HuggingFaceTB/SmolLM2-135M-Instruct")
with StructuredOutputManager(
    loaded.tokenizer, loaded.vocab_size, eos_token_ids=loaded.eos_token_ids
) as manager:
    loop = DecodeLoop(loaded.model, manager)
    for name, (message, constraint) in JOBS.items():
        request = Request(name, loaded.chat_prompt(message), constraint, max_tokens=48)
        loop.add(request, Sampling(sampling_masks=True, logprobs=1))

    while loop.busy:
        for done in loop.step():
            print(f"{done.request.request_id} ({done.finish_reason}): {manager.text(done.request).answer!r}")
            print(f"  the first token was one of {len(done.sampling_masks[0])}: {done.logprobs[0]}")
    print(loop.statistics)
