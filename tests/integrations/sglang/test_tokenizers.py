"""SGLang's own tokenizer classes, and one that cannot be read."""

import json

import numpy as np
import pytest
from transformers import AutoTokenizer

from reasoners.tokenizers import spellings_of
from tests.harness import ids_in
from tests.integrations.ergo_model import write_ergo_model
from tests.integrations.sglang.scheduler import Scheduler, needs_sglang

pytestmark = needs_sglang


@pytest.fixture
def tiktoken(gpt2, tmp_path):
    """gpt2's tokens in Grok's file format, where the special ones come first."""
    from sglang.srt.tokenizer.tiktoken_tokenizer import EOS, PAD, SEP, TiktokenTokenizer

    texts = [PAD.encode(), SEP.encode(), EOS.encode(), *spellings_of(gpt2).tokens[:5000]]
    entries = [{"bytes": list(text), "token": token} for token, text in enumerate(texts)]
    path = tmp_path / "tokenizer.tok.json"
    path.write_text(
        json.dumps({"special_tokens": entries[:3], "regular_tokens": entries[3:], "word_split": "V1"})
    )
    return TiktokenTokenizer(str(path))


@pytest.fixture
def ergo(tmp_path):
    from sglang.srt.tokenizer.ergo_tokenizer import ErgoTokenizer

    return ErgoTokenizer(write_ergo_model(tmp_path))


@pytest.mark.parametrize("name", ["tiktoken", "ergo"])
def test_masks_equal_those_of_sglangs_xgrammar_backend(request, name):
    tokenizer = request.getfixturevalue(name)
    sides = [
        Scheduler(tokenizer, backend, tokenizer.vocab_size) for backend in ("structured-output", "xgrammar")
    ]
    requests = [side.admit(regex=" ?[a-z é😀]+-[0-9]{2}") for side in sides]
    for token in [*tokenizer.encode("the café 😀-69"), tokenizer.eos_token_id]:
        ours, theirs = (
            side.step_mask([each]).vocab_mask.numpy()[0] for side, each in zip(sides, requests, strict=True)
        )
        assert np.array_equal(ours, theirs) and token in ids_in(ours)
        assert all(side.accept(each, [token]) for side, each in zip(sides, requests, strict=True))
    assert requests[0].grammar.is_terminated()


@pytest.mark.parametrize("name", ["tiktoken", "ergo"])
def test_no_special_token_passes_for_text(request, name):
    tokenizer = request.getfixturevalue(name)
    scheduler = Scheduler(tokenizer, vocab_size=tokenizer.vocab_size)
    row = scheduler.step_mask([scheduler.admit(regex=".+")]).vocab_mask.numpy()[0]
    assert ids_in(row).isdisjoint(getattr(tokenizer, "all_special_ids", range(3)))


def test_a_tokenizer_that_cannot_be_read_is_left_to_sglangs_own_backend(caplog):
    tokenizer = AutoTokenizer.from_pretrained("google-t5/t5-small")
    ours, stock = Scheduler(tokenizer), Scheduler(tokenizer, "xgrammar")
    assert "cannot serve this model: unusable tokenizer" in caplog.text
    assert ours.admit().grammar is None
    masks = [side.step_mask([side.admit(regex="[a-z]+")]).vocab_mask.numpy() for side in (ours, stock)]
    assert np.array_equal(*masks)
