"""An asyncio scheduler that builds the next masks during the forward pass. Random logits stand for a model.

It guesses the token that is being sampled, so that the next row is ready, and takes a wrong guess back.
"""

import asyncio

import numpy as np
from transformers import AutoTokenizer

from structured_output import Constraint, Request, Status, StructuredOutputManager

tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
rng = np.random.default_rng(0)
STOP_STRING = ";"


def forward(width):
    return rng.standard_normal((1, width), dtype=np.float32)


async def serve(manager, request):
    manager.grammar_init(request)
    await manager.ready(request)
    masks, guess = manager.masks([request]), tokenizer.encode("-")[0]
    while manager.status(request) is Status.READY:
        request.append_output_token_ids([guess])
        manager.advance(request)
        next_masks = asyncio.wrap_future(manager.start_masks([request]))
        logits = await asyncio.to_thread(forward, manager.vocab_size)
        masks.apply(logits, {request.request_id: 0})
        token, masks = int(logits.argmax()), await next_masks
        if token != guess:
            manager.rollback(request, 1)
            request.append_output_token_ids([token])
            manager.advance(request)
            masks = manager.masks([request])
        if manager.text(request).answer.endswith(STOP_STRING):
            manager.finish(request)
    print(request.request_id, manager.status(request).name, request.error or manager.text(request).answer)
    manager.release(request)


async def main():
    with StructuredOutputManager(tokenizer) as manager:
        phones = Request("phones", tokenizer.encode("Call"), Constraint(regex=r"(\d{3}-\d{4};)+"))
        answer = Request("answer", tokenizer.encode("Is it?"), Constraint(choice=["yes", "no"]))
        await asyncio.gather(serve(manager, phones), serve(manager, answer))


asyncio.run(main())
