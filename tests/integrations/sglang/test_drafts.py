"""Our drafts in the trees of SGLang's n-gram worker."""

import json
from array import array
from types import SimpleNamespace

import numpy as np
import pytest

from tests.harness import PERSON
from tests.integrations.sglang.scheduler import needs_sglang

pytestmark = needs_sglang

SIZE = 7


def trees_for(requests, late=None):
    """SGLang's own method, with our hook on it. Its corpus needs a compiler, so that gives trees of ones."""
    import torch
    from sglang.srt.speculative.ngram_worker import NGRAMWorker

    def batch_get(ids, tails, lengths):
        tokens = np.array([[tail[-1], *[1] * (SIZE - 1)] for tail in tails])
        return tokens.ravel(), np.ones(len(ids) * SIZE * SIZE, dtype=np.int64)

    worker = object.__new__(NGRAMWorker)
    worker.draft_token_num, worker.max_trie_depth = SIZE, 4
    worker.ngram_corpus = SimpleNamespace(synchronize=lambda: None, batch_get=batch_get)
    accepted = SimpleNamespace(
        accept_tokens=torch.tensor([*(late or ()), *[0] * SIZE][:SIZE]),
        accept_lens=torch.tensor([len(late or ())]),
    )
    for request in requests:
        request.inflight_steps = 2 if late else 1
    tokens, links = worker._prepare_draft_tokens(SimpleNamespace(reqs=requests, spec_info=accepted))
    return tokens.reshape(-1, SIZE).tolist(), links.reshape(-1, SIZE, SIZE)


@pytest.fixture(scope="module")
def drafting(serve):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STRUCTURED_OUTPUT_DRAFTS", "1")
        return serve(reasoning_parser="qwen3")


def written(scheduler, text, **options):
    request = scheduler.admit(**options)
    request.origin_input_ids_unpadded = array("q", scheduler.tokenizer.encode("Call Ada King Lovelace.\n"))
    tokens = scheduler.tokenizer.encode(text)
    request.output_ids.extend(tokens)
    assert request.grammar is None or scheduler.accept(request, tokens)
    return request


def test_only_an_answer_under_our_grammar_gets_a_chain(drafting, tokenizer):
    schema = {"json_schema": json.dumps(PERSON)}
    requests = [
        written(drafting, 'Hm.</think>{"name": "Ada', reasoning=True, **schema),
        written(drafting, "Hm.", reasoning=True, **schema),
        written(drafting, "Free"),
    ]
    tokens, links = trees_for(requests)
    assert tokens[0][0] == requests[0].output_ids[-1]
    assert tokenizer.decode(tokens[0][1:]).startswith(' King Lovelace",')
    assert (links[0] == np.tri(SIZE)).all()
    assert [row[1:] for row in tokens[1:]] == [[1] * (SIZE - 1)] * 2 and links[1:].all()


def test_with_overlap_it_drafts_after_the_tokens_that_are_not_appended_yet(drafting, tokenizer):
    request = written(drafting, "one", regex="one two three four five six")
    late = tokenizer.encode(" two three")
    [tokens], _ = trees_for([request], late)
    assert tokenizer.decode(tokens[:4]) == " three four five six"
    request.output_ids.extend(late)
    [tokens], _ = trees_for([request], tokenizer.encode(" four"))
    assert tokenizer.decode(tokens[:3]) == " four five six"
