"""The grammar starts where thinking ends, even inside a draft window. It needs no model."""

import numpy as np
from transformers import AutoTokenizer

import reasoners
from structured_output import Constraint, Request, StructuredOutputManager

tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
tokenizer.add_tokens(["<think>", "</think>"])


def describe(row: np.ndarray) -> str:
    if (row == -1).all():
        return "anything"
    allowed = np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little"))
    return " ".join(repr(tokenizer.decode([token])) for token in allowed)


with StructuredOutputManager(tokenizer, reasoner_cls=reasoners.markers("<think>", "</think>")) as manager:
    prompt = tokenizer.encode("Is 91 prime?\n")
    request = Request("prime", prompt, Constraint(choice=["Yes", "No"], max_whitespace=0), thinking_budget=5)
    manager.grammar_init(request)
    manager.wait(request)

    # Row 0 offers the opener and the answer's first tokens. After five thoughts, the budget forces the end.
    draft = tokenizer.encode("<think>It is 7 times 13</think>No")
    rows = manager.masks([request], {"prime": draft}).bitmask
    for count, row in enumerate(rows):
        print(f"after {tokenizer.decode(draft[:count])!r:40} {describe(row)}")

    request.append_output_token_ids([*draft, tokenizer.eos_token_id])
    manager.advance(request)
    print(manager.status(request), manager.text(request))
