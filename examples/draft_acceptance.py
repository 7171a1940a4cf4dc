"""One step of speculative decoding: validate, pad with -1, mask, accept."""

import numpy as np
from transformers import AutoTokenizer

from structured_output import Constraint, Request, StructuredOutputManager

tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")

with StructuredOutputManager(tokenizer) as manager:
    request = Request("r", tokenizer.encode("Numbers:"), Constraint(regex=r"\d+(, \d+)*"))
    manager.grammar_init(request)
    manager.wait(request)

    draft = tokenizer.encode("1, 2 and 3")
    valid = manager.validate_tokens(request, draft)
    print(f"kept {len(valid)} of {len(draft)} draft tokens: {tokenizer.decode(valid)!r}")
    padded = valid + [-1] * (len(draft) - len(valid))

    # Logits from a model that agrees with the whole draft: one row for each token, and a bonus row.
    logits = np.zeros((len(draft) + 1, manager.vocab_size), dtype=np.float32)
    logits[range(len(draft)), draft] = 1
    manager.masks([request], {"r": padded}).apply(logits, {"r": 0})

    accepted = []
    for token, drafted in zip(logits.argmax(axis=1).tolist(), [*padded, -1], strict=True):
        accepted.append(token)
        if token != drafted:
            break
    request.append_output_token_ids(accepted)
    print(f"advanced: {manager.advance(request)}, output so far: {manager.text(request).answer!r}")
