"""The calls that a scheduler makes at each step. Random logits stand in for a model."""

import numpy as np
from tokenizers import Tokenizer

from structured_output import Constraint, Request, Status, StructuredOutputManager

tokenizer = Tokenizer.from_pretrained("openai-community/gpt2")
if hasattr(tokenizer, "compile"):  # From tokenizers 1.0 on.
    tokenizer = tokenizer.compile()
rng = np.random.default_rng(0)
weather = {
    "type": "object",
    "properties": {
        "sky": {"enum": ["clear", "cloudy"]},
        "celsius": {"type": "integer", "minimum": -9, "maximum": 45},
    },
    "required": ["sky", "celsius"],
    "additionalProperties": False,
}

with StructuredOutputManager(tokenizer, eos_token_ids=[tokenizer.token_to_id("<|endoftext|>")]) as manager:
    running = [
        Request("weather", tokenizer.encode("Weather:").ids, Constraint(json=weather, max_whitespace=0)),
        Request("phone", tokenizer.encode("Call").ids, Constraint(regex=r"\d{3}-\d{4}")),
    ]
    for request in running:
        manager.grammar_init(request)

    while running:
        # A request that is still compiling sits this step out.
        batch = [request for request in running if manager.status(request) is Status.READY]
        logits = rng.standard_normal((len(batch), manager.vocab_size), dtype=np.float32)
        manager.masks(batch).apply(logits, {request.request_id: row for row, request in enumerate(batch)})
        for request, token in zip(batch, logits.argmax(axis=1), strict=True):
            request.append_output_token_ids([int(token)])
            manager.advance(request)

        for request in running[:]:
            if (status := manager.status(request)) in (Status.FINISHED, Status.FAILED):
                print(request.request_id, status.name, request.error or manager.text(request).answer)
                manager.release(request)
                running.remove(request)
